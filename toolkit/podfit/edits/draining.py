"""Draining and removing nodes."""

from collections.abc import Container, Iterator, Sequence

from podfit.edits import backups, kubectl
from podfit.edits.arguments import ChosenNodes, nodes_in_words
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict, movable
from podfit.edits.restarts import displaced, restart_caveats, which_restarts
from podfit.edits.succession import is_unreachable, successor_doubts
from podfit.edits.tainting import cordoned
from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.model.taints import cordon_of
from podfit.model.words import counted, listed, verb
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import Budget, budget_doubts, eviction_refusal, exceeded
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
    where = nodes_in_words(chosen.names)
    return Change(
        sentence=f"{action} {where}: {pending_in_words(snapshot, _evicted(snapshot, chosen.nodes))}.",
        call=Call(method, (chosen.argument,)),
        commands=(_drain_command(snapshot, chosen), *then),
        notes=("Shut the machines down too, or their kubelets may register them again.",) if then else (),
        caveats=disruptions(snapshot, chosen.nodes),
        _supposed=chosen.are("removed" if then else "drained"),
        _taints=tuple(map(cordon_of, chosen.names)),
    )


def pending_in_words(snapshot: Snapshot, evicted: Sequence[Pod]) -> str:
    """Says how many of the evicted pods become pending, and what that restarts."""
    moving = sum(bool(pod.owners) and pod.state == "running" and not pod.is_daemon for pod in evicted)
    return f"{counted(moving, 'pod')} {verb(moving, 'becomes', 'become')} pending{which_restarts(snapshot, evicted)}"


def _drain_command(snapshot: Snapshot, chosen: ChosenNodes) -> str:
    """Returns a drain that first saves the pods that no controller will recreate."""
    # kubectl objects to a terminating pod just as it does to a running one.
    pods = movable(snapshot, chosen.nodes)
    ownerless = [pod for pod in pods if pod.source.metadata.controller is None]
    flags = ["--ignore-daemonsets"]
    flags += ["--force"] if ownerless else []
    flags += ["--delete-emptydir-data"] if any(map(has_empty_dir, pods)) else []
    lost = (pod for pod in displaced(snapshot, pods) if pod.source.metadata.controller is None)
    copies = [backups.save(pod.source) for pod in lost if pod.state == "running"]
    return " &&\n".join([*copies, kubectl.command("drain", *chosen.names, flags=flags)])


def has_empty_dir(pod: Pod) -> bool:
    return any(volume.empty_dir is not None for volume in pod.source.spec.volumes)


def disruptions(
    snapshot: Snapshot, nodes: Sequence[Node], *, by_taint: bool = False, staying: Container[Pod] = ()
) -> tuple[Caveat, ...]:
    """Returns a caveat for each harm that emptying these nodes does. A taint does not use the Eviction API."""
    where = nodes_in_words([node.name for node in nodes])
    pods = [pod for pod in _evicted(snapshot, nodes) if pod not in staying]
    leaving = displaced(snapshot, (pod for pod in movable(snapshot, nodes) if pod not in staying))
    harms = [*_harms(snapshot, nodes, leaving), *(_ignored if by_taint else _delays)(snapshot, pods)]
    caveats = (Caveat(harm.code, f"Emptying {where} {harm}.", Weight.DISRUPTION) for harm in harms)
    return (
        *restart_caveats(snapshot, pods, f"Emptying {where}"),
        *caveats,
        *(() if by_taint else budget_doubts(snapshot, pods)),
        *successor_doubts(snapshot, leaving),
    )


def _evicted(snapshot: Snapshot, nodes: Sequence[Node]) -> list[Pod]:
    return [pod for pod in movable(snapshot, nodes) if pod.state == "running"]


def _harms(snapshot: Snapshot, nodes: Sequence[Node], leaving: Sequence[Pod]) -> Iterator[Caveat]:
    """Yields each harm, in words that follow "Emptying the nodes"."""
    pods = [pod for pod in leaving if pod.state == "running"]
    if ownerless := [pod for pod in pods if not pod.owners]:
        yield Caveat(
            "ownerless-pods",
            f"deletes {some(ownerless, 'ownerless pod')} that no controller will recreate",
        )
    if with_data := [pod for pod in leaving if has_empty_dir(pod)]:
        yield Caveat("emptydir-data", f"deletes the emptyDir data of {some(with_data)}")
    objects = (*(node.source for node in nodes), *(pod.source for pod in pods))
    if marked := [(obj.key, mark) for obj in objects if (mark := do_not_disrupt(obj, snapshot))]:
        names, marks = listed(name for name, _ in marked), listed(sorted({mark for _, mark in marked}))
        yield Caveat("do-not-disrupt", f"disrupts {names}, in spite of the annotation {marks}")


def _ignored(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Caveat]:
    for budget, evictions in exceeded(snapshot, pods):
        yield Caveat("budget-ignored", f"{_excess(budget, evictions)}, but a NoExecute taint does not ask it")


def _delays(snapshot: Snapshot, pods: Sequence[Pod]) -> Iterator[Caveat]:
    """Yields each thing that holds up `kubectl drain`."""
    for budget, evictions in exceeded(snapshot, pods):
        words = f"{_excess(budget, evictions)}, {_delay(budget, pods)}"
        only_slows = budget.allowed and budget.rounds(pods)
        yield Caveat("drain-waits", words) if only_slows else Caveat("drain-blocked", words)
    if stuck := [p for p in pods if (refusal := eviction_refusal(snapshot, p)) and refusal.kind == "several"]:
        words = f"the API server refuses to evict {some(stuck)} under more than one disruption budget"
        yield Caveat("drain-blocked", f"never ends: {words}")
    if unconfirmed := [pod for pod in pods if is_unreachable(snapshot.node_by_name[pod.node or ""])]:
        yield Caveat(
            "drain-unreachable",
            f"waits until the unreachable node is back or deleted, since no kubelet ends {some(unconfirmed)}. "
            "With `--skip-wait-for-delete-timeout=60`, kubectl drain stops waiting",
        )


def _excess(budget: Budget, evictions: int) -> str:
    evicted = counted(evictions, "pod")
    return f"exceeds the disruption budget {budget.name}: it evicts {evicted} and the budget allows {budget.allowed}"


def _delay(budget: Budget, pods: Sequence[Pod]) -> str:
    if budget.failure:
        return f"so a real drain never ends. The budget cannot be computed, since {budget.failure}"
    if (rounds := budget.rounds(pods)) is None:
        return "so a real drain never ends. The budget has too little room even with all its pods ready"
    if budget.allowed:
        return f"so a real drain takes {counted(rounds, 'round')}, and waits for pods to become ready"
    return "so a real drain waits until the budget has room"
