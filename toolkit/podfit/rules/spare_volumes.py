"""Volumes that exist already, and the waiting claims that compete for them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np

from podfit.model import api
from podfit.model.quantity import parse_quantity
from podfit.model.selectors import selector_of, selects
from podfit.model.snapshot import Pod
from podfit.rules.census import Census, Ints, Mask, Measure, Topology

Choices = frozenset[str]
"""The names of the volumes that would suit a claim."""

_MOST_UNIONS = 32


class VolumeSet(NamedTuple):
    """A set of volumes. The claims that can take no others must not outnumber them (Hall's condition)."""

    storage_class: str
    takers: Measure
    """Claims with one user."""
    shared: dict[Measure, int]
    """The users of each other claim, with the volumes that it takes however many they are."""
    topology: Topology
    """Nodes share a domain if they reach the same volumes."""
    stock: Ints
    """For each domain."""
    is_exact: bool
    """False where a volume is counted in several domains."""

    def concerns(self, pod: Pod) -> bool:
        return any(measure.weigh(pod) for measure in (self.takers, *self.shared))


def is_large_enough(volume: api.PersistentVolume, claim: api.PersistentVolumeClaim) -> bool:
    wanted = claim.spec.resources.requests.get("storage", 0)
    return parse_quantity(volume.spec.capacity.get("storage", 0)) >= parse_quantity(wanted)


def suits(volume: api.PersistentVolume, claim: api.PersistentVolumeClaim) -> bool:
    have, want, owner = volume.spec, claim.spec, volume.spec.claim_ref
    if not is_large_enough(volume, claim) or have.volume_mode != want.volume_mode:
        return False
    if owner:
        return f"{owner.namespace}/{owner.name}" == claim.key
    wanted = want.selector is None or selects(selector_of(want.selector), volume.metadata.labels)
    return wanted and set(want.access_modes) <= set(have.access_modes)


def volume_sets_for(
    census: Census, storage_class: str, claims: Mapping[str, Choices], reach: Callable[[str], Mask]
) -> list[VolumeSet]:
    """Returns the sets of volumes for which these claims of one storage class compete."""
    families = list(dict.fromkeys(claims.values()))
    unions = list(families)
    for union in unions:
        for other in families:
            if union & other and union | other not in unions and len(unions) < len(families) + _MOST_UNIONS:
                unions.append(union | other)
    return [
        _volume_set(
            census,
            storage_class,
            {key for key, own in claims.items() if own <= union},
            by_reach(census, union, reach),
        )
        for union in sorted(unions, key=len)
    ]


def by_reach(census: Census, volumes: Choices, reach: Callable[[str], Mask]) -> Topology:
    """Groups the nodes by the volumes that they reach, which also name the domains."""
    reached: dict[int, list[str]] = defaultdict(list)
    for volume in sorted(volumes):
        for node in np.flatnonzero(reach(volume)).tolist():
            reached[node].append(volume)
    return Topology(tuple(reached[node.index]) or None for node in census.snapshot.nodes)


def new_users(census: Census, claim: str) -> Measure:
    """Counts the newly placed users of the claim. A nominated pod holds no volume."""
    name = f"new users of {claim}"
    return Measure(name, lambda pod: int(claim in pod.volumes), census.zeros(), counts_nominees=False)


def entries_for(pod: Pod, key: str) -> int:
    """Returns how often the pod lists the claim. kube-scheduler looks for an existing volume for each entry."""
    sources = (volume.persistent_volume_claim for volume in pod.source.spec.volumes)
    return max(1, sum(f"{pod.profile.namespace}/{each.claim_name}" == key for each in sources if each))


def most_entries(census: Census, key: str) -> int:
    return max(entries_for(pod, key) for pod in census.volume_users[key])


def _volume_set(census: Census, storage_class: str, claims: set[str], topology: Topology) -> VolumeSet:
    shared = {key for key in claims if len(census.volume_users[key]) > 1}
    volumes = cast("list[tuple[str, ...]]", topology.names)
    single = claims - shared

    def wanted(pod: Pod) -> int:
        return sum(entries_for(pod, key) for key in single.intersection(pod.volumes))

    return VolumeSet(
        storage_class,
        Measure(f"volumes of {storage_class}", wanted, census.zeros(), counts_nominees=False),
        {new_users(census, key): most_entries(census, key) for key in sorted(shared)},
        topology,
        stock=np.array([len(names) for names in volumes], dtype=np.int64),
        is_exact=sum(map(len, volumes)) == len(set().union(*volumes)),
    )
