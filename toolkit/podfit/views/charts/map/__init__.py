"""The map of a cluster: each node is a tower of its GPUs, and the pods with no place stand beside them."""
