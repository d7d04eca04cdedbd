"""Relaxations, which hold only what every true placement meets."""
