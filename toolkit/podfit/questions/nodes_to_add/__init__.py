"""Which cheapest new nodes make all pods fit?"""
