"""The fewest nodes or devices to set apart for a workload."""
