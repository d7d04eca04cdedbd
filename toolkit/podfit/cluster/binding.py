"""The edit `bind`: from an answer, or a dictionary of pods and nodes, to running pods."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import msgspec
import polars as pl

from podfit.edits.binding import bound
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import after_evicting
from podfit.edits.restarts import restarts, restarts_in_words
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import are, counted, listed
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.core.replay import PickNames, step_by_names
from podfit.views.answer import Answer
from podfit.workloads.lookup import find_pod

Nodes = Mapping[str, str | None]
"""Each pod's node, in the order of placement. A running pod is evicted first, and with None it stays pending."""
Devices = Mapping[str, Sequence[PickNames]]

_NO_COMMAND = "No command does this: kube-scheduler chooses the nodes."


def placement_in(answer: Answer, snapshot: Snapshot, *, is_proposed: bool) -> tuple[Nodes, Devices]:
    """Returns where the answer puts its pods. On the cluster that it proposes, some may be there already."""
    fields = vars(answer)
    placements, picks = fields.get("_arrivals") or (fields.get("placements"), fields.get("devices"))
    frames = [each for each in (fields.get("moves"), placements) if isinstance(each, pl.DataFrame)]
    if not frames:
        raise InputError(f"The answer to {answer.question} places no pods. Bind one such as that of place().")
    rows = [row for frame in frames for row in frame.iter_rows(named=True)]
    nodes: dict[str, str | None] = dict.fromkeys(fields.get("preempted", ()))
    for row in sorted(rows, key=lambda row: (row.get("wave") or 0, row.get("order") or 0)):
        nodes.pop(row["pod"], None)
        nodes[row["pod"]] = row["node"]
    now = {name: pod.node if (pod := snapshot.pods.get(name)) else None for name in nodes}
    # A pod that is on its node already is evicted and put back, unless that has been done.
    is_done = is_proposed or now == nodes
    nodes = {name: node for name, node in nodes.items() if now[name] != node or not (is_done or node is None)}
    devices = defaultdict(list)
    for row in picks.iter_rows(named=True) if isinstance(picks, pl.DataFrame) else ():
        if row["pod"] in nodes:
            devices[row["pod"]].append(
                (row["claim"], row["request"], "{driver}/{pool}/{device}".format(**row))
            )
    return nodes, devices


def bind(snapshot: Snapshot, nodes: object, devices: object) -> Edit:
    try:
        given = msgspec.convert(nodes, dict[str, str | None])
        picks = msgspec.convert(devices or {}, dict[str, list[tuple[str, str, str]]])
    except (msgspec.ValidationError, ValueError):
        given = {}
    if not given:
        raise InputError("Give an answer, as from place(), or a dictionary from pods to nodes.")
    pods = {(snapshot.pods.get(name) or find_pod(snapshot, name)): node for name, node in given.items()}
    leaving = [pod for pod in pods if pod.holds_room]
    after = after_evicting(snapshot, leaving) if leaving else snapshot
    state = State(after)
    # An answer does not list the nominations that its pods' turns have ended.
    state.nominees.clear()
    for pod, node in pods.items():
        if node is not None:
            state.take(_step(state, pod.name, node, picks.get(pod.name, ())))
    change = Change(
        sentence=_sentence(snapshot, pods, leaving),
        call=Call(
            "bind", ({pod.name: node for pod, node in pods.items()},), {"devices": picks} if picks else {}
        ),
        notes=(_NO_COMMAND,),
        _supposed=_supposed(pods, leaving),
    )
    return bound(after, state.steps), change


def _step(state: State, name: str, where: str, names: Sequence[PickNames]) -> Step:
    snapshot, filters = state.snapshot, state.snapshot.derive(Filters)
    pod, node = snapshot.pods.get(name), snapshot.node_by_name.get(where)
    if node is None:
        raise InputError(f"There is no node {where!r}.{suggestion(where, snapshot.node_by_name)}")
    if pod is None or pod.state not in ("pending", "held"):
        raise InputError(f"{name} cannot be bound, since it has ended or nothing would recreate it.")
    picks = step_by_names(snapshot, pod, node, names).picks
    step = None if names and not picks else filters.admit(pod, node, state, picks or None)
    if step is None:
        raise InputError(f"{name} does not fit on {where}: {_why_not(pod, node, state)}.")
    return step


def _why_not(pod: Pod, node: Node, state: State) -> str:
    obstacles = state.snapshot.derive(Filters).obstacles(pod, node, state)
    return str(obstacles[0]) if obstacles else "it cannot have those devices"


def _supposed(pods: Mapping[Pod, str | None], leaving: Sequence[Pod]) -> str:
    fates = {pod: "bound" for pod, node in pods.items() if node}
    fates |= {pod: "moved" if pods[pod] else "evicted" for pod in leaving}
    if len(fates) == 1:
        ((pod, fate),) = fates.items()
        return f"{pod.name} is {fate}" + f" to {pods[pod]}" * bool(pods[pod])
    return listed(are(counted(n, "pod"), n, fate) for fate, n in Counter(fates.values()).items())


def _sentence(snapshot: Snapshot, pods: Mapping[Pod, str | None], leaving: Sequence[Pod]) -> str:
    moved = sum(pods[pod] is not None for pod in leaving)
    counts = {
        "bind": sum(node is not None for node in pods.values()) - moved,
        "move": moved,
        "evict": len(leaving) - moved,
    }
    words = listed(f"{action} {counted(n, 'pod')}" for action, n in counts.items() if n) or "bind no pod"
    restarting = restarts_in_words(restarts(snapshot, leaving))
    return f"{words.capitalize()}{f', which {restarting}' * bool(restarting)}."
