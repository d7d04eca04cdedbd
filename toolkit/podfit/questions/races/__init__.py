"""Can a node be removed under a pod that is on its way?"""
