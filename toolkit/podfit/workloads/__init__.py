"""The pods that workloads make, and the admission, quota and budgets that govern them."""
