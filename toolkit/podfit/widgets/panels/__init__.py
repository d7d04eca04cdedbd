"""The parts of the explorer. Each has a `widget`, which `refresh` brings up to date with the session."""
