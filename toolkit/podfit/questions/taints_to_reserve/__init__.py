"""Which fewest nodes or devices must be tainted to give a workload a place of its own?"""
