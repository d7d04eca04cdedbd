"""Spare nodes: adding them for a plan, taking them away after it, and what more of them would save."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from podfit.edits.binding import bound
from podfit.edits.changes import Change
from podfit.edits.displace import movable
from podfit.edits.growing import add_nodes
from podfit.edits.runbook import MARK
from podfit.edits.tainting import with_taints
from podfit.model.clock import tick
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Snapshot
from podfit.model.taints import barring
from podfit.questions.drain_plan.search import PROOF_STEPS, Planner
from podfit.questions.drain_plan.stages import Drain, Stage, Wave
from podfit.rules.state import State, Step
from podfit.solve.core.effort import Share, attempt
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import salvaged
from podfit.workloads.resolve import resolve
from podfit.workloads.templates import target_node

_ZONE = "topology.kubernetes.io/zone"
_CONDITION = "node.kubernetes.io/"
_MORE = 3
"""How many further spare nodes are tried, or how many savings are estimated."""
_STEPS = PROOF_STEPS // 50


class Setting(NamedTuple):
    """A cluster that is ready for its first wave: it has its spare nodes, and the nodes that are due are marked."""

    start: Snapshot
    due: frozenset[int]
    spares: list[str]
    changes: list[Change]
    daemons: Plan
    """The steps that start the spare nodes' DaemonSet pods."""


class Saving(NamedTuple):
    spare_nodes: int
    waves: int
    blocked: int
    estimated: bool


def models_for(snapshot: Snapshot, nodes: Sequence[Node]) -> Iterator[Node]:
    """Yields the node that each spare is like, without end: the largest of each pool and zone, in turn.

    Nodes are of one pool if they have the same taints and extended resources. A pool with no pod to move gets none.
    """

    def size(node: Node) -> tuple[int, ...]:
        extended = sum(amount for name, amount in node.allocatable.items() if "/" in name)
        return extended, node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0)

    def pool(node: Node) -> Hashable:
        taints = (t for t in barring(node.taints, ()) if not t.key.startswith(_CONDITION))
        extended = (name for name, amount in node.allocatable.items() if amount and "/" in name)
        return frozenset(t.spelling for t in taints), frozenset(extended)

    busy = {pool(node) for node in nodes if movable(snapshot, [node])}
    wanted = (node for node in nodes if not busy or pool(node) in busy)
    members = by_key(wanted, lambda node: (pool(node), node.labels.get(_ZONE)))
    largest = [max(own, key=size) for own in sorted(members.values(), key=len, reverse=True)]
    return cycle(sorted(largest, key=size, reverse=True))


def setting_for(snapshot: Snapshot, nodes: Sequence[Node], surge: int) -> Setting:
    start, changes, daemons = snapshot, [], Plan()
    for model, count in Counter(islice(models_for(snapshot, nodes), surge)).items():
        store, change = add_nodes(start, model.name, count, None)
        start = resolve(store, start)
        changes.append(change)
    spares = [node.name for node in start.nodes if node.name not in snapshot.node_by_name]
    if spares:
        homes = ((pod, target_node(pod.source.spec)) for pod in start.pending if pod.is_daemon)
        steps = (Step(pod, start.node_by_name[home]) for pod, home in homes if home and home in spares)
        daemons = salvaged(State(start), steps)
    names = [node.name for node in nodes]
    start = resolve(with_taints(bound(start, daemons.steps), names, [MARK]), start)
    return Setting(
        start, frozenset(start.node_by_name[name].index for name in names), spares, changes, daemons
    )


def release(stage: Stage, spares: Sequence[str]) -> Wave | None:
    """Returns the drain of the spare nodes after the last wave, or None if no place is found for their pods."""
    if not (spares and stage.waves):
        return None
    with attempt(Share.ATTEMPT):
        drain = Drain(stage.snapshot, frozenset(stage.start.node_by_name[name].index for name in spares))
        if not drain.refused and (found := drain.placed(3)).verdict == "feasible":
            return Wave(drain, found.plan)
    return None


def savings(
    snapshot: Snapshot, nodes: Sequence[Node], surge: int, max_nodes: int | None, found: Planner
) -> list[Saving]:
    """Returns the plan's own figures, and then those with more spare nodes, as far as the time allows."""

    def saving(spares: int, planner: Planner) -> Saving:
        return Saving(spares, len(planner.best.waves), len(nodes) - len(planner.planned), False)

    rows, fewest = [saving(surge, found)], -(-len(nodes) // (max_nodes or len(nodes) or 1))
    estimates = _estimates(snapshot, nodes, rows[0], found)
    if not found.is_small:
        return rows + estimates
    is_tight = found.bounds and found.bounds.waves(found.planned) == rows[0].waves and not rows[0].blocked
    for spares in range(surge + 1, surge + 1 + _MORE):
        if not rows[-1].blocked and rows[-1].waves <= fewest:
            break
        if is_tight and estimates and spares < estimates[0].spare_nodes:
            rows.append(rows[0]._replace(spare_nodes=spares))
            continue
        planner = None
        with attempt():
            tick()
            setting = setting_for(snapshot, nodes, spares)
            planner = Planner(setting.start, setting.due, max_nodes, _STEPS)
        if planner is None or planner.is_timed_out:
            break
        # A further spare node can always be left unused.
        options = (saving(spares, planner), rows[-1]._replace(spare_nodes=spares))
        rows.append(min(options, key=lambda row: (row.blocked, row.waves)))
    return rows


def _estimates(snapshot: Snapshot, nodes: Sequence[Node], own: Saving, found: Planner) -> list[Saving]:
    """Finds the numbers of spare nodes at which the bound falls, and supposes that the plan falls with it."""
    if found.bounds is None:
        return []
    cuts, due, named = found.bounds.cuts, found.planned, found.best.start.node_by_name
    first = last = found.bounds.waves(due)
    needs, rows = found.bounds.waves_by_cut(due), list[Saving]()
    cuts = [cut for cut, waves in zip(cuts, needs, strict=True) if waves >= first - _MORE]
    models = islice(models_for(snapshot, nodes), own.spare_nodes, own.spare_nodes + len(nodes) // 2)
    for spares, model in enumerate(models, own.spare_nodes + 1):
        index = named[model.name].index
        cuts = [cut._replace(spare=cut.spare + cut.room[index] * (cut.classes is not None)) for cut in cuts]
        if len(rows) < _MORE and last > 1 and all(cut.waves(due) < last for cut in cuts):
            last = max([1, *(cut.waves(due) for cut in cuts)])
            rows.append(Saving(spares, own.waves - first + last, own.blocked, True))
    return rows
