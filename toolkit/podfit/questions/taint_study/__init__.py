"""Does a taint on disruption candidates keep new pods off them, and at what price?"""
