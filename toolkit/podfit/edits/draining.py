"""Draining and removing nodes."""

from collections.abc import Iterator, Sequence

from podfit.edits import backups, kubectl
from podfit.edits.arguments import ChosenNodes, nodes_in_words
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict, movable
from podfit.edits.succession import successor_doubts
from podfit.edits.tainting import cordoned
from podfit.model import api
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import counted, listed, verb
from podfit.workloads.budgets import do_not_disrupt, doubly_covered, exceeded
from podfit.workloads.caveats.input import some
from podfit.workloads.lookup import NodeChoice
from podfit.workloads.templates import target_node


def drained(snapshot: Snapshot, nodes: Sequence[Node]) -> Store:
    return cordoned(evict(snapshot, movable(snapshot, nodes)), (node.name for node in nodes))


def removed(snapshot: Snapshot, nodes: Sequence[Node]) -> Store:
    """Returns the objects without the nodes, their slices and the pods that exist only for them."""
    names = {node.name for node in nodes}
    tied = [
        pod
        for pod in snapshot.pods.values()
        if (pod.node is None or pod.node in names)
        and (pod.is_daemon or pod.is_mirror)
        and target_node(pod.source.spec) in names
    ]
    store = evict(snapshot, movable(snapshot, nodes), delete=tied)
    slices = [piece for piece in store.of(api.ResourceSlice).values() if piece.spec.node_name in names]
    drivers = [each for name, each in store.of(api.CSINode).items() if name in names]
    return store.drop([*(node.source for node in nodes), *slices, *drivers])


def drain(snapshot: Snapshot, nodes: NodeChoice) -> Edit:
    chosen = ChosenNodes(snapshot, nodes)
    return drained(snapshot, chosen.nodes), _change(snapshot, chosen, "Drain", "drain", ())


def remove_nodes(snapshot: Snapshot, nodes: NodeChoice) -> Edit:
    chosen = ChosenNodes(snapshot, nodes)
    saving = kubectl.command("get", "node", *chosen.names, flags=("-o", "json"))
    deleting = kubectl.command("delete", "node", *chosen.names)
    deletion = (f'{saving} > "{backups.new_file("nodes")}" && {deleting}',)
    return removed(snapshot, chosen.nodes), _change(snapshot, chosen, "Remove", "remove_nodes", deletion)


def _change(
    snapshot: Snapshot, chosen: ChosenNodes, action: str, method: str, then: tuple[str, ...]
) -> Change:
    moving = sum(bool(pod.owners) for pod in _evicted(snapshot, chosen.nodes))
    where = nodes_in_words(chosen.names)
    return Change(
        sentence=f"{action} {where}: {counted(moving, 'pod')} {verb(moving, 'becomes', 'become')} pending.",
        call=Call(method, (chosen.argument,)),
        commands=(_drain_command(snapshot, chosen), *then),
        notes=("Shut the machines down too, or their kubelets may register them again.",) if then else (),
        caveats=disruptions(snapshot, chosen.nodes),
    )


def _drain_command(snapshot: Snapshot, chosen: ChosenNodes) -> str:
    """Returns a drain that first saves the pods that no controller will recreate."""
    # kubectl objects to a terminating pod just as it does to a running one.
    pods = movable(snapshot, chosen.nodes)
    ownerless = [pod for pod in pods if pod.source.metadata.controller is None]
    flags = ["--ignore-daemonsets"]
    flags += ["--force"] if ownerless else []
    flags += ["--delete-emptydir-data"] if any(map(has_empty_dir, pods)) else []
    copies = [backups.save(pod.source) for pod in ownerless if pod.state == "running"]
    return " &&\n".join([*copies, kubectl.command("drain", *chosen.names, flags=flags)])


def has_empty_dir(pod: Pod) -> bool:
    return any(volume.empty_dir is not None for volume in pod.source.spec.volumes)


def disruptions(snapshot: Snapshot, nodes: Sequence[Node]) -> tuple[str, ...]:
    """Returns a sentence for each harm that emptying these nodes does."""
    where = nodes_in_words([node.name for node in nodes])
    pods = _evicted(snapshot, nodes)
    harms = (f"Emptying {where} {harm}." for harm in _harms(snapshot, nodes, pods))
    return (*harms, *successor_doubts(snapshot, pods))


def _evicted(snapshot: Snapshot, nodes: Sequence[Node]) -> list[Pod]:
    return [pod for pod in movable(snapshot, nodes) if pod.state == "running"]


def _harms(snapshot: Snapshot, nodes: Sequence[Node], pods: Sequence[Pod]) -> Iterator[str]:
    if ownerless := [pod for pod in pods if not pod.owners]:
        yield f"deletes {some(ownerless, 'ownerless pod')} that no controller will recreate"
    if with_data := [pod for pod in movable(snapshot, nodes) if has_empty_dir(pod)]:
        yield f"deletes the emptyDir data of {some(with_data)}"
    for budget, evictions in exceeded(snapshot, pods):
        yield (
            f"exceeds the disruption budget {budget.name}: it evicts {counted(evictions, 'pod')} and the "
            f"budget allows {budget.allowed}, so a real drain waits until the budget has room"
        )
    if stuck := [pod for pod in pods if pod.name in snapshot.derive(doubly_covered)]:
        yield f"never ends: the API server refuses to evict {some(stuck)} under more than one disruption budget"
    marked = [obj for obj in (*(n.source for n in nodes), *(p.source for p in pods)) if do_not_disrupt(obj)]
    if marked:
        marks = listed(sorted({do_not_disrupt(obj) or "" for obj in marked}))
        yield f"disrupts {listed(obj.key for obj in marked)}, in spite of the annotation {marks}"
