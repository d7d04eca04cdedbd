"""What would kube-scheduler do?"""
