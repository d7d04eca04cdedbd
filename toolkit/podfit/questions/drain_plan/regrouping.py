"""Looks for waves that the simulated kube-scheduler carries out, by moving nodes between those of a plan."""

from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random

from podfit.questions.drain_plan.search import Planner
from podfit.questions.drain_plan.simulating import Simulation, outcomes
from podfit.questions.drain_plan.stages import Drain, Nodes, Stage
from podfit.solve.core.effort import Share, attempt

_MOST_TRIES, _WORK = 30, 100_000
"""The work is the tries, times the waves, times the nodes and pods."""

Waves = tuple[Nodes, ...]


def regroup(planner: Planner) -> bool:
    """Gives the planner a plan that is as good and strands no pod, and returns whether it found one."""
    waves = tuple(wave.drain.nodes for wave in planner.best.waves)
    if not (planner.is_small and planner.bounds and len(waves) > 1):
        return False
    random, seen, start = Random(0), {waves}, planner.best.start
    with attempt(Share.ATTEMPT):
        simulation = Simulation(start)
        passed, blamed = _progress(simulation, waves)
        for _ in range(min(_MOST_TRIES, _WORK // planner.work)):
            neighbours = islice(_neighbours(waves, passed, blamed, random), 10 * _MOST_TRIES)
            fitting = (each for each in neighbours if all(map(planner.bounds.admits, each)))
            if (other := next((each for each in fitting if each not in seen), None)) is None:
                break
            seen.add(other)
            reached, causes = _progress(simulation, other)
            if reached == len(other):
                if (stage := _verified(simulation, other, planner.best)) and planner.prefer(stage):
                    return True
            elif (reached, -len(causes)) >= (passed, -len(blamed)):
                waves, passed, blamed = other, reached, causes
    return False


def _progress(simulation: Simulation, waves: Waves) -> tuple[int, list[int]]:
    """Returns how many waves the scheduler carries out, and the node of each pod that it then strands."""
    for number in range(len(waves)):
        drain, _, outcome = simulation.last_of(waves[: number + 1])
        if stuck := [*drain.refused, *outcome.stranded]:
            homes = {drain.before.pods[pod.name].node for pod in stuck}
            blamed = [node.index for node in drain.members if node.name in homes]
            return number, blamed or sorted(drain.nodes)
    return len(waves), []


def _neighbours(waves: Waves, failing: int, blamed: Sequence[int], random: Random) -> Iterator[Waves]:
    """Yields plans in which a node of the failing wave goes to another wave, alone or in exchange for one."""
    while blamed:
        other = random.choice([number for number in range(len(waves)) if number != failing])
        swapped = {random.choice(blamed if random.random() < 0.7 else sorted(waves[failing]))}
        if len(waves[failing]) == 1 or random.random() < 0.6:
            swapped.add(random.choice(sorted(waves[other])))
        yield tuple(wave ^ swapped if n in (failing, other) else wave for n, wave in enumerate(waves))


def _verified(simulation: Simulation, waves: Waves, best: Stage) -> Stage | None:
    """Returns the plan with the scheduler's placements, if those hold without the pods that are pending today."""
    stage = Stage(best.start, best.due.union(*waves))
    for number, wave in enumerate(waves, 1):
        steps, drain = simulation.last_of(waves[:number]).plan.steps, Drain(stage.snapshot, wave)
        found = drain.placed(0, {pod.name: node.name for pod, node, _ in steps if node})
        if drain.refused or found.verdict != "feasible":
            return None
        stage = stage.then(drain, found.plan)
    return stage


def gentler(planner: Planner) -> tuple[int, int] | None:
    """Looks for a limit on nodes with which the scheduler strands no pod, and returns it with its waves."""
    start, due, waves = planner.best.start, planner.planned, planner.best.waves
    largest = max(len(wave.drain.nodes) for wave in waves)
    limits = dict.fromkeys(-(-len(due) // (len(waves) + more)) for more in (1, 2))
    with attempt():
        for limit in (limit for limit in limits if limit < largest and planner.is_small):
            other = Planner(start, due.union(planner.best.due, planner.never), limit)
            is_whole = not other.is_timed_out and len(other.planned) >= len(due)
            if is_whole and not any(outcome.stranded for outcome in outcomes(other.best.waves)):
                return limit, len(other.best.waves)
    return None
