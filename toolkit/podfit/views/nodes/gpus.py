"""The counts of GPUs that views show."""

from podfit.devices.gpus import gpus_in, physical_gpus

__all__ = ["gpus_in", "physical_gpus"]
