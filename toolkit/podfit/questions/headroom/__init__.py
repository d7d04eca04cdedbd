"""How many more replicas fit?"""
