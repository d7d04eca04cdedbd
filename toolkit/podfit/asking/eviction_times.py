"""When Kubernetes' two eviction controllers, for nodes' taints and for devices', delete a pod."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from podfit.devices.inventory import inventory, rule_selects
from podfit.edits.restarts import restarts
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.moments import moment
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, taint_from, tolerated, tolerates
from podfit.rules.state import Step
from podfit.workloads.lookup import PodChoice, select_pods

Tolerations = Sequence[api.Toleration]

_FOR_GOOD = -1
"""The grace of a toleration that has no time limit. It is below every other grace."""


class Cause(NamedTuple):
    due: float
    """Seconds after now, and negative where that has passed."""
    taint: Taint
    grace: int | None
    """The seconds for which the taint is tolerated. None where it is not."""
    device: str | None = None
    claim: str | None = None
    doubt: Caveat | None = None
    """Why a real cluster may differ, as a sentence with a gap for the pods."""
    restarted_by: str | None = None
    """The member of the pod's group that the taint evicts, where the pod goes only because the group restarts."""


_NO_EFFECT = Caveat(
    "toleration-without-effect",
    "The device eviction controller heeds only a toleration that says `effect: NoExecute`. "
    "That of {} has no effect, so it lets the scheduler allocate the device and does not stop the eviction.",
    Weight.DISRUPTION,
)
_EXTENDED = Caveat(
    "extended-resource-eviction",
    "Up to Kubernetes 1.36 at least, the eviction controller overlooks devices that were asked for as extended "
    "resources, so {} may keep running.",
    Weight.DETAIL,
)
NOT_COPIED = Caveat(
    "toleration-not-copied",
    "The tolerations of {} were read from the claim's request, since the allocation has none. "
    "The controller reads the allocation alone, to which Kubernetes 1.34 and older did not copy them: "
    "there the eviction comes at once.",
    Weight.DISRUPTION,
)
NO_START = Caveat(
    "eviction-time",
    "A taint of {} has no `timeAdded`, so its `tolerationSeconds` count from now, and may end sooner.",
    Weight.DETAIL,
)


class Timetable:
    """A taint with no `timeAdded` is taken to be added now. The timers of `unedited` are running already."""

    def __init__(self, snapshot: Snapshot, now: datetime | None, unedited: Snapshot | None = None) -> None:
        self._snapshot, self._now, self._unedited = snapshot, now, unedited
        self._devices = {device.id: device for device in reversed(inventory(snapshot).devices)}
        self.by_request: set[Pod] = set()
        """The pods that a toleration spares, for good or for a while, which their allocations lack."""
        self.by_old_timer: set[Pod] = set()
        """The pods whose running timers keep a time that the edits would otherwise have changed."""

    def causes(self, pod: Pod) -> list[Cause]:
        """Lists what evicts a running pod, the soonest first. Deleting a mirror pod does not stop its containers."""
        node = self._snapshot.node_by_name.get(pod.node or "")
        if pod.is_mirror or not (pod.claims or (node and node.taints)):
            return []
        return sorted([*self._with_timer(pod, node), *self._by_devices(pod)], key=lambda cause: cause.due)

    def _with_timer(self, pod: Pod, node: Node | None) -> list[Cause]:
        """Returns the node's causes, corrected for a timer that was running before the edits.

        A running timer is neither lengthened nor shortened. It ends when no taint has a time limit left.
        """
        causes = list(self.by_node(pod, node))
        old = self._unedited.pods.get(pod.name) if self._unedited and causes else None
        if not (self._unedited and node and old and old.state == "running" and old.node == pod.node):
            return causes
        old_node = self._unedited.node_by_name.get(node.name)
        # If every earlier taint was lifted, that cancelled the timer.
        keys = {taint.key for taint in _evicting(old_node.taints if old_node else ())}
        earlier = list(self.by_node(old, old_node)) if any(c.taint.key in keys for c in causes) else []
        if not earlier or any(cause.grace is None for cause in (*earlier, *causes)):
            return causes
        timer = min(earlier, key=lambda cause: cause.due)
        if timer.due == min(cause.due for cause in causes):
            return causes
        self.by_old_timer.add(pod)
        return [timer._replace(taint=cause.taint) for cause in causes]

    def _since(self, timestamp: str | None) -> float:
        return (moment(timestamp) - self._now).total_seconds() if timestamp and self._now else 0

    def by_node(self, pod: Pod, node: Node | None) -> Iterator[Cause]:
        """Yields a cause for each taint of the node that evicts the pod.

        The timer starts once both the pod and the taint are there, and a later taint does not reset it.
        """
        timed, tolerations = [], pod.profile.spec.tolerations
        for taint in _evicting(node.taints if node else ()):
            grace = _grace_on_node(taint, tolerations)
            start = self._since(taint.time_added)
            if bound := _bound_at(pod):
                start = max(start, self._since(bound))
            if grace is None:
                yield Cause(start, taint, None)
            elif grace != _FOR_GOOD:
                doubt = NO_START if grace and not taint.time_added else None
                timed.append((start, Cause(start + grace, taint, grace, doubt=doubt)))
        earliest = min((start for start, _ in timed), default=0)
        yield from (cause for start, cause in timed if start == earliest)

    def _by_devices(self, pod: Pod) -> Iterator[Cause]:
        extended = pod.source.status.extended_resource_claim_status
        for key in pod.claims:
            claim = self._snapshot.claims.get(key)
            if claim and claim.status.allocation and _is_reserved_for(claim, pod):
                is_extended = extended and extended.resource_claim_name == claim.metadata.name
                for held in claim.status.allocation.devices.results:
                    for cause in self._by_device(pod, claim, held):
                        yield cause._replace(doubt=_EXTENDED) if is_extended else cause

    def _by_device(self, pod: Pod, claim: api.ResourceClaim, held: api.AllocatedDevice) -> Iterator[Cause]:
        device, tolerations = held.id, held.tolerations or _requested(claim, held)
        for taint in _evicting(self._taints_of(device, held)):
            grace = _grace_on_device(taint, tolerations)
            if grace is not None and not held.tolerations:
                self.by_request.add(pod)
            if grace == _FOR_GOOD:
                continue
            doubt = NO_START if grace and not taint.time_added else None
            if grace is None and tolerated(tolerations, taint):
                doubt = _NO_EFFECT
            yield Cause(self._since(taint.time_added) + (grace or 0), taint, grace, device, claim.key, doubt)

    def _taints_of(self, device: str, held: api.AllocatedDevice) -> Sequence[Taint]:
        """Returns a device's taints. A rule still reaches an allocated device that its driver no longer lists."""
        if device in self._devices:
            return self._devices[device].taints
        return [
            taint_from("rule", name, rule.spec.taint)
            for name, rule in sorted(self._snapshot.store.of(api.DeviceTaintRule).items())
            if (selector := rule.spec.device_selector)
            and not (selector.selectors or selector.device_class_name)
            and rule_selects(selector, held.driver, held.pool, held.device)
        ]


def causes_with_restarts(
    snapshot: Snapshot, timetable: Timetable, pods: Iterable[Pod]
) -> dict[Pod, list[Cause]]:
    """Maps each evicted pod to its causes, the soonest first. A group that restarts goes with its first member."""
    found = {pod: causes for pod in pods if pod.state == "running" and (causes := timetable.causes(pod))}
    for restart in restarts(snapshot, found):
        first = min(filter(found.__contains__, restart.pods), key=lambda pod: found[pod][0].due)
        cause = found[first][0]._replace(restarted_by=first.name)
        for pod in restart.pods:
            if pod not in found or found[pod][0].due > max(cause.due, 0):
                found[pod] = [cause, *found.get(pod, ())]
    return found


def among_running(snapshot: Snapshot, running: Sequence[Pod], pods: PodChoice | None) -> Sequence[Pod]:
    """Returns those of the running pods that `pods=` would select if they were pending."""
    if pods is None:
        return running
    waiting = {pod.name: replace(pod, state="pending") for pod in running}
    names = {pod.name for pod in select_pods(replace(snapshot, pods={**snapshot.pods, **waiting}), pods)}
    return [pod for pod in running if pod.name in names]


def will_be_evicted(step: Step) -> bool:
    """Says whether the pod's new place has a NoExecute taint that it does not tolerate for good."""
    if step.node and stays_on_node(step.node.taints, step.pod.profile.spec.tolerations):
        return True
    return any(stays_on_device(pick.device.taints, pick.alternative.tolerations) for pick in step.picks)


def stays_on_node(taints: Iterable[Taint], tolerations: Tolerations) -> dict[Taint, int]:
    """Maps each of a node's taints that would evict a new pod to the seconds for which the pod stays."""
    graces = {taint: _grace_on_node(taint, tolerations) for taint in _evicting(taints)}
    return {taint: grace or 0 for taint, grace in graces.items() if grace != _FOR_GOOD}


def stays_on_device(taints: Iterable[Taint], tolerations: Tolerations) -> dict[Taint, int]:
    """Returns the same for a device's taints and a request's tolerations."""
    graces = {taint: _grace_on_device(taint, tolerations) for taint in _evicting(taints)}
    return {taint: grace or 0 for taint, grace in graces.items() if grace != _FOR_GOOD}


def _grace_on_node(taint: Taint, tolerations: Tolerations) -> int | None:
    """Returns the seconds for which the taint is tolerated, or None if it is not. The first match counts."""
    return next((_grace(each) for each in tolerations if tolerates(each, taint)), None)


def _grace_on_device(taint: Taint, tolerations: Tolerations) -> int | None:
    """Returns the same for a device. Only matches that name the effect count: one for good, or else the shortest."""
    matching = (each for each in tolerations if each.effect == "NoExecute" and tolerates(each, taint))
    return min(map(_grace, matching), default=None)


def _grace(toleration: api.Toleration) -> int:
    return _FOR_GOOD if toleration.toleration_seconds is None else max(toleration.toleration_seconds, 0)


def _evicting(taints: Iterable[Taint]) -> list[Taint]:
    return [taint for taint in taints if taint.effect == "NoExecute"]


def _bound_at(pod: Pod) -> str | None:
    status = pod.source.status
    scheduled = (c for c in status.conditions if c.type == "PodScheduled" and c.status == "True")
    bound = next((condition.last_transition_time for condition in scheduled), None)
    return bound or status.start_time or pod.source.metadata.creation_timestamp


def _is_reserved_for(claim: api.ResourceClaim, pod: Pod) -> bool:
    """Whether the pod holds the claim. One that names no pod was written by hand, or is a whole group's."""
    names = [user.name for user in claim.status.reserved_for if user.resource in ("pods", "")]
    return not names or pod.source.metadata.name in names


def _requested(claim: api.ResourceClaim, held: api.AllocatedDevice) -> tuple[api.Toleration, ...]:
    for request in claim.spec.devices.requests:
        if request.exactly and request.name == held.request:
            return request.exactly.tolerations
        for choice in request.first_available:
            if f"{request.name}/{choice.name}" == held.request:
                return choice.tolerations
    return ()
