"""Setting a pod's nominated node."""

from msgspec.structs import replace

from podfit.edits import kubectl
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import stored
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot
from podfit.model.words import counted
from podfit.workloads.lookup import find_pod, select_nodes

NOT_YET = "kubectl cannot change a replica that does not exist yet."


def nominate(snapshot: Snapshot, name: str, node: str | None) -> Edit:
    pod = find_pod(snapshot, name)
    if pod.state not in ("pending", "held"):
        raise InputError(f"{pod.name} is {pod.state}. Only a pod that waits for a node can be nominated.")
    if node is not None:
        nodes = select_nodes(snapshot, node)
        if len(nodes) != 1:
            raise InputError(
                f"A pod is nominated to one node, and {node!r} means {counted(len(nodes), 'node')}."
            )
        node = nodes[0].name
    source = stored(snapshot, pod)
    command = kubectl.patch(source, {"status": {"nominatedNodeName": node}}, "--subresource=status")
    change = Change(
        sentence=f"Nominate {pod.name} to {node}." if node else f"Clear the nomination of {pod.name}.",
        call=Call("nominate", (pod.name, node)),
        _supposed=f"{pod.name} is nominated to {node}" if node else f"{pod.name} loses its nomination",
        commands=() if pod.planned else (command,),
        notes=(NOT_YET if pod.planned else "The scheduler owns this field, and may overwrite it.",),
    )
    nominated = replace(source, status=replace(source.status, nominated_node_name=node or ""))
    return snapshot.store.put([nominated]), change
