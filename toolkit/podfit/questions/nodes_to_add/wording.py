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
from podfit.model.quantity import format_amount
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, every, listed, verb
from podfit.questions.nodes_to_add.offers import (
    CAPACITY_TYPE,
    TYPE_LABEL,
    Offer,
    room_in_pools,
    unchecked_keys,
)
from podfit.questions.nodes_to_add.scenarios import Scenario, Shop
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.displacement.oracle import Displacement
from podfit.views.blocks import AnyChart, Block, Text
from podfit.views.charts import theme
from podfit.views.charts.lanes import NOTHING, WIDTH, Lanes
from podfit.views.charts.offline import chart_of
from podfit.views.explain.obstacles import needs_sentence, obstacles_of, why_not
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.nodes.pools import ZONE_LABELS, zone_of
from podfit.workloads.node_pools import POOL_LABEL
from podfit.workloads.templates import target_node

_MOST_NAMED, _MOST_EXPLAINED, _MOST_SHOWN = 3, 3, 12


def amount(cost: Fraction | float) -> str:
    return f"{float(cost):,.6f}".rstrip("0").rstrip(".")


def goal(pods: Sequence[Pod], survive: str | None) -> str:
    """Returns what is to hold, as a clause."""
    fit = f"{every(len(pods), 'pending pod')} {verb(len(pods), 'fits', 'fit')}"
    if survive:
        return (
            f"{fit}, and all pods still fit after the loss of any one zone"
            if pods
            else "all pods fit after the loss of any one zone"
        )
    return fit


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
        best = "cheapest" if is_priced else "fewest"
        proof = f"That is not proved the {best}, but it takes at least {amount(bound)}."
    return f"With {nodes}, {aim}. Add {kinds}. {proof}"


def beside_baseline(cost: Fraction, baseline: Fraction | None, *, is_priced: bool) -> list[Block]:
    if not cost:
        return []
    if baseline is None:
        return [Text("Its method was not seen to find a place for every pod.", "Karpenter.")]
    launch = f"nodes that cost {amount(baseline)}" if is_priced else counted(int(baseline), "node")
    saving = f"so this saves {float(1 - cost / baseline):.1%}" if cost < baseline else "which is no more"
    return [Text(f"Its method would launch {launch}, {saving}.", "Karpenter.")]


def no_help(scenario: Scenario | None, pods: Sequence[Pod]) -> str:
    when = f" after the loss of `{scenario.lost}`" if scenario and scenario.lost else ""
    who = f"{workloads_in_words(pods)} would still lack a place{when}" if pods else "not all pods would fit"
    return f"No new nodes are enough: {who}."


def why_no_offer(shop: Shop, scenario: Scenario, pods: Sequence[Pod]) -> Iterator[Block]:
    """Says what keeps these pods off an empty node of the largest offers."""
    sizes = {
        number: offer.node("") for number, offer in enumerate(shop.offers) if offer.zone != scenario.lost
    }
    if not sizes:
        yield Text("No type of node is on offer. Give a catalog, or widen the NodePools' requirements.")
        return
    largest = sorted(sizes, key=lambda number: -number)[:_MOST_SHOWN]
    for pod in list({pod.workload or pod.name: pod for pod in pods}.values())[:_MOST_EXPLAINED]:
        roomiest = (
            max(sizes, key=lambda n: shop.offers[n].use(resource)) for resource in pod.profile.requests
        )
        after, daemons = shop.grown(scenario, dict.fromkeys([*largest, *roomiest], 1))
        filters, state, waiting, misfits = after.derive(Filters), State(after), after.pods[pod.name], {}
        for daemon in daemons:
            node = after.node_by_name[target_node(daemon.source.spec) or ""]
            if step := filters.admit(daemon, node, state):
                state.take(step)
            else:
                found = filters.obstacles(daemon, node, state)[0]
                misfits[node] = [
                    found._replace(cause=f"the DaemonSet `{daemon.workload}` cannot run, as {found.cause}")
                ]
        obstacles = obstacles_of(waiting, state).items()
        new = {
            node: found or misfits.get(node, [])
            for node, found in obstacles
            if node.name not in scenario.snapshot.node_by_name
        }
        reasons = (
            f"{needs_sentence(waiting, state, several=False)} {why_not(new) if any(new.values()) else ''}"
        )
        yield Text(reasons.strip(), f"No new node takes `{pod.name}`.")


def why_stranded(failure: Displacement) -> Iterator[Block]:
    state = State(failure.after).after(failure.plan.steps)
    for pod in list({pod.workload or pod.name: pod for pod in failure.stranded}.values())[:_MOST_EXPLAINED]:
        obstacles = obstacles_of(pod, state)
        reason = why_not(obstacles) if any(obstacles.values()) else ""
        group = "Its group starts whole or not at all." if pod.groups else ""
        yield Text(f"{reason} {group}".strip(), f"`{pod.name}` is left over, even with new nodes.")


def spent_limits(before: Snapshot, after: Snapshot, offers: Sequence[Offer]) -> str:
    """Returns a sentence on the NodePools' limits that admit no further node `after`, or nothing."""
    left, spent = room_in_pools(after), []
    for (pool, resource), room in room_in_pools(before).items():
        if any(o.pool and o.pool.key == pool and o.use(resource) > left[pool, resource] for o in offers):
            spent.append(f"`{pool}` room for {format_amount(resource, room)} more {resource}")
    return f"The NodePools' limits leave {listed(spent)}." if spent else ""


def caveats(bought: Mapping[Offer, int], scenarios: Sequence[Scenario]) -> Iterator[Caveat]:
    if bought:
        yield Caveat(
            "new-node-supply",
            "This supposes that the provider has these nodes to sell, in these zones, and that a copy of a node gets "
            "its labels, such as its rack.",
            Weight.ALL_CLEAR,
        )
    if keys := sorted({key for offer in bought for key in unchecked_keys(offer)}):
        yield Caveat(
            "unchecked-requirement",
            f"A NodePool selects machines by {listed(keys)}, which these types do not state. "
            "Map it under the catalog's labels.",
        )
    if len(scenarios) < 2:
        return
    before = scenarios[0].snapshot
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
    )


def _node_claim(offer: Offer) -> dict[str, Any]:
    """Returns a NodeClaim for one node of the offer, or nothing if no NodePool says how to launch it."""
    pool = offer.pool
    if not (pool and pool.spec.template.spec.node_class_ref and TYPE_LABEL in offer.labels):
        return {}
    template = pool.spec.template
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


def cost_chart(nodes: pl.DataFrame, bound: float, baseline: float | None) -> AnyChart:
    """Draws the cost by type of node, between its bound and Karpenter's."""
    spent: dict[str, float] = defaultdict(float)
    for name, count, price in nodes.select("type", "count", "price").iter_rows():
        spent[name] += count * price
    shown = dict(sorted(spent.items(), key=lambda each: -each[1])[: len(theme.CATEGORIES) - 2])
    shown |= (
        {"other types": rest} if (rest := sum(spent[name] for name in spent if name not in shown)) else {}
    )
    lanes = Lanes(dict(zip(shown, theme.CATEGORIES, strict=False)) | {"for comparison": theme.GREY})
    rows: dict[str, dict[str, float]] = {"Lower bound": {"for comparison": bound}, "These nodes": shown}
    rows |= {"Karpenter's method": {"for comparison": baseline}} if baseline else {}
    scale = WIDTH / max(sum(parts.values()) for parts in rows.values())
    for label, parts in rows.items():
        lanes.lane(label)
        bars = [(n, kind, f"{label}, {kind}: {amount(n)}", amount(n)) for kind, n in parts.items()]
        lanes.stack(0, scale, bars, NOTHING)
    return chart_of(lambda _: lanes.figure("The cost of the new nodes"), None)
