"""The entry point of `nodes_to_add`, and its answer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Literal

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.evicted import with_stranding_evictions
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of, with_changes
from podfit.edits.arguments import texts
from podfit.model.caveats import arranged
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import sentences_in
from podfit.questions.nodes_to_add import refusals, wording
from podfit.questions.nodes_to_add.edit_space import BuyingSpace, Search
from podfit.questions.nodes_to_add.offers import Offer, offers_of, room_in_pools
from podfit.questions.nodes_to_add.relaxation import Relaxation
from podfit.questions.nodes_to_add.scenarios import Scenario, Shop, scenarios_of, shortlist
from podfit.read.tables.catalog import read_catalog
from podfit.read.tables.columns import Columns
from podfit.read.tables.rows import Table as Catalog
from podfit.rules.state import Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.optimize.counts import counts_in
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import picks_frame, placements_frame, scene_pictures
from podfit.views.nodes.pools import zone_of
from podfit.views.nodes.scene import Scene
from podfit.workloads.lookup import PodChoice, select_pods


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NewNodes(Answer):
    verdict: Verdict
    nodes: pl.DataFrame
    """`type`, `zone`, `count`, the `price` of one node, its NodePool as `pool`, and the node that it is `like`."""
    cost: float | None
    """The sum of the prices, or with no catalog the number of nodes. It is None unless the verdict is feasible."""
    lower_bound: float | None
    """No nodes that cost less are enough. It is None where none are enough."""
    baseline_cost: float | None
    """The cost of what Karpenter's method would launch, or None if that does not make all fit."""
    optimal: bool
    placements: pl.DataFrame
    """`pod`, `node`, `order`, `workload`, with no zone lost. It includes the new nodes' DaemonSet pods."""
    devices: pl.DataFrame
    unplaced: list[str]
    """Where no nodes are enough, pods that are left over."""
    cluster: Cluster
    """The cluster with the new nodes, and with the pods still pending."""
    commands: list[str]
    """They create NodeClaims, for the nodes that belong to a NodePool."""
    _cluster: Cluster
    _words: tuple[Block, ...]
    _after_loss: Snapshot | None
    """The cluster without the zone whose loss no new nodes make up for."""

    def _blocks(self) -> Sequence[Block]:
        before, after = snapshot_of(self._cluster), self._after_loss or snapshot_of(self.cluster)
        pictures = scene_pictures(Scene(after, self.placements, self.devices, self.unplaced, before))
        if self.nodes.is_empty():
            return [*self._words, *pictures]
        chart = partial(wording.cost_chart, self.nodes, self.lower_bound or 0, self.baseline_cost)
        added = self.cluster.changes[len(self._cluster.changes) :]
        return [
            Table("Nodes to add", self.nodes),
            *self._words,
            *pictures,
            Picture("Cost", chart),
            *([Commands("To launch the nodes", tuple(self.commands))] if self.commands else []),
            *map(Text, dict.fromkeys(note for change in added for note in change.notes)),
        ]


def nodes_to_add(
    cluster: Cluster,
    catalog: Catalog | None = None,
    *,
    columns: Columns | None = None,
    pods: PodChoice | None = None,
    survive: Literal["zone"] | None = None,
    avoid_zones: str | Iterable[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> NewNodes:
    """Find the cheapest new nodes with which every pending pod fits, or those that `pods` names.

    `catalog` is a frame or a CSV file of node types, with the node fields of `from_tables`, a `price` and perhaps a
    `zone` and an `arch`. `columns` maps its columns as there. With no catalog, the types are the cluster's own and
    each node costs 1. `survive="zone"` asks that all pods still fit after the loss of any one zone. No node is
    added in `avoid_zones`.

    >>> import podfit as pf
    >>> answer = pf.nodes_to_add(pf.example("gpu-cluster"), pods="ml/train")
    >>> answer.verdict, answer.cost, answer.optimal
    ('feasible', 1.0, True)
    """
    given = cluster
    if survive not in (None, "zone"):
        raise InputError(f"survive must be 'zone' or None, not {survive!r}.")
    if catalog is None and columns is not None:
        raise InputError("columns maps the columns of a catalog. Give one.")
    avoided = texts(avoid_zones, "zone") if avoid_zones else []
    with answering(cluster, timeout, edits=True):
        cluster = with_stranding_evictions(cluster, pods)
        snapshot = snapshot_of(cluster)
        listings, unread = (None, []) if catalog is None else read_catalog(catalog, columns)
        chosen, mates = with_whole_groups(snapshot, select_pods(snapshot, pods))
        offers = _outside(avoided, offers_of(snapshot, listings), given)
        zones, search, space = _zones(snapshot, offers) if survive else {}, None, None
        with attempt(Share.MAIN):
            scenarios = scenarios_of(snapshot, chosen, zones)
            shop = Shop(snapshot, shortlist(scenarios, offers))
            space = BuyingSpace(shop, [Relaxation(shop, each) for each in scenarios], room_in_pools(snapshot))
            search = space.search()
        found = _Finding(cluster, wording.goal(chosen, survive), is_priced=catalog is not None)
        if space and search:
            found.take(space, search, offers)
    if not (chosen or survive):
        found.buy_nothing()
    steps, (first, *rest) = found.steps, sentences_in(found.sentence)
    # A node that is lost with its zone is not missing from the input.
    after_losses = (c for each in found.scenarios[1:] for c in caveats_for(each.snapshot, each.pods))
    about_pods = (caveat for caveat in after_losses if caveat.code != "unknown-node")
    rows = (
        (o.type, o.zone or None, n, float(o.price), o.pool and o.pool.key, o.model and o.model.name)
        for o, n in found.bought.items()
    )
    answer = NewNodes(
        question=call_text("nodes_to_add", pods=pods, survive=survive, avoid_zones=avoided or None),
        caveats=arranged(
            [
                *unread,
                *caveats_for(snapshot, chosen),
                *about_pods,
                *wording.caveats(snapshot, found.bought, found.scenarios),
            ]
        ),
        verdict=found.verdict,
        nodes=frame_of(rows, type=str, zone=str, count=int, price=float, pool=str, like=str),
        cost=found.cost,
        lower_bound=found.bound,
        baseline_cost=found.baseline,
        optimal=found.cost is not None and found.is_proved,
        placements=placements_frame(steps),
        devices=picks_frame(steps),
        unplaced=found.unplaced,
        cluster=found.cluster,
        commands=found.cluster.changes[len(cluster.changes) :].commands,
        _cluster=cluster,
        _sentence=" ".join(filter(None, [first, mates, *rest])),
        _words=tuple(found.words),
        _after_loss=found.after_loss,
    ).without_caveats("autoscaler")
    moving = [snapshot.pods[pod.name] for each in found.scenarios[1:] for pod in each.pods]
    return headlined(answer, given, timeout, pods=pods, placing=chosen, moving=moving)


def _outside(zones: Sequence[str], offers: Sequence[Offer], cluster: Cluster) -> list[Offer]:
    nodes = (*baseline_of(cluster).nodes, *snapshot_of(cluster).nodes) if zones else ()
    known = {*map(zone_of, nodes), *(offer.zone for offer in offers)} - {""}
    if unknown := next((zone for zone in zones if zone not in known), None):
        raise InputError(f"There is no zone {unknown!r}.{suggestion(unknown, known)}")
    return [offer for offer in offers if offer.zone not in zones]


def _zones(snapshot: Snapshot, offers: Sequence[Offer]) -> dict[str, list[Node]]:
    if not (zones := sorted({*map(zone_of, snapshot.nodes), *(offer.zone for offer in offers)} - {""})):
        raise InputError(
            "survive='zone' needs zones, but no node has the label topology.kubernetes.io/zone and no type has a zone."
        )
    return {zone: [node for node in snapshot.nodes if zone_of(node) == zone] for zone in zones}


class _Finding:
    """The parts of the answer that the search gives. They start as those of a search that had no time."""

    def __init__(self, cluster: Cluster, goal: str, *, is_priced: bool) -> None:
        self.cluster, self._goal, self._is_priced = cluster, goal, is_priced
        self.sentence = "The time ran out before any new nodes were found to be enough, or ruled out."
        self.verdict: Verdict = "unknown"
        self.is_proved = False
        self.scenarios: Sequence[Scenario] = ()
        self.bought: dict[Offer, int] = {}
        self.steps: Sequence[Step] = ()
        self.unplaced: list[str] = []
        self.after_loss: Snapshot | None = None
        self.words: list[Block] = []
        self.cost: float | None = None
        self.baseline: float | None = None
        self.bound: float | None = 0.0

    def buy_nothing(self) -> None:
        self.verdict, self.is_proved, self.cost, self.baseline = "feasible", True, 0.0, 0.0
        self.sentence = "No new node is needed: there is no pending pod."

    def take(self, space: BuyingSpace, search: Search, offers: Sequence[Offer]) -> None:
        self.scenarios, self.bound = space.scenarios, float(search.bound * space.unit)
        self.verdict, self.is_proved = search.verdict, search.is_proved
        if search.best is not None and search.result:
            self.steps = search.result[0].plan.steps
            self._buy(space, counts_in(search.best), search.bound * space.unit)
        elif search.is_proved:
            self.bound, self.sentence = None, refusals.no_help(None, [])
            with suppress(OutOfTimeError):
                self._explain(space, offers)

    def _buy(self, space: BuyingSpace, counts: Counter[int], bound: Fraction) -> None:
        shop, store, changes = space.shop, snapshot_of(self.cluster).store, []
        for number in sorted(counts, key=lambda number: -counts[number] * shop.offers[number].price):
            offer, objects = shop.offers[number], shop.objects(number, counts[number])
            self.bought[offer], store = counts[number], store.put(objects)
            changes.append(wording.change(offer, counts[number], objects))
        self.cluster = with_changes(self.cluster, store, *changes) if changes else self.cluster
        cost = sum((offer.price * count for offer, count in self.bought.items()), Fraction())
        baseline = None if space.baseline is None else space.baseline * space.unit
        self.cost, self.baseline = float(cost), None if baseline is None else float(baseline)
        self.sentence = wording.purchase_sentence(self.bought, self._goal, bound, is_priced=self._is_priced)
        self.words = wording.beside_baseline(cost, baseline, is_priced=self._is_priced)

    def _explain(self, space: BuyingSpace, offers: Sequence[Offer]) -> None:
        snapshot = space.shop.snapshot
        if hopeless := next((each for each in space.relaxations if each.hopeless()), None):
            scenario = hopeless.scenario
            pods = [pod for number in hopeless.hopeless() for pod in hopeless.classes[number]]
            words = refusals.why_no_offer(Shop(snapshot, offers), scenario, pods)
        else:
            *passed, last = space.most_generous_failure()
            scenario, pods = space.scenarios[len(passed)], last.stranded
            words = refusals.why_stranded(scenario, last.after, last.required, last.plan)
        self.unplaced = [pod.name for pod in pods]
        self.after_loss = scenario.snapshot if scenario.lost else None
        self.sentence = refusals.no_help(scenario, pods, refusals.what_offers_lack(offers, pods))
        self.words += words
        if space.market.limits and not hopeless:
            with time_share(Share.MAIN):
                unlimited = BuyingSpace(space.shop, space.relaxations, {}).search()
            if unlimited.verdict != "infeasible":
                needed = {space.shop.offers[o]: n for o, n in counts_in(unlimited.best or ()).items()}
                self.sentence = refusals.over_limits(snapshot, scenario, pods, needed)
