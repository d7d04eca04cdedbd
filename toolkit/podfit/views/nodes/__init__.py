"""How a node is described to people: its zone, its pool and how full it is."""
