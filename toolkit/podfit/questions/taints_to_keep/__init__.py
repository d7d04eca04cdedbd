"""Which fewest of today's taints do all that today's taints do?"""
