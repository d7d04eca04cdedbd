"""Counts GPUs, which come as an extended resource or as DRA devices. No placement depends on the counts."""

from collections.abc import Iterable, Mapping

from podfit.devices.inventory import Device, inventory
from podfit.model.snapshot import Pod, Snapshot


def gpus_in(amounts: Mapping[str, int]) -> int:
    """Counts the whole GPUs among a node's or a pod's resources, such as `nvidia.com/gpu`."""
    return sum(amount for name, amount in amounts.items() if name.endswith("/gpu"))


def physical_gpus(devices: Iterable[Device]) -> set[str]:
    """Returns the GPUs behind these devices. Partitions that draw on one counter set are one GPU."""
    return {
        device.counters[0][0].owner if device.counters else device.id
        for device in devices
        if _drives_gpus(device.driver)
    }


def gpus_held(snapshot: Snapshot, pods: Iterable[Pod]) -> int:
    """Counts the GPUs that running pods hold, either way. A device that several of them share counts once."""
    requested, held = 0, set()
    for pod in pods:
        requested += gpus_in(pod.profile.requests)
        # The claim behind an extended resource holds the GPUs that the requests have counted.
        backing = pod.source.status.extended_resource_claim_status
        for claim in filter(None, map(snapshot.claims.get, pod.claims)):
            if claim.status.allocation and not (
                backing and backing.resource_claim_name == claim.metadata.name
            ):
                results = claim.status.allocation.devices.results
                held |= {each.id for each in results if _drives_gpus(each.driver) and not each.admin_access}
    known = snapshot.derive(_by_id) if held else {}
    return requested + len(
        physical_gpus(known[each] for each in held if each in known) | held.difference(known)
    )


def _by_id(snapshot: Snapshot) -> dict[str, Device]:
    return {device.id: device for device in inventory(snapshot).devices}


def _drives_gpus(driver: str) -> bool:
    return "gpu" in driver.split(".")
