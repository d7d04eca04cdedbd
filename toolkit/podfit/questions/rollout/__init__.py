"""Will a change roll out, or stall?"""
