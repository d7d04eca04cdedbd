"""What can keep an evicted pod's successor from being made, or from being like it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from podfit.model.caveats import Caveat, Weight
from podfit.model.naming import full_name
from podfit.model.profile import Profile, Profiles
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.workloads.adapter import Workload
from podfit.workloads.admission import Admission, as_successor
from podfit.workloads.caveats.input import some
from podfit.workloads.caveats.replicas import lags
from podfit.workloads.family import owner_of, template_of
from podfit.workloads.kinds import controller_kind
from podfit.workloads.quota import Quotas

_UNREACHABLE, _OUT_OF_SERVICE = "node.kubernetes.io/unreachable", "node.kubernetes.io/out-of-service"

_GATED = Caveat(
    "successor-waits",
    "The template of {} has scheduling gates, so a successor waits until they are removed.",
    Weight.DISRUPTION,
)
_STUCK = Caveat(
    "successor-waits",
    "A StatefulSet replaces {} only once the unreachable node comes back, is deleted or gets the taint "
    f"`{_OUT_OF_SERVICE}:NoExecute`.",
    Weight.DISRUPTION,
)
_UNLIKE = Caveat(
    "successor-differs",
    "The template of {} has changed, or a webhook changed the pod. podfit places a successor that is like "
    "the pod, and the real one follows the template.",
)


def refusal(snapshot: Snapshot, pod: Pod) -> str:
    """Returns why the API server would not create the successor of this pod, evicted alone, or an empty string."""
    return snapshot.derive(_Readmission).refusal(pod)


def successor_doubts(snapshot: Snapshot, evicted: Iterable[Pod]) -> Iterator[Caveat]:
    refused: dict[str, list[Pod]] = defaultdict(list)
    doubts: dict[Caveat, list[Pod]] = defaultdict(list)
    owned: dict[str, tuple[Workload, list[Pod]]] = {}
    for pod in (pod for pod in evicted if pod.owners and pod.state == "running"):
        if reason := refusal(snapshot, pod):
            refused[reason].append(pod)
        for doubt in _doubts(snapshot, pod):
            doubts[doubt].append(pod)
        if owner := owner_of(snapshot, pod):
            owned.setdefault(full_name(owner), (owner, []))[1].append(pod)
    for owner, pods in owned.values():
        if text := owner.eviction_caveat(pods):
            doubts[Caveat("job-fails", text, Weight.DISRUPTION)] += pods
    for reason, pods in list(refused.items())[:3]:
        yield Caveat(
            "successor-refused",
            f"The API server can refuse to replace {some(pods)}: {reason}.",
            Weight.DISRUPTION,
        )
    yield from (doubt.format(some(pods)) for doubt, pods in doubts.items())


def _doubts(snapshot: Snapshot, pod: Pod) -> Iterator[Caveat]:
    template, keeps_name = template_of(snapshot, pod), controller_kind(pod).stable_names
    if template and template.spec.scheduling_gates:
        yield _GATED
    if template and keeps_name and lags(pod, template):
        yield _UNLIKE
    if keeps_name and (node := snapshot.node_by_name.get(pod.node or "")) and is_unreachable(node):
        yield _STUCK


def is_unreachable(node: Node) -> bool:
    """Says whether the node's pods stay terminating, since no kubelet ends them and nothing deletes them by force."""
    keys = {taint.key for taint in node.taints}
    return _UNREACHABLE in keys and _OUT_OF_SERVICE not in keys


class _Readmission:
    def __init__(self, snapshot: Snapshot) -> None:
        self._admission = Admission(snapshot.store)
        self._quotas = Quotas(snapshot.store, snapshot.pods.values())
        self._profiles = Profiles()
        self._reasons: dict[Profile, str] = {}

    def refusal(self, pod: Pod) -> str:
        if pod.profile not in self._reasons:
            new = self._admission.admit(as_successor(pod.source))
            reason = self._admission.refusal(new)
            self._reasons[pod.profile] = reason or self._quotas.swap(pod.profile, self._profiles.of(new))
        return self._reasons[pod.profile]
