"""Which most nodes can go?"""
