"""kube-scheduler's own way of placing pods, one at a time."""
