"""Counts GPUs, which come as an extended resource or as DRA devices. The counts are only for display."""

from collections.abc import Iterable, Mapping

from podfit.devices.inventory import Device


def gpus_in(amounts: Mapping[str, int]) -> int:
    """Counts the whole GPUs among a node's or a pod's resources, such as `nvidia.com/gpu`."""
    return sum(amount for name, amount in amounts.items() if name.endswith("/gpu"))


def physical_gpus(devices: Iterable[Device]) -> set[str]:
    """Returns the GPUs behind these devices. Partitions that draw on one counter set are one GPU."""
    return {
        device.counters[0][0].owner if device.counters else device.id
        for device in devices
        if "gpu" in device.driver.split(".")
    }
