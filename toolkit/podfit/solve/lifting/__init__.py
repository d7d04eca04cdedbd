"""The cheapest taints whose lifting lets pods be placed."""
