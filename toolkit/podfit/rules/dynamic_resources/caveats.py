"""What an answer about devices may not show."""

from collections.abc import Iterator
from functools import cached_property

from podfit.devices.needs import DeviceMatcher, Need
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.requests import container_requests
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import DEVICE_EFFECTS
from podfit.model.words import listed, verb
from podfit.rules.census import Census
from podfit.rules.node_affinity import missing_nodes, unknown_nodes
from podfit.workloads.caveats.input import some
from podfit.workloads.caveats.releases import minor_release, older_release

_LAST_RELEASE_WITH_CAPACITY_FAULTS = 36
_LAST_RELEASE_THAT_USES_ANY_POOL = 34
_LAST_RELEASE_THAT_ADDS_INIT_DEVICES = 34


class Caveats:
    """What podfit cannot be sure of about devices. Get it with `snapshot.derive(Caveats)`."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._matcher = snapshot, snapshot.derive(DeviceMatcher)
        self._census = snapshot.derive(Census)

    def of_need(self, pod: Pod, need: Need) -> Iterator[Caveat]:
        who = f"`{pod.workload or pod.name}`"
        if failure := self._matcher.failure_of(need):
            yield Caveat(
                "selector-error",
                f"For {who}, {failure}. kube-scheduler gives up on every node whenever its search reaches "
                "that device.",
            )
        if need.takes_all and need.constraints:
            yield Caveat(
                "all-devices",
                f"{who} asks for all devices under a constraint. If they break it on one node, kube-scheduler "
                "gives up on every node; podfit rules out that node only.",
            )
        if need.takes_all and self._matcher.inventory.broken_pools:
            yield Caveat(
                "all-devices",
                f"{who} asks for all devices while a pool is unusable. podfit rules out that pool's nodes, as "
                "the newest kube-scheduler does. Older ones, 1.34 among them, give up on every node.",
            )
        for difference in self._differences(need):
            yield older_release(self._release, f"{difference} for {who}")

    def _differences(self, need: Need) -> Iterator[str]:
        if self._release is None or self._release > _LAST_RELEASE_WITH_CAPACITY_FAULTS:
            return
        if any(constraint.distinct for constraint in need.constraints):
            yield "may give devices that break `distinctAttribute`"
        selections = [alternative.selection for alternative in need.alternatives if not alternative.amount]
        shareable = (device for device in self._matcher.inventory.devices if device.shareable)
        if selections and any(self._matcher.verdict(s, d) is True for d in shareable for s in selections):
            yield "leaves shared devices with too little capacity out of `All`"

    def of_backed(self, pod: Pod) -> Iterator[Caveat]:
        if self._release is None or self._release > _LAST_RELEASE_THAT_ADDS_INIT_DEVICES:
            return
        starters = (
            container_requests(c) for c in pod.profile.spec.init_containers if c.restart_policy != "Always"
        )
        if any(name in self._matcher.class_of_resource for requests in starters for name in requests):
            who = f"`{pod.workload or pod.name}`"
            yield older_release(
                self._release, f"gives an init container of {who} devices of its own, and does not reuse them"
            )

    def of_allocations(self, pod: Pod) -> Iterator[Caveat]:
        for key in filter(self._snapshot.claims.__contains__, pod.claims):
            status = self._snapshot.claims[key].status
            stale = missing_nodes(self._census, status.allocation.node_selector) if status.allocation else ()
            if caveat := unknown_nodes(f"The allocation of the claim `{key}` names", stale):
                yield caveat
            if status.allocation and not status.reserved_for:
                yield Caveat(
                    "unreserved-claim",
                    f"The claim `{key}` is allocated and reserved for no pod. "
                    f"If `{pod.name}` fits nowhere with it, "
                    "kube-scheduler frees its devices and tries again.",
                    Weight.REFUSAL,
                )

    @cached_property
    def of_devices(self) -> list[Caveat]:
        """The caveats for any answer about a pod that claims devices."""
        inventory = self._matcher.inventory
        found = sorted(
            {
                Caveat("unusable-devices", f"Not used: {problem}.", Weight.REFUSAL)
                for problem in inventory.unusable.values()
            }
        )
        if found and self._release is not None and self._release <= _LAST_RELEASE_THAT_USES_ANY_POOL:
            difference = "allocates from an incomplete pool, and gives up on every node at an invalid one"
            found.append(older_release(self._release, difference))
        odd = {t.spelling for d in inventory.devices for t in d.taints if t.effect not in DEVICE_EFFECTS}
        found += [
            Caveat(
                "unknown-effect",
                f"The device taint `{spelling}` has an unknown effect. It keeps nothing off, like the effect None.",
            )
            for spelling in sorted(odd)
        ]
        return [*found, *self._stale_slices(), *self._unclaimed()]

    def _unclaimed(self) -> Iterator[Caveat]:
        matcher, snapshot = self._matcher, self._snapshot
        names = matcher.class_of_resource.keys()
        users = {profile for profile in self._census.nodes_of if not names.isdisjoint(profile.requests)}
        pods = [
            pod
            for node, residents in zip(snapshot.nodes, snapshot.residents, strict=True)
            for pod in (residents if users and matcher.inventory.on_node[node.index] else ())
            if pod.profile in users and not pod.source.status.extended_resource_claim_status
            if any(matcher.backs(name, node) for name in pod.profile.requests)
        ]
        if pods:
            yield Caveat(
                "unknown-allocations",
                f"The input does not say which devices serve the extended resources of "
                f"{some(pods, 'running pod')}, "
                "so those devices count as free.",
            )

    def _stale_slices(self) -> Iterator[Caveat]:
        slices, names = [], []
        for key, piece in sorted(self._snapshot.store.of(api.ResourceSlice).items()):
            spec = piece.spec
            places: tuple[api.ResourceSliceSpec | api.Device, ...] = (
                spec.devices if spec.per_device_node_selection else (spec,)
            )
            stale = [
                p.node_name for p in places if p.node_name and p.node_name not in self._snapshot.node_by_name
            ]
            stale += [name for p in places for name in missing_nodes(self._census, p.node_selector)]
            if stale:
                slices.append(f"`{key}`")
                names += stale
        subject = verb(len(slices), "ResourceSlice {} offers", "ResourceSlices {} offer")
        if caveat := unknown_nodes(f"The {subject.format(listed(slices, most=3))} devices on", names):
            yield caveat

    @cached_property
    def _release(self) -> int | None:
        return minor_release(self._snapshot)
