"""The parts of `taints_to_lift`."""
