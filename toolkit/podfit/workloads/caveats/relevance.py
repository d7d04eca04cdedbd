"""The kinds of object that an answer does not read, so that their absence from the input cannot change it."""

from collections.abc import Collection

from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot

_DEVICES = ("deviceclasses", "resourceslices", "resourceclaims", "resourceclaimtemplates", "devicetaintrules")
_VOLUMES = ("persistentvolumes", "persistentvolumeclaims", "storageclasses", "csinodes")
_ADMISSION = ("limitranges", "resourcequotas", "priorityclasses", "runtimeclasses", "namespaces")


def unread_kinds(snapshot: Snapshot, pods: Collection[Pod], *, evicts: bool, scores: bool) -> set[str]:
    """Returns plural names. `pods` are those that the answer places, and a kind that is not known here is read."""
    is_read = {
        _DEVICES: _may_need_devices(snapshot, pods),
        _VOLUMES: any(pod.volumes or pod.source.spec.volumes for pod in pods),
        # A pod with a uid has passed admission, but its successor has not.
        _ADMISSION: evicts or any(not pod.source.metadata.uid for pod in pods),
        ("poddisruptionbudgets",): evicts,
        ("services",): scores or any(pod.profile.scheduler.configuration for pod in pods),
    }
    return {kind for kinds, read in is_read.items() if not read for kind in kinds}


def _may_need_devices(snapshot: Snapshot, pods: Collection[Pod]) -> bool:
    """Says whether a pod has a claim, or an extended resource that devices might serve."""
    extended = {name for profile in {pod.profile for pod in pods} for name in profile.requests if "/" in name}
    if extended and not snapshot.store.of(api.ResourceSlice):
        extended.difference_update(*(node.allocatable for node in snapshot.nodes))
    return bool(extended) or any(pod.claims for pod in pods)
