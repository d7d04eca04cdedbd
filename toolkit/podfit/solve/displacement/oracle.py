"""Placing successors on the cluster as an edit really leaves it. Every question that evicts pods asks here."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.edits.restarts import displaced
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.census import Mask
from podfit.rules.state import State, Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan, Problem, with_mates
from podfit.solve.core.replay import namesakes, salvaged
from podfit.solve.core.scores import by_priority, weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search


class Displacement(NamedTuple):
    verdict: Verdict
    """Whether all the required pods can be placed, after any that are ahead of them."""
    after: Snapshot
    required: Sequence[Pod] = ()
    """As pods of `after`."""
    plan: Plan = Plan()
    """The best that was found, whatever the verdict."""
    optimal: bool = False
    """Whether `place_most` proved that no plan is better."""

    @property
    def stranded(self) -> list[Pod]:
        return [pod for pod in self.required if pod not in self.plan.placed]

    @property
    def nodes(self) -> dict[str, str]:
        """The name of each placed pod's node, by the pod's name."""
        return {step.pod.name: step.node.name for step in self.plan.steps if step.node}


def has_successor(pod: Pod) -> bool:
    """Says whether a controller replaces the pod, on any node, once it is evicted."""
    return pod.state == "running" and bool(pod.owners) and not (pod.is_daemon or pod.is_mirror)


def needing_places(before: Snapshot, evicted: Iterable[Pod]) -> list[Pod]:
    """Returns the pods whose successors need a place after these evictions, with all of each group that restarts."""
    return list(filter(has_successor, displaced(before, evicted)))


def place_again(
    after: Snapshot,
    required: Sequence[Pod],
    *,
    optional: Sequence[Pod] = (),
    hint: Mapping[str, str] | None = None,
    rounds: int | None = None,
    nodes: Mask | None = None,
    lifted: frozenset[Taint] = frozenset(),
) -> Displacement:
    """Decides whether all the required pods can be placed. Running out of time raises.

    Pods are matched by name, so they may be those from before the edit. The `optional` ones are placed only
    where that helps. `hint` names a node to try first for each pod, and 0 `rounds` runs only the greedy packing.
    A successor counts as placed only if its groups keep their minimum and their domain. Beyond the hint, pods
    go only to `nodes`. The `lifted` taints count as gone.
    """
    needed = namesakes(after, required)
    by_name, named = {pod.name: pod for pod in needed}, after.node_by_name
    steps = (Step(by_name[pod], named.get(node)) for pod, node in (hint or {}).items() if pod in by_name)
    hinted = Displacement("feasible", after, needed, salvaged(State(after, lifted), steps))
    if not hinted.stranded:
        return hinted
    is_needed = set(needed).__contains__
    pods = with_mates(after, [*needed, *namesakes(after, optional)])
    problem = Problem(State(after, lifted), pods, nodes=nodes, tag=is_needed)
    search = Search(problem, [weighed(problem, is_needed)])
    search.offer(pack(problem, search.scores, after=hinted.plan))
    tick()
    search.reach(len(needed), rounds)
    is_refuted = search.bounds[0] < len(needed)
    verdict: Verdict = (
        "feasible" if search.values[0] == len(needed) else "infeasible" if is_refuted else "unknown"
    )
    return Displacement(verdict, after, needed, search.best)


def place_most(
    after: Snapshot,
    required: Sequence[Pod],
    *,
    ahead: Sequence[Pod] = (),
    optional: Sequence[Pod] = (),
    start: Plan | None = None,
    rounds: int | None = None,
) -> Displacement:
    """Places the most of the pods that are `ahead`, and then the most required pods of each priority in turn.

    The search begins by extending `start`, a plan for `after`. Running out of time gives the best so far.
    """
    first, needed = dict.fromkeys(namesakes(after, ahead)), dict.fromkeys(namesakes(after, required))
    pods = with_mates(after, [*first, *needed, *namesakes(after, optional)])
    try:
        problem = Problem(State(after), pods, tag=lambda pod: (pod in first, pod in needed))
    except OutOfTimeError:
        return Displacement("unknown" if needed else "feasible", after, list(needed), Plan(), not pods)
    scores = [
        weighed(problem, first.__contains__),
        *by_priority(problem, weighed(problem, needed.__contains__)),
    ]
    search = Search(problem, scores)
    with suppress(OutOfTimeError):
        search.offer(pack(problem, scores, after=start or Plan()))
        search.improve(len(scores), rounds)
    found = Displacement("feasible", after, list(needed), search.best, search.is_proved(len(scores)))
    return found._replace(verdict="infeasible" if found.optimal else "unknown") if found.stranded else found
