"""What holds in one scenario whichever nodes are bought, read from the cluster with every offer in it.

A cell counts the pods of one class on a group of today's nodes, or on the new nodes of a region. A region is the
offers that no rule over several nodes tells apart.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.nodes_to_add.scenarios import Scenario, Shop, are_watched
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Topology
from podfit.rules.conditions import Balance, Gathering
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State
from podfit.solve.bounds.grouping import Grouping, Row
from podfit.solve.bounds.knapsack import Knapsacks
from podfit.solve.core.problem import Problem
from podfit.solve.core.replay import namesakes
from podfit.workloads.templates import target_node


class Relaxation:
    def __init__(self, shop: Shop, scenario: Scenario) -> None:
        self.scenario = scenario
        self.offers = [number for number, offer in enumerate(shop.offers) if offer.zone != scenario.lost]
        """The offers that are not lost. `nodes`, `regions` and the `knapsacks` have an entry for each of these."""
        own = scenario.snapshot.derive(Filters)
        self.copies = 1 + any(own.counts_elsewhere(pod) for pod in scenario.pods)
        self.offered, daemons = shop.grown(scenario, dict.fromkeys(self.offers, self.copies))
        self.filters, by_name = self.offered.derive(Filters), self.offered.node_by_name
        self.nodes = np.array(
            [by_name[shop.names(offer, 1)[0]].index for offer in self.offers], dtype=np.int64
        )
        self.is_old = np.array([name in scenario.snapshot.node_by_name for name in by_name], dtype=np.bool_)
        pods = namesakes(self.offered, scenario.pods)
        fixtures = [pod for node in self.nodes.tolist() for pod in self.offered.residents[node]]
        self.watches_daemons = are_watched(self.filters, [*daemons, *fixtures], pods)
        self.misfits: dict[int, Pod] = {}
        """For each node of an offer that cannot run all its DaemonSet pods, one of those."""
        self.start = self._with_daemons(self._loosened(pods), daemons)
        whole = self._problem(pods, np.isin(np.arange(len(by_name)), self.nodes) | self.is_old)
        whole.most[:, list(self.misfits)] = 0
        self.classes = [namesakes(self.offered, members) for members in whole.classes]
        self.sizes, self.most = whole.sizes, whole.most
        balances, gatherings = ([], []) if self.watches_daemons else self._topology()
        self.knapsacks = Knapsacks.of_nodes(whole.limits, self.most, self.nodes)
        self.old = self._problem(pods, self.is_old)
        np.minimum(self.old.most, self.most, out=self.old.most)
        topologies = [each.topology for each in balances] + [each.topology for each in gatherings]
        self._add_cells(whole, topologies)
        if not self.grouping.is_coarse:
            for balance in balances:
                self._add_balance(balance)
            for gathering in gatherings:
                self._add_gathering(gathering)

    def _loosened(self, pods: Sequence[Pod]) -> Snapshot:
        """Drops the constraints that other nodes could loosen, and the claims that an unbought node could fail."""
        changes = Elsewhere.ANYTHING if self.watches_daemons else Elsewhere.ARRIVALS
        snapshot, today = self.filters.relaxed(self.offered, lambda _: changes), self.scenario.snapshot
        risky = [
            p
            for p in pods
            if self.filters.may_abort(p) and not today.derive(Filters).error(today.pods[p.name])
        ]
        loose = {pod.name: replace(snapshot.pods[pod.name], claims=()) for pod in risky}
        return replace(snapshot, pods={**snapshot.pods, **loose}) if loose else snapshot

    def _with_daemons(self, snapshot: Snapshot, daemons: Sequence[Pod]) -> State:
        filters, state, shown = snapshot.derive(Filters), State(snapshot), set(self.nodes.tolist())
        for pod in namesakes(snapshot, daemons):
            tick()
            node = snapshot.node_by_name[target_node(pod.source.spec) or ""]
            if node.index in shown and (step := filters.admit(pod, node, state)):
                state.take(step)
            elif node.index in shown:
                self.misfits[node.index] = pod
        return state

    def _problem(self, pods: Sequence[Pod], nodes: np.ndarray) -> Problem:
        return Problem(
            self.start,
            namesakes(self.start.snapshot, pods),
            nodes=nodes,
            tag=lambda pod: self.filters.class_of(self.offered.pods[pod.name]),
        )

    def _topology(self) -> tuple[list[Balance], list[Gathering]]:
        """Narrows `most` by the rules that were dropped, and returns what they ask of domains of several nodes."""
        batch = Batch(self.classes, State(self.offered), frozenset(), self.most)
        for pod_class, pod in enumerate(batch.pods):
            for rule in self.filters.concerning(pod):
                if rule.counts_elsewhere(pod) and (mask := rule.candidates(pod, batch)) is not None:
                    self.most[pod_class] *= mask
        rules = self.filters.rules if self.classes else []
        balances = [
            each for rule in rules for each in rule.balances(batch) if self._sure_domains(each.topology).any()
        ]
        for topology, counts, weights, classes, skew in (b for b in balances if b.topology.is_per_node):
            highest = counts + topology.sums(self._by_class(weights) @ self.most)
            floor = highest[self._sure_domains(topology)].min()
            room = np.append(np.maximum(floor + skew - counts, 0), 0)[topology.domains]
            self.most[classes] = np.minimum(self.most[classes], room)
        gatherings = [
            each for rule in rules for each in rule.gatherings(batch) if not each.topology.is_per_node
        ]
        return [each for each in balances if not each.topology.is_per_node], gatherings

    def _sure_domains(self, topology: Topology) -> np.ndarray:
        """Returns which domains exist whatever is bought. Only those are sure to hold the lowest count down."""
        return topology.sums(self.is_old.astype(np.int64)) > 0

    def _by_class(self, weights: dict[int, int]) -> Ints:
        return np.array([weights.get(pod_class, 0) for pod_class in range(len(self.sizes))], dtype=np.int64)

    def _add_cells(self, whole: Problem, topologies: Sequence[Topology]) -> None:
        keys = np.vstack([whole.limits.shared_sets, *(each.domains for each in topologies)])
        places = Topology(map(tuple, keys.T.tolist())).domains
        self.grouping = grouping = Grouping(
            self.old, [places[None] + 1] if topologies or whole.limits.shared else []
        )
        _, firsts, self.regions = np.unique(places[self.nodes], return_index=True, return_inverse=True)
        classes, old = len(self.sizes), len(grouping.most)
        self.arrivals: Ints = old + np.arange(len(firsts) * classes).reshape(len(firsts), classes)
        """The cell of each region and class."""
        leaders = np.array([members[0] for members in grouping.groups.members], dtype=np.int64)
        self._node = np.append(leaders[grouping.group], np.repeat(self.nodes[firsts], classes))
        self._class = np.append(grouping.pod_class, np.tile(np.arange(classes), len(firsts)))
        # A bound that never binds leaves the whole price of a pod on the rows.
        self.ceilings: list[int] = [*grouping.most.tolist(), *(self.sizes[self._class[old:]] + 1).tolist()]
        """The bound of each cell, and then of each further column of the `rows`."""
        self.rows = list(grouping.rows)
        for pod_class, size in enumerate(self.sizes.tolist()):
            self._add_row(self._class == pod_class, -np.ones_like(self.sizes), -size)
        for limit in () if grouping.is_coarse else whole.limits.shared:
            self._add_row(np.isin(self._node, limit.nodes), self._by_class(limit.demand), int(limit.room))

    def _add_row(self, among: np.ndarray, demand: Ints, room: int, *more: tuple[int, int]) -> None:
        """Adds a row over some cells. `more` gives further columns, each with its factor."""
        cells = np.flatnonzero(among & (demand[self._class] != 0))
        pairs = np.array([*zip(cells, demand[self._class[cells]], strict=True), *more], dtype=np.int64)
        columns, factors = pairs.reshape(-1, 2).T
        self.rows.append(Row(columns, factors, room))

    def _column(self, most: int) -> int:
        self.ceilings.append(most)
        return len(self.ceilings) - 1

    def _add_balance(self, balance: Balance) -> None:
        topology, counts, weights, classes, skew = balance
        everyone, own = self._by_class(weights), self._by_class(dict.fromkeys(classes, 1))
        lowest, rise = int(counts.min()), self._column(int(counts.max() + everyone @ self.sizes))
        for domain, is_sure in enumerate(self._sure_domains(topology).tolist()):
            inside, above = topology.domains[self._node] == domain, counts.item(domain) - lowest
            self._add_row(inside, own, max(skew - above, 0), (rise, -1))
            if is_sure:
                self._add_row(inside, -everyone, above, (rise, 1))

    def _add_gathering(self, gathering: Gathering) -> None:
        cells = np.flatnonzero(np.isin(self._class, gathering.classes))
        domains = gathering.topology.domains[self._node[cells]].tolist()
        chosen = {domain: self._column(1) for domain in dict.fromkeys(domains)}
        self.rows.append(Row(np.array([*chosen.values()], dtype=np.int64), np.ones(len(chosen), np.int64), 1))
        for cell, domain in zip(cells.tolist(), domains, strict=True):
            self.rows.append(Row(np.array([cell, chosen[domain]]), np.array([1, -self.ceilings[cell]]), 0))
        for domain, pod_class in ((d, k) for d in chosen for k in gathering.classes):
            inside = (gathering.topology.domains[self._node] == domain) & (self._class == pod_class)
            self._add_row(inside, np.ones_like(self.sizes), 0, (chosen[domain], -self.sizes.item(pod_class)))

    def hopeless(self) -> list[int]:
        """Returns the classes that no new node takes, and for which today's nodes have too little room."""
        has_no_offer = ~self.knapsacks.most.any(axis=0)
        return list(np.flatnonzero(has_no_offer & (self.old.most.sum(axis=1) < self.sizes)).tolist())
