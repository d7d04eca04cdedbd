"""The states of the cluster in which all must fit: as it is, and after the loss of each zone."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from podfit.devices.inventory import inventory
from podfit.edits.displace import movable
from podfit.edits.draining import removed
from podfit.model import api
from podfit.model.clock import paced, tick
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot, nodes_of
from podfit.questions.nodes_to_add.offers import Offer, fitted
from podfit.rules.batch import Batch
from podfit.rules.filters import Filters
from podfit.rules.rule import Column
from podfit.rules.state import State
from podfit.solve.core.replay import namesakes
from podfit.solve.displacement.oracle import needing_places
from podfit.workloads.kinds import workloads_of
from podfit.workloads.resolve import resolve

_MANY_ALIKE, _SLIGHTLY = 12, 0.1


class Scenario(NamedTuple):
    lost: str | None
    """The zone that is gone."""
    snapshot: Snapshot
    pods: list[Pod]
    """The pods that need a place."""


def scenarios_of(
    snapshot: Snapshot, pods: Sequence[Pod], zones: Mapping[str, Sequence[Node]]
) -> list[Scenario]:
    found = [Scenario(None, snapshot, list(pods))]
    for zone, nodes in zones.items():
        tick()
        after = resolve(removed(snapshot, nodes), snapshot)
        displaced = needing_places(snapshot, movable(snapshot, nodes))
        found.append(Scenario(zone, after, namesakes(after, [*pods, *displaced])))
    return found


class Shop:
    """Adds nodes of the offers to a scenario. An offer's nodes have the same names in every scenario."""

    def __init__(self, snapshot: Snapshot, offers: Sequence[Offer]) -> None:
        self.snapshot, self.offers = snapshot, offers
        self._taken = {*snapshot.node_by_name, *(pod.node for pod in snapshot.pods.values())}
        self._names: dict[int, list[str]] = defaultdict(list)
        self.offer_of: dict[str, int] = {}
        """By the name of a new node."""
        self._stems: list[str] = []
        uses: dict[str, Iterator[int]] = defaultdict(count)
        for offer in offers:
            stem = re.sub(r"[^a-z0-9]+", "-", f"new {offer.type[:25]} {offer.zone[-20:]}".lower()).strip("-")
            self._stems.append(f"{stem}-v{number + 1}" if (number := next(uses[stem])) else stem)

    def names(self, offer: int, number: int) -> list[str]:
        if len(self._names[offer]) < number:
            names = (name for n in count(1) if (name := f"{self._stems[offer]}.{n}") not in self._taken)
            self._names[offer] = list(islice(names, 2 * number))
            self.offer_of |= dict.fromkeys(self._names[offer], offer)
        return self._names[offer][:number]

    def objects(self, offer: int, number: int) -> list[api.Object]:
        return self.offers[offer].objects(self.snapshot, self.names(offer, number))

    def grown(self, scenario: Scenario, counts: Mapping[int, int]) -> tuple[Snapshot, list[Pod]]:
        """Returns the scenario with so many nodes of each offer, and the DaemonSet pods that wait for those."""
        before = scenario.snapshot
        bought = [(offer, n) for offer, n in counts.items() if n and self.offers[offer].zone != scenario.lost]
        if not bought:
            return before, []
        after = resolve(before.store.put(obj for each in bought for obj in self.objects(*each)), before)
        return after, [pod for pod in after.pending if pod.is_daemon and pod.name not in before.pods]


def are_watched(filters: Filters, daemons: Sequence[Pod], pods: Sequence[Pod]) -> bool:
    """Says whether the DaemonSet pods of one node can change the verdict for any of the pods on another."""
    samples = {pod.workload or pod.name: pod for pod in daemons}.values()
    measures = {measure for pod in (*pods, *samples) for measure in filters.counts_elsewhere(pod)}
    return any(measure.weigh(pod) for measure in measures for pod in samples)


def _signatures(filters: Filters, pods: Sequence[Pod], state: State) -> Iterator[Column]:
    """Yields what else tells apart nodes that are open to the same pods, such as whose quota pays for each."""
    most = np.ones((len(pods), len(state.snapshot.nodes)), dtype=np.int64)
    batch = Batch([[pod] for pod in pods], state, frozenset(), most)
    for rule in filters.rules:
        if any(rule.concerns(p) and not (rule.has_exact_limits(p) or rule.topologies(p)) for p in pods):
            yield from rule.node_signatures(batch)


def shortlist(scenarios: Sequence[Scenario], offers: Sequence[Offer]) -> list[Offer]:
    """Drops each offer that no pod may use, or that an earlier one can replace, being as cheap and as large."""
    snapshot, names = scenarios[0].snapshot, [f"~{number:07}" for number in range(len(offers))]
    nodes = nodes_of(snapshot.store.put(map(Offer.node, offers, names)))
    place = {node.name: node.index for node in nodes}
    at = [place[name] for name in names]
    columns: list[list[Hashable]] = []
    is_wanted = np.zeros(len(offers), dtype=np.bool_)
    for _, before, pods in scenarios:
        filters = replace(before, nodes=nodes).derive(Filters)
        state, residents = State(filters.snapshot), [pod for each in before.residents for pod in each]
        samples = list({filters.class_of(pod): pod for pod in pods}.values())
        is_wanted |= are_watched(filters, [pod for pod in residents if pod.is_daemon], samples)
        for pod in samples:
            tick()
            is_wanted |= (mask := filters.eligible(pod, state)[at])
            columns.append(mask.tolist())
        others = {pod.profile: pod for pod in (*residents, *samples)}.values()
        topologies = {each for pod in others for rule in filters.rules for each in rule.topologies(pod)}
        columns += [(each.covers if each.is_per_node else each.domains)[at].tolist() for each in topologies]
        columns += [[column[node] for node in at] for column in _signatures(filters, samples, state)]
        if len(scenarios) > 1 or any(pod.volumes or pod.claims for pod in samples):
            columns.append([offer.zone for offer in offers])
        if any(pod.claims for pod in samples):
            reachable = inventory(filters.snapshot).on_node
            columns.append([tuple(device.id for device in reachable[node]) for node in at])
    resources = {resource for node in at for resource in nodes[node].allocatable}
    daemons = [each for each in workloads_of(snapshot.store) if each.per_node]
    rivals: dict[Hashable, list[list[int]]] = defaultdict(list)
    kept: list[Offer] = []
    same_price: dict[Hashable, dict[Offer, list[int]]] = defaultdict(dict)
    for number in np.flatnonzero(is_wanted).tolist():
        tick()
        offer, node = offers[number], nodes[at[number]]
        runs = [each.template_on(node) is not None for each in daemons]
        key = offer.pool and offer.pool.key, offer.taints, *runs, *(column[number] for column in columns)
        sizes = [node.allocatable.get(resource, 0) for resource in resources]
        sizes += [-offer.use(resource) for resource in (offer.pool.spec.limits if offer.pool else ())]
        earlier = rivals[key, offer.model]
        if not any(all(map(int.__ge__, other, sizes)) for other in reversed(earlier)):
            earlier.append(sizes)
            kept.append(offer)
            same_price[key, offer.price][offer] = sizes
    spare = {
        each for same in same_price.values() if len(same) > _MANY_ALIKE for each in _outdone(snapshot, same)
    }
    return [offer for offer in kept if offer not in spare]


def _outdone(snapshot: Snapshot, sizes: Mapping[Offer, list[int]]) -> Iterator[Offer]:
    """Yields the offers that a slightly larger one can replace, as where no two nodes of a type are quite alike."""
    for offers in by_key(paced(sizes), partial(fitted, snapshot)).values():
        table = np.array([sizes[offer] for offer in offers], dtype=np.int64)
        for offer, own in zip(offers, table, strict=True):
            more = table - own
            if (((more >= 0) & (more <= abs(own) * _SLIGHTLY)).all(axis=1) & more.any(axis=1)).any():
                yield offer
