"""Tolerations and device taints that the API server would refuse, although their syntax is right."""

from collections.abc import Sequence

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.model.store import Store
from podfit.workloads.caveats.releases import minor_release

_COMPARISONS = ("Gt", "Lt")
_FIRST_WITH_COMPARISONS = _FIRST_WITH_EFFECT_NONE = 35


def fits_a_device(toleration: api.Toleration) -> bool:
    """Returns whether a claim may carry the toleration."""
    return toleration.operator not in _COMPARISONS and toleration.effect != "PreferNoSchedule"


def check_tolerations(
    snapshot: Snapshot, for_nodes: Sequence[api.Toleration], for_devices: Sequence[api.Toleration]
) -> None:
    """Raises InputError for a toleration that this cluster's pods or claims cannot have."""
    if not all(map(fits_a_device, for_devices)):
        raise InputError(
            "Kubernetes would refuse that toleration in a claim. Devices have neither the effect "
            "PreferNoSchedule nor the operators Gt and Lt."
        )
    if any(each.operator in _COMPARISONS for each in for_nodes):
        in_use = (each for pod in snapshot.pods.values() for each in pod.profile.spec.tolerations)
        if not any(each.operator in _COMPARISONS for each in in_use):
            _require_release(snapshot, _FIRST_WITH_COMPARISONS, "a toleration with the operator Gt or Lt")


def serves_taint_rules(store: Store) -> bool:
    """Says whether the cluster may have DeviceTaintRules. Only a live read can show that it does not."""
    versions = store.origin.api_versions if store.origin else {}
    return not versions or api.DeviceTaintRule.__name__ in versions


def check_device_taint(snapshot: Snapshot, taint: api.Taint) -> None:
    """Raises InputError where this cluster would refuse a DeviceTaintRule with the taint."""
    store = snapshot.store
    if not serves_taint_rules(store):
        raise InputError(
            "This cluster does not serve DeviceTaintRules, so its devices cannot be tainted. It needs the "
            "feature gate DRADeviceTaints, and their version of resource.k8s.io switched on."
        )
    in_use = {rule.spec.taint.effect for rule in store.of(api.DeviceTaintRule).values()}
    if taint.effect == "None" and "None" not in in_use:
        _require_release(snapshot, _FIRST_WITH_EFFECT_NONE, "a device taint with the effect None")


def _require_release(snapshot: Snapshot, first: int, what: str) -> None:
    minor = minor_release(snapshot)
    if minor is not None and minor < first:
        raise InputError(
            f"The nodes run Kubernetes 1.{minor}, which would refuse {what}. That needs 1.{first}."
        )
