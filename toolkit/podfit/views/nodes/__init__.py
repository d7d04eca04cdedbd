"""How a node is described to people: its zone, its pool, its GPUs and how full it is."""
