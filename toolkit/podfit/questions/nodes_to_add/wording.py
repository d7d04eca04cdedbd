"""The words, the commands and the picture of `nodes_to_add`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import polars as pl

from podfit.edits import kubectl
from podfit.edits.changes import Call, Change
from podfit.edits.displace import movable
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import are, counted, every, listed, verb
from podfit.questions.nodes_to_add.offers import CAPACITY_TYPE, TYPE_LABEL, Offer, unchecked_keys
from podfit.questions.nodes_to_add.scenarios import Scenario
from podfit.read.tables.catalog import ARCH_LABEL
from podfit.rules.filters import Filters
from podfit.views.blocks import Block, Text
from podfit.views.charts import theme
from podfit.views.charts.canvas import NOTHING
from podfit.views.charts.lanes import WIDTH, Lanes
from podfit.views.charts.plot import Figure, Plot
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.nodes.pools import ZONE_LABELS, zone_of
from podfit.workloads.node_pools import POOL_LABEL

_MOST_NAMED = 3


def amount(cost: Fraction | float) -> str:
    return f"{float(cost):,.6f}".rstrip("0").rstrip(".")


def goal(pods: Sequence[Pod], survive: str | None) -> str:
    """Returns what is to hold, as a clause."""
    fit = f"{every(len(pods), 'pending pod')} {verb(len(pods), 'fits', 'fit')}"
    if not survive:
        return fit
    loss = "after the loss of any one zone"
    return f"{fit}, and all pods still fit {loss}" if pods else f"all pods fit {loss}"


def purchase_sentence(bought: Mapping[Offer, int], aim: str, bound: Fraction, *, is_priced: bool) -> str:
    number, cost = sum(bought.values()), sum((offer.price * n for offer, n in bought.items()), Fraction())
    if not number:
        return f"No new node is needed: {aim}."
    totals = Counter[str]()
    for offer, count in bought.items():
        totals[f"`{offer.type}`" + f" in `{offer.zone}`" * bool(offer.zone)] += count
    named = [f"{count:,} {kind}" for kind, count in totals.items()]
    kinds = listed([*named[:2], f"{len(named) - 2:,} other kinds"] if len(named) > _MOST_NAMED else named)
    nodes = f"{counted(number, 'new node')}{f' at a cost of {amount(cost)}' * is_priced}"
    if cost == bound:
        proof = "Nothing cheaper is enough." if is_priced else "No fewer are enough."
    else:
        best, least = ("cheapest", "lowest cost") if is_priced else ("fewest", "least number")
        proof = f"That is not proved the {best}{f': the {least} is at least {amount(bound)}' * bool(bound)}."
    if keys := _unchecked(bought):
        aim += f", if these types meet their NodePool's requirement on {keys}"
    return f"With {nodes}, {aim}. Add {kinds}. {proof}"


def _unchecked(bought: Mapping[Offer, int]) -> str:
    return listed(sorted({f"`{key}`" for offer in bought for key in unchecked_keys(offer)}))


def beside_baseline(cost: Fraction, baseline: Fraction | None, *, is_priced: bool) -> list[Block]:
    if not cost:
        return []
    if baseline is None:
        return [Text("Its method did not lead to a place for every pod.", "Karpenter.")]
    launch = f"nodes that cost {amount(baseline)}" if is_priced else counted(int(baseline), "node")
    saving = (
        f"so this answer saves {float(1 - cost / baseline):.1%}" if cost < baseline else "as this answer does"
    )
    return [Text(f"Its method would launch {launch}, {saving}.", "Karpenter.")]


def caveats(before: Snapshot, bought: Mapping[Offer, int], scenarios: Sequence[Scenario]) -> Iterator[Caveat]:
    if bought:
        copies = ", and that a copy of a node gets its labels, such as its rack" * any(
            o.model for o in bought
        )
        yield Caveat(
            "new-node-supply",
            f"This supposes that the provider has these nodes to sell{copies}.",
            Weight.ALL_CLEAR,
        )
    known = {node.labels.get(ARCH_LABEL) for node in before.nodes}
    if new := {offer.labels.get(ARCH_LABEL, "") for offer in bought} - (known - {None} or {"amd64"}) - {""}:
        yield Caveat(
            "new-architecture",
            f"This supposes that the pods' images run on {listed(sorted(new))}, which no node of the cluster has.",
            Weight.ALL_CLEAR,
        )
    if guessed := [o for o in bought if ARCH_LABEL in o.labels and not (o.model or ARCH_LABEL in o.stated)]:
        yield Caveat(
            "assumed-architecture",
            f"This supposes that the new types are {guessed[0].labels[ARCH_LABEL]}, since they state no `arch`.",
            Weight.ALL_CLEAR,
        )
    if keys := _unchecked(bought):
        yield Caveat(
            "unchecked-requirement",
            f"A NodePool selects machines by {keys}, which these types do not state. "
            "Map it under the catalog's labels.",
        )
    if len(scenarios) < 2:
        return
    zones = {each.lost for each in scenarios}
    gone = movable(before, (node for node in before.nodes if zone_of(node) in zones))
    if ownerless := [pod for pod in gone if pod.state == "running" and not pod.owners]:
        yield Caveat(
            "ownerless-pods",
            f"No controller recreates {workloads_in_words(ownerless)} after a zone's loss.",
            Weight.DISRUPTION,
        )
    for lost, snapshot, pods in scenarios:
        concerning = snapshot.derive(Filters).concerning
        if lost and not all(rule.ignores_empty_nodes for pod in pods for rule in concerning(pod)):
            yield Caveat(
                "dead-nodes-in-spread",
                "This supposes that the lost nodes are deleted. Until then each counts as an empty domain of a "
                "topology spread, unless the constraint has `nodeTaintsPolicy: Honor`.",
            )


def change(offer: Offer, number: int, objects: Sequence[api.Object]) -> Change:
    where = f" in {offer.zone}" * bool(offer.zone)
    claim = _node_claim(offer)
    notes = (
        "Karpenter may launch nodes of its own for pods that are pending, and removes nodes that stay empty."
        if claim
        else "kubectl cannot add machines: grow the node pool with your provider."
    )
    return Change(
        sentence=f"Add {counted(number, 'node')} of the type {offer.type}{where}.",
        call=Call("apply", (kubectl.plain(list(objects)),)),
        commands=(kubectl.apply_inline([_node_claim(offer) for _ in range(number)], "create"),)
        if claim
        else (),
        notes=(notes,),
        _applied=tuple(objects),
        _supposed=are(f"{counted(number, 'node')} of the type {offer.type}", number, f"added{where}"),
    )


def _node_claim(offer: Offer) -> dict[str, Any]:
    """Returns a NodeClaim for one node of the offer, or nothing if no NodePool says how to launch it."""
    pool = offer.pool
    if not (pool and pool.node_template.spec.node_class_ref and TYPE_LABEL in offer.labels):
        return {}
    template = pool.node_template
    keys = [TYPE_LABEL, ZONE_LABELS[0], CAPACITY_TYPE, *(each.key for each in template.spec.requirements)]
    fixed = [
        {"key": key, "operator": "In", "values": [offer.labels[key]]}
        for key in dict.fromkeys(keys)
        if key in offer.labels
    ]
    fixed += kubectl.plain([each for each in template.spec.requirements if each.key not in offer.labels])
    labels = {**template.metadata.labels, POOL_LABEL: pool.key}
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"generateName": f"{pool.key}-", "labels": labels},
        "spec": kubectl.plain(template.spec) | {"requirements": fixed},
    }


def cost_chart(nodes: pl.DataFrame, bound: float, baseline: float | None) -> Plot:
    """Draws the cost by type of node, between its bound and Karpenter's."""
    spent: dict[str, float] = defaultdict(float)
    for name, count, price in nodes.select("type", "count", "price").iter_rows():
        spent[name] += count * price
    shown = dict(sorted(spent.items(), key=lambda each: -each[1])[: len(theme.CATEGORIES) - 2])
    shown |= (
        {"other types": rest} if (rest := sum(spent[name] for name in spent if name not in shown)) else {}
    )
    colours = dict(zip(shown, theme.CATEGORIES, strict=False)) | {"for comparison": theme.GREY}
    rows: dict[str, dict[str, float]] = {"Lower bound": {"for comparison": bound}, "These nodes": shown}
    rows |= {"Karpenter's method": {"for comparison": baseline}} if baseline else {}
    scale = WIDTH / max(sum(parts.values()) for parts in rows.values())

    def draw(_: str | None, width: int) -> Figure:
        lanes = Lanes(colours, width)
        for label, parts in rows.items():
            lanes.lane(label)
            bars = [(n, kind, f"{label}, {kind}: {amount(n)}", amount(n)) for kind, n in parts.items()]
            lanes.stack(0, scale, bars, NOTHING)
        return lanes.figure("The cost of the new nodes")

    return Plot(draw)
