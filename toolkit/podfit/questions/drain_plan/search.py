"""The search for a drain plan: rule out nodes, pack waves and verify them, and then try to prove the best."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress

from podfit.edits.restarts import displaced
from podfit.model.clock import OutOfTimeError, interruptible
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.drain_plan.bounds import Bounds
from podfit.questions.drain_plan.exhaustive import Exhaustive, OutOfStepsError
from podfit.questions.drain_plan.packing import Packer, Style, singles
from podfit.questions.drain_plan.refuting import refuted, unbalanced
from podfit.questions.drain_plan.stages import Drain, Nodes, Stage
from podfit.solve.core.effort import Share, time_share

PROOF_STEPS = 150_000
_STEPS_FOR_TIES = 1 / 20
_FEWEST_EDITS = 20
"""A search for ties that could not edit the cluster so many times is not begun."""
_WORK_FOR_A_STYLE = 15_000
"""The most waves, times nodes and pods, with which a cluster does not count as large."""
_GROWING_STEPS = 1 / 3
_MANY_PODS = 300
_STYLES = (
    Style(is_even=True),
    Style(),
    Style(splits_groups=True, moves_twice=True),
    Style(splits_groups=True, fullest_first=True),
)


class Planner:
    """`best` is a verified plan at every moment. It leaves out the nodes for which no wave has been found."""

    def __init__(self, start: Snapshot, due: Nodes, max_nodes: int | None, steps: int = PROOF_STEPS) -> None:
        self.best = self._first = Stage(start, due)
        self.bounds: Bounds | None = None
        self.never: dict[int, list[Pod]] = {}
        """The nodes that no plan drains, each with the pods that cannot leave it, where the proof names any."""
        self.is_exhausted = False
        """Whether it is proved that no plan drains more nodes, or as many in fewer waves."""
        self.is_timed_out = False
        self._are_ties_open = True
        self._proved, self._max_nodes, self._steps = 0, max_nodes, steps
        self._size = len(start.nodes) + len(start.pods)
        try:
            with interruptible():
                self._solve()
        except OutOfTimeError:
            self.is_timed_out = True

    @property
    def planned(self) -> Nodes:
        return frozenset(node for wave in self.best.waves for node in wave.drain.nodes)

    @property
    def work(self) -> int:
        """A measure of the time that it takes to follow the plan."""
        return self._size * len(self.best.waves)

    @property
    def is_small(self) -> bool:
        """Whether planning again, with other options, is quick."""
        return self.work <= _WORK_FOR_A_STYLE

    @property
    def lower_bound(self) -> int:
        """No plan drains the planned nodes in fewer waves."""
        if self.is_exhausted:
            return len(self.best.waves)
        return max(self.bounds.waves(self.planned) if self.bounds else 0, self._proved)

    @property
    def is_optimal(self) -> bool:
        return self.is_exhausted or (not self.best.due and self.lower_bound == len(self.best.waves))

    def prefer(self, stage: Stage) -> bool:
        """Takes a plan that is no worse, and says whether it did. Second moves count only if they are the fewest."""
        compared = 3 if self._are_ties_open and self.best.cost.moved_twice else 4
        if is_taken := stage.cost[:compared] <= self.best.cost[:compared]:
            self.best = stage
        return is_taken

    def _offer(self, stage: Stage) -> None:
        if stage.cost < self.best.cost:
            self.best = stage

    def _solve(self) -> None:
        bounds = self._narrowed()
        is_large = self._size * bounds.waves(bounds.due) > _WORK_FOR_A_STYLE
        others = list(_STYLES)
        self._follow(others.pop(is_large), bounds, 0)
        # The waves of a large cluster take as long to simulate as to find, so time is left for that.
        with time_share(Share.ATTEMPT) if is_large else nullcontext():
            self._refine(others, bounds, is_large)

    def _refine(self, styles: Sequence[Style], bounds: Bounds, is_large: bool) -> None:
        if self.best.due:
            with suppress(OutOfTimeError), time_share(Share.ATTEMPT):
                for node in refuted(bounds, self.best.due):
                    self._rule_out({node: []})
            bounds = self._narrowed()
        self._improve(styles, bounds, is_large)
        with suppress(OutOfStepsError):
            self._prove(Exhaustive(self._first, bounds, self._offer, self._steps))
        steps = int(self._steps * _STEPS_FOR_TIES)
        if (
            self.is_optimal
            and not self.best.due
            and any(self.best.cost[2:])
            and steps > _FEWEST_EDITS * self._size
        ):
            ties = Exhaustive(self._first, bounds, self._offer, steps)
            with suppress(OutOfStepsError, OutOfTimeError), time_share(Share.ASIDE):
                ties.beat(self.best.cost)
                self._are_ties_open = False

    def _narrowed(self) -> Bounds:
        """Rules out nodes until the bounds refute no more. The pods of each then stay, which may rule out others."""
        while self.bounds is None or self.bounds.due != self._first.due:
            self.bounds = Bounds(self._first.start, self._first.due, self._max_nodes)
            self._rule_out(self.bounds.never_drained() | unbalanced(self.bounds))
        return self.bounds

    def _rule_out(self, nodes: Mapping[int, list[Pod]]) -> None:
        if nodes:
            self.never |= nodes
            self._first = Stage(self._first.start, self._first.due.difference(nodes))
            self.best = Stage(self._first.start, self.best.due.difference(nodes), self.best.waves)

    def _improve(self, styles: Sequence[Style], bounds: Bounds, is_large: bool) -> None:
        """Tries styles until a plan meets the bound. In a large cluster, one wave more is near enough."""
        first, least = self._first, bounds.waves(self._first.due)
        for style in styles:
            # Even waves would hold the other nodes to the pace of those that find no place.
            if self.best.cost[:2] > (0, least + is_large) and not (style.is_even and self.best.due):
                self._follow(style, bounds, 0)
        fewest = (0, least, len(Drain(first.start, first.due).restarts))
        if not is_large and self.best.cost[:3] > fewest:
            self._follow(Style(), bounds, int(self._steps * _GROWING_STEPS) // (self._size + 100))

    def _follow(self, style: Style, bounds: Bounds, tries: int) -> None:
        """Makes a plan from the packer's waves. The oracle is asked `tries` times in all to add nodes to them."""
        stage = self._first
        while stage.due and (self.best.due or len(stage.waves) < len(self.best.waves)):
            packer = Packer(bounds, style, stage)
            later = self._verified(stage, packer.wave(), packer.hint)
            for unit in (*packer.units, *singles(packer.units)) if later is stage or tries > 0 else ():
                wave = (stage.due - later.due).union(unit)
                if later.due.issuperset(unit) and (later is stage or tries > 0) and bounds.admits(wave):
                    tries -= 1
                    drain = Drain(stage.snapshot, wave)
                    if not drain.refused and (found := drain.placed(1)).verdict == "feasible":
                        later = stage.then(drain, found.plan)
            if later is stage:
                return
            self._offer(stage := later)

    def _verified(self, stage: Stage, wave: Nodes, hint: Mapping[str, str]) -> Stage:
        """Returns the stage after the wave, less any nodes whose pods find no place. It may be the same stage."""
        before = stage.snapshot
        while wave:
            drain = Drain(before, wave)
            if not (stuck := drain.refused):
                found = drain.placed(int(len(drain.leaving) <= _MANY_PODS), hint)
                if found.verdict == "feasible":
                    return stage.then(drain, found.plan)
                stuck = displaced(before, (before.pods[pod.name] for pod in found.stranded))
                hint = found.nodes
            names = {pod.node for pod in stuck}
            homes = [node.index for node in drain.members if node.name in names] or sorted(wave)
            # In a small wave, the room that one node keeps may be enough for the others' pods.
            wave -= frozenset(homes if len(drain.leaving) > _MANY_PODS else homes[::2])
        return stage

    def _prove(self, exhaustive: Exhaustive) -> None:
        if self.best.due:
            exhaustive.beat(self.best.cost[:2])
            self.is_exhausted, self._are_ties_open = True, not self.best.due
        while not self.is_optimal:
            waves = self.lower_bound
            exhaustive.beat((0, waves + 1))
            self._proved = min(waves + 1, len(self.best.waves))
