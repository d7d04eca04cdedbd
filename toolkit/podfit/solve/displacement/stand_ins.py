"""A cluster in which each pod that may be evicted still runs, and a stand-in for its successor waits.

One such snapshot serves for every set of nodes that might go, where the real edit makes a new one for each.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from msgspec import structs

from podfit.devices.inventory import inventory
from podfit.devices.needs import DeviceMatcher
from podfit.edits.displace import after_evicting
from podfit.edits.restarts import restarts
from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.clock import paced
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.rule import Elsewhere
from podfit.rules.state import State, Step
from podfit.rules.volume_claims import class_name
from podfit.solve.core.replay import namesakes, step_by_names
from podfit.solve.displacement.oracle import needing_places

_NEW = "#"
"""No object's name has it, so it sets a stand-in's keys apart."""


class StandIns:
    """`emptied` is `before` with every pod evicted that might be. `pods` are those that would need a place.

    A stand-in gets its own copy of each claim and volume. Where the real successor would compete for one with
    other pods, the stand-in goes without it, and its pod is listed as `inexact`.
    """

    def __init__(self, before: Snapshot, emptied: Snapshot, pods: Sequence[Pod]) -> None:
        self.before, self.emptied = before, emptied
        self.successors = {before.pods[pod.name]: pod for pod in namesakes(emptied, pods)}
        self.inexact: set[Pod] = set()
        self._claims: dict[str, api.ResourceClaim] = {}
        self._volume_claims = dict(before.volume_claims)
        self._volumes: list[api.PersistentVolume] = []
        alive = [pod for pod in before.pods.values() if pod.state != "ended"]
        self._claim_users = Counter(key for pod in alive for key in set(pod.claims))
        self._volume_users = Counter(self._disk(before, key) for pod in alive for key in set(pod.volumes))
        self.of = {pod: self._stand_in(pod, successor) for pod, successor in paced(self.successors.items())}
        """The stand-in of each pod that has a successor."""

    @classmethod
    def evicting(cls, before: Snapshot, evicted: Sequence[Pod], awaited: Sequence[Pod] = ()) -> "StandIns":
        """Returns the stand-ins for evicting any of these pods. The `awaited` ones are pending and need a place too."""
        return cls(before, after_evicting(before, evicted), [*needing_places(before, evicted), *awaited])

    @cached_property
    def snapshot(self) -> Snapshot:
        """Every device is held as before, so an exact stand-in that fits here would fit after the edit."""
        pods = {**self.before.pods, **{pod.name + _NEW: pod for pod in self.of.values()}}
        claims = {**self.before.claims, **self._claims}
        return Snapshot(
            self.emptied.store.put(self._volumes), self.before.nodes, pods, claims, self._volume_claims
        )

    @cached_property
    def restartable(self) -> Collection[Pod]:
        """The pods that may leave a node that stays, because their group restarts when it loses a pod elsewhere."""
        pods, later = (pod for pod in self.before.pods.values() if pod.groups), self.emptied.pods
        found = restarts(
            self.before, (pod for pod in pods if not (pod.name in later and later[pod.name].node))
        )
        spanning = (each.pods for each in found if len({pod.node for pod in each.pods}) > 1)
        return dict.fromkeys(pod for members in spanning for pod in members)

    def relaxed(
        self, gone: Collection[Pod], changes: Callable[[Pod], Elsewhere] = lambda _: Elsewhere.ANYTHING
    ) -> tuple[State, dict[Pod, Pod]]:
        """Returns a state, with each pod's stand-in there, that has only the constraints which no edit can loosen.

        The running pods that are `gone` hold no room. If they include the `restartable` ones, whatever fits on a
        node after any of the edits fits on that node here. A caller that knows that only some `changes` can help a
        pod keeps more constraints.
        """
        staying = [pod for pods in self.before.residents for pod in pods if pod not in gone]
        pods = {pod.name: pod for pod in (*staying, *self._lasting_nominees())}
        pods |= {pod.name + _NEW: pod for pod in self.of.values()}
        claims = {**dict(self._lasting_claims(staying)), **self._claims}
        strict = Snapshot(self.snapshot.store, self.before.nodes, pods, claims, self._volume_claims)
        snapshot = self.emptied.derive(Filters).relaxed(strict, changes)
        state = State(snapshot)
        for node, nominees in state.nominees.items():
            while nominees:
                state.shift(nominees.pop(), node, +1, is_nominee=True)
        # A member on a node that the input lacks has no home whose loss could make it need a place.
        counted = (pod for pod in self.of if pod not in gone or pod.node in self.before.node_by_name)
        return state, {pod: snapshot.pods[self.of[pod].name + _NEW] for pod in counted}

    def in_place(self, pod: Pod, stand_in: Pod, state: State) -> Step | None:
        """Returns the step in a relaxed state by which a stand-in takes what its pod holds and no more, if it may."""
        node, own = self.before.node_by_name.get(pod.node or ""), pod.profile.requests
        if not node or any(amount > own.get(name, 0) for name, amount in stand_in.profile.requests.items()):
            return None
        claims = zip(map(self.before.claims.get, pod.claims), self.successors[pod].claims, strict=False)
        names = [
            (key + _NEW, held.request, held.id)
            for claim, key in claims
            if claim and claim.status.allocation and key + _NEW in stand_in.claims
            for held in claim.status.allocation.devices.results
        ]
        picks = step_by_names(state.snapshot, stand_in, node, names).picks
        return state.snapshot.derive(Filters).admit(stand_in, node, state, picks)

    def caveats(self) -> list[Caveat]:
        return self.emptied.derive(Filters).caveats(self.successors.values())

    def reads_other_nodes(self, pod: Pod) -> bool:
        """Says whether a change to one node could alter the verdict for the pod's successor on another."""
        return pod in self.inexact or bool(self.snapshot.derive(Filters).counts_elsewhere(self.of[pod]))

    @cached_property
    def are_independent(self) -> bool:
        """Whether losing one node never helps another node's pods. Then a loss that fails also fails with more."""
        held = inventory(self.before).holders
        return not (
            self.restartable
            or any(pod.nominated or self.reads_other_nodes(pod) for pod in self.of)
            or any(device.rpartition("/")[0] not in self.pool_nodes for device in held)
        )

    @cached_property
    def pool_nodes(self) -> dict[str, str]:
        """The node of each `driver/pool` that lies on just one."""
        return {
            pool: min(names) for pool, names in self._pool_places.items() if len(names) == 1 and all(names)
        }

    @property
    def has_spanning_devices(self) -> bool:
        return len(self.pool_nodes) < len(self._pool_places)

    @cached_property
    def _has_split_pools(self) -> bool:
        """Whether a pool has slices on several nodes, so that removing one changes what the others can use."""
        return any(len(names) > 1 for names in self._pool_places.values())

    @cached_property
    def _pool_places(self) -> dict[str, set[str]]:
        places: dict[str, set[str]] = defaultdict(set)
        for piece in self.before.store.of(api.ResourceSlice).values():
            places[f"{piece.spec.driver}/{piece.spec.pool.name}"].add(piece.spec.node_name)
        return places

    def _stand_in(self, pod: Pod, successor: Pod) -> Pod:
        profile, filters = successor.profile, self.emptied.derive(Filters)
        claims = [key for key in successor.claims if self._claim_users[key] <= 1]
        if filters.allocates(successor) and (self._has_split_pools or filters.may_abort(successor)):
            claims = []
            if backed := dict(self.emptied.derive(DeviceMatcher).backed_requests(successor)):
                profile = replace(
                    profile, requests={r: n for r, n in profile.requests.items() if r not in backed}
                )
        if len(claims) < len(successor.claims) or profile is not successor.profile:
            self.inexact.add(pod)
        return replace(
            successor,
            state="pending",
            nominated=None,
            groups=pod.groups,
            profile=profile,
            claims=tuple(map(self._own_claim, claims)),
            volumes=tuple(filter(None, (self._own_volume(pod, key) for key in successor.volumes))),
        )

    def _own_claim(self, key: str) -> str:
        claim = self.emptied.claims.get(key)
        if claim and claim.status.allocation:
            return key
        if claim:
            self._claims[key + _NEW] = claim
        return key + _NEW

    def _own_volume(self, pod: Pod, key: str) -> str | None:
        """Copies the volume claim, so that the stand-in does not contend with the pod that it stands for."""
        claim, own = self.emptied.volume_claims.get(key), f"{key}{_NEW}{pod.name}"
        if claim is None:
            return own
        volume = self.emptied.store.of(api.PersistentVolume).get(claim.spec.volume_name)
        is_shared = self._volume_users[self._disk(self.emptied, key)] > 1
        if not volume and (is_shared or class_name(claim) in self._stocked_classes):
            self.inexact.add(pod)
            return None
        if volume and is_shared and self._is_contended(claim, volume):
            self.inexact.add(pod)
        if volume:
            name = volume.key + _NEW + pod.name
            source = None if is_shared or not volume.spec.csi else api.CSISource(volume.spec.csi.driver, name)
            metadata = structs.replace(volume.metadata, name=name)
            spec = structs.replace(volume.spec, csi=source)
            self._volumes.append(structs.replace(volume, metadata=metadata, spec=spec))
            claim = structs.replace(claim, spec=structs.replace(claim.spec, volume_name=name))
        self._volume_claims[own] = claim
        return own

    def _is_contended(self, claim: api.PersistentVolumeClaim, volume: api.PersistentVolume) -> bool:
        source = volume.spec.csi
        return "ReadWriteOncePod" in claim.spec.access_modes or bool(
            source and source.driver in self._limited
        )

    @cached_property
    def _stocked_classes(self) -> set[str]:
        """The storage classes with spare volumes, for which claims on different nodes may compete."""
        volumes = self.before.store.of(api.PersistentVolume).values()
        return {each.spec.storage_class_name for each in volumes if each.status.phase in ("", "Available")}

    @cached_property
    def _limited(self) -> set[str]:
        reports = self.before.store.of(api.CSINode).values()
        return {driver.name for report in reports for driver in report.spec.drivers if driver.allocatable}

    @staticmethod
    def _disk(snapshot: Snapshot, key: str) -> Hashable:
        """Returns a value that is equal for claims that are attached as one."""
        claim = snapshot.volume_claims.get(key)
        volume = claim and snapshot.store.of(api.PersistentVolume).get(claim.spec.volume_name)
        source = volume and volume.spec.csi
        return (source.driver, source.volume_handle) if source and source.volume_handle else key

    def _lasting_nominees(self) -> list[Pod]:
        """Lists the pods whose nominations hold room against every stand-in."""
        highest = max((pod.profile.priority for pod in self.of.values()), default=0)
        return [
            replace(pod, volumes=(), claims=())
            for pod in self.before.pending
            if pod.nominated and pod.profile.priority >= highest and pod not in self.of
        ]

    def _lasting_claims(self, staying: Sequence[Pod]) -> Iterator[tuple[str, api.ResourceClaim]]:
        """Yields each claim with only those devices that stay in use for as long as their own node stays."""
        users = {(key, pod.node) for pod in staying for key in pod.claims}
        for key, claim in self.before.claims.items():
            later, allocation = self.emptied.claims.get(key), claim.status.allocation
            if allocation and not (later and later.status.allocation):
                held = allocation.devices.results
                held = tuple(d for d in held if (key, self.pool_nodes.get(f"{d.driver}/{d.pool}")) in users)
                status = api.ResourceClaimStatus(api.Allocation(api.AllocatedDevices(held)))
                yield key, structs.replace(claim, status=status)
            else:
                yield key, claim
