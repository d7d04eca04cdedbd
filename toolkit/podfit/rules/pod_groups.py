"""Groups: their members share a topology domain, and start together or not at all.

The domain is tested at each pod's turn, like any filter. The minimum can only be tested once all turns are over.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.groups import GroupSpec
from podfit.model.profile import Profile
from podfit.model.snapshot import Node, Pod
from podfit.model.words import listed
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Mask, Measure, Topology
from podfit.rules.conditions import Gathering, Limit
from podfit.rules.encoding import Turn
from podfit.rules.rule import Column, Elsewhere, Obstacle, Rule
from podfit.rules.state import State, Step


class _Confinement(NamedTuple):
    spec: GroupSpec
    members: Measure
    topology: Topology


class PodGroups(Rule):
    name = "GangScheduling"
    ignores_names = True
    ignores_empty_nodes = True
    masks_suffice = True

    @cached_property
    def members(self) -> Mapping[GroupSpec, list[Pod]]:
        """The running, pending and held pods of every group and part."""
        members = defaultdict(list)
        for pod in self.snapshot.pods.values():
            for spec in pod.groups:
                members[spec].append(pod)
        return members

    @cached_property
    def parts(self) -> Mapping[GroupSpec, dict[GroupSpec, None]]:
        parts: dict[GroupSpec, dict[GroupSpec, None]] = defaultdict(dict)
        for chain in dict.fromkeys(pod.groups for pod in self.snapshot.pods.values()):
            for outer, inner in pairwise(chain):
                parts[outer][inner] = None
        return parts

    @cached_property
    def _running(self) -> Counter[GroupSpec]:
        pods = self.snapshot.pods.values()
        return Counter(spec for pod in pods if pod.state == "running" for spec in pod.groups)

    # The minimum.

    def bound_after(self, steps: Iterable[Step]) -> Counter[GroupSpec]:
        """Counts each group's members that run, or that these steps place."""
        return self._running + Counter(spec for step in steps if step.node for spec in step.pod.groups)

    def has_started(self, spec: GroupSpec, bound: Counter[GroupSpec]) -> bool:
        started = (self.has_started(part, bound) for part in self.parts[spec])
        return bound[spec] >= spec.minimum and (not spec.min_parts or sum(started) >= spec.min_parts)

    def unstarted(self, steps: Sequence[Step], *, only_enforced: bool = False) -> set[Pod]:
        """Returns the pods that the steps place although a group of theirs does not start. A true plan has none."""
        if not (grouped := [step for step in steps if step.pod.groups and step.node]):
            return set()
        bound, specs = self.bound_after(grouped), {spec for step in grouped for spec in step.pod.groups}
        short = {
            spec
            for spec in specs
            if (spec.enforced or not only_enforced) and not self.has_started(spec, bound)
        }
        return {step.pod for step in grouped if not short.isdisjoint(step.pod.groups)}

    def mates(self, pods: Iterable[Pod]) -> list[Pod]:
        """Returns the other pending members of these pods' groups. A held pod brings the held members too."""
        given = dict.fromkeys(pod for pod in pods if pod.groups)
        asked = dict.fromkeys((spec, pod.state) for pod in given for spec in pod.groups)
        found = (
            pod for spec, state in asked for pod in self.members[spec] if pod.state in ("pending", state)
        )
        return [pod for pod in dict.fromkeys(found) if pod not in given and pod.state != "running"]

    # The domain.

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.groups)

    def signature(self, pod: Pod) -> Hashable:
        return pod.groups

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for spec, members, topology in self._confinements(pod):
            key, here = spec.topology_key, state.tally(members, topology)
            if key not in node.labels:
                yield Obstacle(
                    self.name, f"the label `{key}`, which its group needs, is missing", lasting=True
                )
            elif here.at(node.index) < self._bound(members, state):
                values = [f"`{topology.names[domain]}`" for domain in np.flatnonzero(here.counts)]
                values += ["a node without that label"] * bool(
                    here.counts.sum() < self._bound(members, state)
                )
                cause = f"its group `{spec.title}` must share one `{key}`"
                yield Obstacle(self.name, cause, f"it has members in {listed(values, most=3)}")

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        return smt.all_of(
            self._all_in(turn, each, each.topology.domain_of[node.index])
            for each in self._confinements(turn.pod)
        )

    def _all_in(self, turn: Turn, confinement: _Confinement, domain: int) -> smt.Bool:
        spec, members, topology = confinement

        def build() -> smt.Bool:
            anywhere, here = (
                turn.count(members, self.census.everywhere, 0),
                turn.count(members, topology, domain),
            )
            return turn.script.statement(
                f"all of {spec.title} in {topology.names[domain]}", smt.at_most(anywhere, here)
            )

        return domain >= 0 and turn.once((members, domain), build)

    def eligible(self, pod: Pod, state: State) -> Mask | None:
        masks = [topology.covers for topology in self.topologies(pod)]
        return np.asarray(np.all(masks, axis=0)) if masks else None

    def candidates(self, pod: Pod, batch: Batch) -> Mask | None:
        return self.open_now(pod, batch.start)

    def open_now(self, pod: Pod, state: State) -> Mask | None:
        masks = [
            topology.to_nodes(
                state.tally(members, topology).counts == self._bound(members, state), outside=False
            )
            for _, members, topology in self._confinements(pod)
        ]
        return np.asarray(np.all(masks, axis=0)) if masks else None

    def limits(self, batch: Batch) -> Iterable[Limit]:
        """Limits a group to the pods that its best domain holds."""
        for topology, classes in self.gatherings(batch):
            sizes = [len(batch.classes[pod_class]) for pod_class in classes]
            room = sum(
                np.minimum(topology.sums(batch.most[k]), n) for k, n in zip(classes, sizes, strict=True)
            )
            if (best := int(np.max(room, initial=0))) < sum(sizes):
                yield Limit(
                    "a group's domain", dict.fromkeys(classes, 1), np.arange(len(topology.domains)), best
                )

    def gatherings(self, batch: Batch) -> Iterable[Gathering]:
        classes: dict[_Confinement, list[int]] = defaultdict(list)
        for pod_class, pod in enumerate(batch.pods):
            for confinement in self._confinements(pod):
                classes[confinement].append(pod_class)
        return [Gathering(confinement.topology, own) for confinement, own in classes.items()]

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.ARRIVALS | Elsewhere.DEPARTURES

    def counts_elsewhere(self, pod: Pod) -> Sequence[Measure]:
        return list(map(self._measure, pod.groups))

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if rival.groups else 0

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return ()

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        """Returns the profile unchanged. It has no groups, so `Filters.relaxed` takes them off the pods."""
        return pod.profile

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        topologies = dict.fromkeys(topology for pod in batch.pods for topology in self.topologies(pod))
        return [topology.symmetry() for topology in topologies]

    node_signatures = node_symmetry

    def topologies(self, pod: Pod) -> list[Topology]:
        return [self.census.topology(spec.topology_key) for spec in pod.groups if spec.topology_key]

    def _confinements(self, pod: Pod) -> Iterator[_Confinement]:
        for spec in pod.groups:
            if spec.topology_key:
                yield _Confinement(spec, self._measure(spec), self.census.topology(spec.topology_key))

    def _bound(self, members: Measure, state: State) -> int:
        return int(state.tally(members, self.census.everywhere).counts.sum())

    @cached_method
    def _measure(self, spec: GroupSpec) -> Measure:
        name = f"members of {spec.title}"
        return self.census.by_pod(
            name, lambda pod: int(spec in pod.groups), self.members[spec], counts_nominees=False
        )
