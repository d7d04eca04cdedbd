"""Weighted counts of pods over groups of nodes. Most rules come down to comparing these."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from podfit.model import api
from podfit.model.caching import cached_method
from podfit.model.keys import by_key
from podfit.model.profile import PodQuery, Profile
from podfit.model.selectors import meets
from podfit.model.snapshot import HOLDING_ROOM, Node, Pod, Snapshot

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Label = tuple[str, str]


class Topology:
    """Nodes, divided into domains. A node whose value is None is in no domain."""

    def __init__(self, values: Iterable[Hashable]) -> None:
        numbers: dict[Hashable, int] = {}
        self.domain_of = [
            -1 if value is None else numbers.setdefault(value, len(numbers)) for value in values
        ]
        self.names, self.numbers = list(numbers), numbers
        self.domains: Ints = np.array(self.domain_of, dtype=np.int64)
        self.covers: Mask = self.domains >= 0

    @cached_property
    def members(self) -> list[list[int]]:
        members: list[list[int]] = [[] for _ in self.names]
        for node, domain in enumerate(self.domain_of):
            if domain >= 0:
                members[domain].append(node)
        return members

    @cached_property
    def is_per_node(self) -> bool:
        return len(self.names) == int(self.covers.sum())

    def sums(self, per_node: Ints) -> Ints:
        if len(self.names) == len(self.domains):
            return per_node.astype(np.int64)
        sums = np.zeros(len(self.names), dtype=np.int64)
        np.add.at(sums, self.domains[self.covers], per_node[self.covers])
        return sums

    def to_nodes(self, per_domain: Mask, outside: bool) -> Mask:
        if len(self.names) == len(self.domains):
            return per_domain.copy()
        return np.concatenate((per_domain, (outside,))).take(self.domains)

    def symmetry(self, counts: Ints | None = None) -> list[Hashable]:
        """Returns a value that two nodes share if they are in one domain, or each alone in one with equal counts."""
        counts = np.zeros(len(self.names), dtype=np.int64) if counts is None else counts
        return [d if d < 0 or len(self.members[d]) > 1 else ("alone", counts.item(d)) for d in self.domain_of]


class Measure:
    """A weight for each pod, with its sum on each node for the pods that are there already."""

    def __init__(
        self, name: str, weigh: Callable[[Pod], int], resident: Ints, *, counts_nominees: bool = True
    ) -> None:
        self.name = name
        self.weigh = weigh
        self.resident = resident
        self.weigh_nominee: Callable[[Pod], int] = weigh if counts_nominees else lambda _: 0
        """For a pod that is only nominated to the node."""
        self.labels: Sequence[Label] = ()
        """Values of one key. If there are any, a pod that has none of them weighs nothing."""


class Census:
    """Indexes of a snapshot's nodes and resident pods. Get it with `snapshot.derive(Census)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.each_node = Topology(node.name for node in snapshot.nodes)
        self.everywhere = Topology("the cluster" for _ in snapshot.nodes)
        self.nodes_of: dict[Profile, list[int]] = defaultdict(list)
        """One entry for each resident pod."""
        self.terminating: list[tuple[Profile, int]] = []
        self.volume_users: dict[str, list[Pod]] = defaultdict(list)
        """Resident and waiting pods, by PersistentVolumeClaim."""
        # One pass in the pods' own order reads memory far faster than a pass by node.
        index_of = self.each_node.numbers.get
        for pod in snapshot.pods.values():
            if pod.state in HOLDING_ROOM and (index := index_of(pod.node)) is not None:
                self.nodes_of[pod.profile].append(index)
                if pod.state == "terminating":
                    self.terminating.append((pod.profile, index))
                if pod.volumes:
                    self._note_volumes(pod)
        for pod in snapshot.waiting:
            self._note_volumes(pod)

    def _note_volumes(self, pod: Pod) -> None:
        for key in set(pod.volumes):
            self.volume_users[key].append(pod)

    @cached_property
    def profiles(self) -> list[Profile]:
        """The profiles of resident and waiting pods."""
        return list(dict.fromkeys([*self.nodes_of, *(pod.profile for pod in self.snapshot.waiting)]))

    @cached_property
    def every_pod(self) -> Measure:
        return self.by_profile("pods", lambda _: 1)

    @cached_method
    def topology(self, key: str) -> Topology:
        return Topology(node.labels.get(key) for node in self.snapshot.nodes)

    def nodes_where(self, label_keys: Iterable[str], test: Callable[[Node], bool]) -> Mask:
        """Runs a test that reads only these labels, once for each distinct set of their values."""
        return self.once_per_class(self._label_classes(tuple(sorted(set(label_keys)))), test)

    @cached_method
    def _label_classes(self, keys: tuple[str, ...]) -> Topology:
        return Topology(tuple(map(node.labels.get, keys)) for node in self.snapshot.nodes)

    def meeting(self, requirement: api.Requirement) -> Mask:
        """Returns the nodes whose label meets the requirement."""
        topology = self.topology(requirement.key)
        if requirement.operator not in ("In", "NotIn"):
            return self.nodes_where(
                [requirement.key], lambda n: meets(requirement, n.labels.get(requirement.key))
            )
        listed = np.zeros(len(topology.names), dtype=np.bool_)
        listed[[topology.numbers[value] for value in requirement.values if value in topology.numbers]] = True
        mask = topology.to_nodes(listed, outside=False)
        return mask if requirement.operator == "In" else ~mask

    def once_per_class(self, classes: Topology, test: Callable[[Node], bool]) -> Mask:
        results = [test(self.snapshot.nodes[members[0]]) for members in classes.members]
        return classes.to_nodes(np.array(results, dtype=np.bool_), outside=False)

    def zeros(self) -> Ints:
        return np.zeros(len(self.snapshot.nodes), dtype=np.int64)

    def by_profile(
        self, name: str, weigh: Callable[[Profile], int], among: Iterable[Profile] | None = None
    ) -> Measure:
        """Weighs pods by their profiles. `among` may list the only resident profiles that weigh anything."""
        profiles = list(self.nodes_of) if among is None else [p for p in among if p in self.nodes_of]
        nodes, repeats = self._every_resident if among is None else self._residents(profiles)
        resident = self.zeros()
        np.add.at(resident, nodes, np.fromiter(map(weigh, profiles), dtype=np.int64).repeat(repeats))
        return Measure(name, lambda pod: weigh(pod.profile), resident)

    def _residents(self, profiles: Iterable[Profile]) -> tuple[Ints, Ints]:
        """Returns the node of each resident pod of these profiles, and each profile's number of pods."""
        lists = [self.nodes_of[profile] for profile in profiles]
        return np.fromiter(chain.from_iterable(lists), np.int64), np.fromiter(map(len, lists), np.int64)

    @cached_property
    def _every_resident(self) -> tuple[Ints, Ints]:
        return self._residents(self.nodes_of)

    @cached_method
    def allocatable(self, resource: str) -> Ints:
        """Returns how much of the resource each node has. The array is shared."""
        amounts = [node.allocatable.get(resource, 0) for node in self.snapshot.nodes]
        return np.array(amounts, dtype=np.int64)

    def by_pod(
        self, name: str, weigh: Callable[[Pod], int], among: Iterable[Pod], *, counts_nominees: bool = True
    ) -> Measure:
        resident = self.zeros()
        for pod in among:
            if pod.holds_room and (node := self.snapshot.node_by_name.get(pod.node or "")):
                resident[node.index] += weigh(pod)
        return Measure(name, weigh, resident, counts_nominees=counts_nominees)

    def matching(self, name: str, queries: Sequence[PodQuery]) -> Measure:
        """Returns a measure that counts the pods which match every query."""

        @cache
        def weigh(profile: Profile) -> int:
            return int(all(self.snapshot.query_matches(query, profile) for query in queries))

        listing = next((r for r in queries[0].selector or () if r.operator == "In"), None)
        labels = [(listing.key, value) for value in dict.fromkeys(listing.values)] if listing else []
        among = (profile for key, value in labels for profile in self._residents_by_label(key)[value])
        measure = self.by_profile(name, weigh, among if labels else None)
        measure.labels = labels
        return measure

    @cached_method
    def _residents_by_label(self, key: str) -> Mapping[str | None, list[Profile]]:
        return by_key(self.nodes_of, lambda each: each.labels.get(key))

    @cached_property
    def queried_labels(self) -> frozenset[str]:
        """The pod labels that a required affinity or a spread constraint reads. Others tell no pods apart."""
        queries = {
            term.pods for profile in self.profiles for term in profile.affinity + profile.anti_affinity
        }
        queries |= {spread.pods for profile in self.profiles for spread in profile.spread}
        return frozenset(requirement.key for query in queries for requirement in query.selector or ())

    def seen_as(self, profile: Profile) -> Hashable:
        """Returns what other pods' selectors can see of a pod."""
        if not self._has_queries:
            return None
        labels = sorted(item for item in profile.labels.items() if item[0] in self.queried_labels)
        return profile.namespace, tuple(labels)

    @cached_property
    def _has_queries(self) -> bool:
        return any(p.affinity or p.anti_affinity or p.spread for p in self.profiles)
