"""The cluster's release of Kubernetes, and where an older one behaves otherwise than podfit."""

import re
from collections.abc import Iterator

from podfit.model import api
from podfit.model.caveats import Caveat, concerning
from podfit.model.snapshot import Snapshot
from podfit.model.words import listed

_LAST_RELEASE_KNOWN_TO_DIFFER = 34


def minor_release(snapshot: Snapshot) -> int | None:
    """Returns the 34 of 1.34. It is the newest kubelet's, since none is newer than the control plane."""
    versions = {node.source.status.node_info.kubelet_version for node in snapshot.nodes}
    minors = (int(found[1]) for version in versions if (found := re.match(r"v?1\.(\d{1,3})\b", version)))
    return max(minors, default=None)


def older_release(minor: int | None, difference: str) -> Caveat:
    """Returns the caveat for what the cluster's release does otherwise, in words that follow "which"."""
    text = f"The nodes run Kubernetes 1.{minor}, which {difference}. podfit follows the newest release."
    return Caveat("older-release", text)


def release_caveats(snapshot: Snapshot) -> Iterator[Caveat]:
    minor = minor_release(snapshot)
    if minor is None or minor > _LAST_RELEASE_KNOWN_TO_DIFFER:
        return
    for difference in _device_differences(snapshot):
        yield concerning(older_release(minor, difference), kinds=["resourceslices"])
    profiles = {pod.profile for pod in snapshot.waiting}
    numeric = {each for each in profiles if any(t.operator in ("Gt", "Lt") for t in each.spec.tolerations)}
    if names := [pod.name for pod in snapshot.waiting if pod.profile in numeric]:
        difference = f"rejects the toleration operators Gt and Lt ({listed(names, most=3)})"
        yield concerning(older_release(minor, difference), pods=names)


def _device_differences(snapshot: Snapshot) -> Iterator[str]:
    late_all = [
        key
        for key, claim in snapshot.claims.items()
        if claim.status.allocation is None
        for request in claim.spec.devices.requests
        if any(need.allocation_mode == "All" for need in request.first_available[1:])
    ]
    if late_all:
        yield f"miscounts allocationMode All in any alternative but the first ({listed(late_all, most=3)})"
    rules = snapshot.store.of(api.DeviceTaintRule)
    if bare := [key for key, rule in rules.items() if rule.spec.device_selector is None]:
        yield f"applies a DeviceTaintRule with no deviceSelector to every device ({listed(bare)})"
    if inert := [key for key, rule in rules.items() if rule.spec.taint.effect == "None"]:
        yield f"rejects the device taint effect None ({listed(inert)})"
