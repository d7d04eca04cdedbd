"""kube-scheduler's score plugins, one module each. They score all of a pod's feasible nodes at once."""
