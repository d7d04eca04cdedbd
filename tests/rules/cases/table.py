"""The table of named cases. Each asks where the pod `default/p` fits."""

from tests.rules.cases import devices, nodes, nominations, topology, volumes

CASES = {
    f"{topic.__name__.rpartition('.')[2]}: {name}": case
    for topic in (nodes, topology, volumes, nominations, devices)
    for name, case in topic.CASES.items()
}
