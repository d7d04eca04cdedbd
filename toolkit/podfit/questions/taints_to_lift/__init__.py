"""Which fewest taints must go for all to fit?"""
