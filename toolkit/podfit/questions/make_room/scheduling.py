"""What kube-scheduler would do: under the answer's commands, and by its own preemption without them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from podfit.devices.gpus import gpus_held
from podfit.edits.binding import bound
from podfit.edits.clearing import MARK, Clearing
from podfit.edits.displace import after_evicting
from podfit.edits.restarts import displaced
from podfit.edits.tainting import lift
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.scheduler.cycle import Options
from podfit.scheduler.simulation import Run
from podfit.solve.core.effort import attempt
from podfit.solve.core.replay import namesakes
from podfit.workloads.resolve import resolve

_SEEDS, _FEW_NODES = 3, 200


class Outcome(NamedTuple):
    """What happens under the commands, in any of a few runs that break ties in different ways."""

    early: list[Pod]
    """The pods that always get a node while the marks are on, and for which the commands can wait."""
    stranded: list[Pod]
    victims: list[str]
    """The further pods that the scheduler preempts."""


class Baseline(NamedTuple):
    started: int
    victims: list[Pod]
    """With the other members of each group that restarts."""
    gpus: int
    budgets: list[str]
    """The disruption budgets that it exceeds."""


def outcome_of(
    before: Snapshot, after: Snapshot, clearing: Clearing, needed: Sequence[Pod]
) -> Outcome | None:
    """Simulates the commands, or returns None if the time runs out. `after` has the evictions and the lifts made."""
    with attempt():
        tick()
        marked = resolve(clearing.marked(after), after) if clearing.evicted else after
        early, placed, victims = Counter[str](), Counter[str](), dict[str, None]()
        seeds = _SEEDS if len(before.nodes) <= _FEW_NODES else 1
        for seed in range(seeds):
            runs = _runs(marked, clearing, seed)
            early.update(runs[0].placed.keys())
            ends = {name for run in runs for name in run.placed} - {p.name for p in runs[-1].unplaced}
            placed.update(ends)
            victims |= {v.pod.name: None for run in runs for each in run.preemptions for v in each.victims}
        # A controller's successors cannot be told from its other pods that wait.
        slow = {pod.owners[:1] for pod in marked.pending if early[pod.name] < seeds}
        awaited = [pod for pod in clearing.waiting if pod.state == "pending" and early[pod.name] == seeds]
        awaited += [pod for pod in clearing.evicted if early[pod.name] and pod.owners[:1] not in slow]
        return Outcome(awaited, [pod for pod in needed if placed[pod.name] < seeds], list(victims))
    return None


def _runs(marked: Snapshot, clearing: Clearing, seed: int) -> list[Run]:
    """Returns a run with the marks on and, if it leaves pods waiting, one with them off.

    Successors go first, as they are made while the old pods end. A pod that does not exist yet comes too late.
    """
    late = {pod.name for pod in clearing.waiting if clearing.evicted and (pod.planned or pod.state == "held")}
    pods = [*dict.fromkeys([*marked.pending, *namesakes(marked, clearing.waiting)])]
    first = [pod.name for pod in clearing.evicted]
    run = _finished(marked, [pod for pod in pods if pod.name not in late], seed, first)
    if not (late or (clearing.evicted and _leaves_any(run))):
        return [run]
    end = run.cycle.snapshot
    marks = [taint for node in end.nodes for taint in node.taints if taint.key == MARK]
    opened = resolve(lift(bound(end, run.cycle.state.steps), marks), end)
    rest = [*dict.fromkeys([*opened.pending, *namesakes(opened, clearing.waiting)])]
    return [run, _finished(opened, rest, seed, ())]


def _leaves_any(run: Run) -> bool:
    return any(pod.name not in run.placed for pod in run.cycle.snapshot.pending)


def _finished(snapshot: Snapshot, pods: Sequence[Pod], seed: int, first: Sequence[str]) -> Run:
    run = Run(snapshot, pods, Options(seed=seed), first=first, depart=after_evicting)
    if not run.finished:
        raise OutOfTimeError
    return run


def preemption_baseline(snapshot: Snapshot, waiting: Sequence[Pod]) -> Baseline | None:
    """Returns what kube-scheduler's preemption does for the waiting pods, or None if the time runs out."""
    with attempt():
        run = _finished(snapshot, waiting, 0, ())
        chosen = [victim for each in run.preemptions for victim in each.victims]
        own = (snapshot.pods.get(victim.pod.name) for victim in chosen)
        victims = displaced(snapshot, (pod for pod in own if pod and pod.state == "running"))
        budgets = sorted({name for victim in chosen for name in victim.budgets})
        return Baseline(len(waiting) - len(run.unplaced), victims, gpus_held(snapshot, victims), budgets)
    return None
