"""`make_room`: the least disruption that lets waiting pods start."""
