"""The parts of `taints_to_reserve`."""
