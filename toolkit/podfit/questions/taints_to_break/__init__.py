"""Which fewest nodes, zones or devices can the cluster not lose?"""
