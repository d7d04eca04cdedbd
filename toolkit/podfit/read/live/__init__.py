"""A live cluster, reached as kubectl would reach it. Every request is a GET."""
