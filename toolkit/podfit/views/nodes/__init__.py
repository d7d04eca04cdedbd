"""How a node is described to people: its zone, its pool, how full it is and the state of each GPU."""
