"""The edit space for reserving devices: the fewest to set apart, so that the other pods do without them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from podfit.asking.backlog import Backlog
from podfit.cluster.cluster import snapshot_of
from podfit.devices.allocator import Allocator
from podfit.devices.inventory import inventory
from podfit.devices.needs import Alternative, PendingClaim
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import tolerated
from podfit.questions.taints_to_reserve.edit_space import LARGEST, Found, ReservingSpace, without_nominations
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.rules import smt
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried
from podfit.solve.core.scores import Score, preferences, weighed
from podfit.solve.exact.encoding import Encoding, Outcome, size_of
from podfit.solve.heuristics.greedy import HEURISTICS, pack
from podfit.solve.optimize.cuts import Cut
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import Verified
from podfit.solve.optimize.master import Master, Proposal
from podfit.solve.search import Search


class DeviceSpace(ReservingSpace[str]):
    """An option is a device's id. Each choice is read off a plan, as the devices that it gives the workload."""

    def __init__(self, reservation: Reservation, backlog: Backlog) -> None:
        base = reservation.tolerant()
        snapshot = snapshot_of(base)
        costs = {device.id: 1 for device in inventory(snapshot).devices}
        super().__init__(costs, reservation, backlog, base, snapshot)
        self.claims = {key for pod in self.own for key in pod.claims}
        allocations = (snapshot.claims[key].status.allocation for key in self.claims & snapshot.claims.keys())
        results = (d for each in allocations if each for d in each.devices.results if not d.admin_access)
        self.held = frozenset(costs.keys() & (d.id for d in results))
        """The devices that the workload has already, which are in every choice."""
        self.limits = [Cut(dict.fromkeys(self.held, 1), len(self.held))]

    def choice_of(self, plan: Plan) -> frozenset[str]:
        picks = (pick for step in plan.steps for pick in step.picks)
        return self.held | {d.id for claim, request, d in picks if claim in self.claims and not request.admin}

    def verify(self, choice: frozenset[str], rounds: int, hint: Plan) -> Verified[str, Found]:
        """Replays the plan with the devices reserved. Where that fails, another plan might still hold."""
        if len(hint.placed) >= len(self.required):
            cluster = self.reservation.with_devices(self.base, choice)
            plan = carried(hint, snapshot_of(cluster))
            if all(pod in plan.placed for pod in self.pods(snapshot_of(cluster))[0]):
                return Verified("feasible", Found(cluster, plan, sorted(choice)))
        return Verified("unknown")

    def improve(self, search: Optimizer[str, Found], level: int) -> None:
        def propose(plan: Plan) -> None:
            if len(choice := self.choice_of(plan)) < search.cost:
                search.verify(choice, 0, plan)

        problem = self._problem(self.snapshot.with_requests(self.claims, _smallest_first))
        needed = {pod.name for pod in self.required}
        is_exact = self._relaxed.snapshot is self.snapshot
        search.raise_bound(len(self.held) + sum(self._bounds(self._relaxed)))
        scores = [weighed(problem, lambda pod: pod.name in needed), *self._ranks(problem)]
        # The workload's own pods choose first, so that the others do not take the devices that serve it best.
        first = weighed(problem, lambda pod: pod.name in needed and self._is_own(pod))
        for heuristic in HEURISTICS[:2]:
            if not search.is_proved:
                propose(pack(problem, [first, *scores], heuristic=heuristic))
        if not search.is_proved:
            placing = Search(problem, scores)
            placing.reach(len(needed), 2)
            propose(placing.best)
            if placing.values[0] == len(needed) and not search.is_proved:
                placing.improve(len(scores), 1)
                propose(placing.best)
            if placing.bounds[0] < len(needed) and is_exact:
                search.raise_bound(math.inf)
        if (
            not (is_exact or search.is_proved)
            and size_of(real := self._problem(self.snapshot), "exact") <= LARGEST
        ):
            search.follow(_Counts(self, real, gives_bounds=False), level)

    @cached_property
    def master(self) -> Master[str]:
        return _Counts(self, self._relaxed, gives_bounds=True)

    def affords_master(self, level: int) -> bool:
        return size_of(self._relaxed, "exact") <= LARGEST

    def rounds(self) -> int:
        return 1

    def remaining(self, found: Found) -> list[Pod]:
        holders, own = inventory(self.snapshot).holders, set(self.own)
        claims = {key for device in found.reserved for key in holders.get(device, ())}
        pods = self.snapshot.pods.values()
        return [pod for pod in pods if pod.holds_room and pod not in own and claims & set(pod.claims)]

    @cached_property
    def _relaxed(self) -> Problem:
        return self._problem(without_nominations(self.snapshot))

    def _ranks(self, problem: Problem) -> list[Score]:
        """Returns the workload's rank scores. With the smallest alternative first, a better rank takes fewer."""
        own = np.array(list(map(self._is_own, problem.batch.pods)), dtype=np.bool_)[:, None]
        ranks = (score for score in preferences(problem) if score.is_rank)
        return [Score(score.worth, score.cost * own) for score in ranks if score.cost is not None]

    def _is_own(self, pod: Pod) -> bool:
        return any(key in self.claims for key in pod.claims)

    def _problem(self, snapshot: Snapshot) -> Problem:
        needed = {pod.name for pod in self.required}
        pods = [snapshot.pods[pod.name] for pod in (*self.required, *self.optional)]
        return Problem(
            State(snapshot),
            pods,
            tag=lambda pod: (pod.name in needed, *(key in self.claims for key in pod.claims)),
        )

    def _bounds(self, problem: Problem) -> Iterator[int]:
        """Yields the least that each request takes: its smallest alternative while that lasts, then the next."""
        matcher = problem.filters.devices.matcher
        alike: dict[object, dict[PendingClaim, int]] = defaultdict(dict)
        for pod in (problem.snapshot.pods[pod.name] for pod in self.required):
            for want in matcher.own_wants(pod):
                if want.claim in self.claims:
                    alike[want.need][want] = problem.class_of[pod]
        for wants in alike.values():
            want = next(iter(wants))
            nodes = np.flatnonzero(problem.most[list(set(wants.values()))].any(axis=0)).tolist()
            supply: dict[Alternative, int] = defaultdict(int)
            free: set[Alternative] = set()
            for node in nodes:
                tick()
                allocator = Allocator(matcher, problem.start.ledger, [want], node, frozenset())
                for choice in want.need.alternatives:
                    usable = allocator.usable(choice)
                    supply[choice] += len(usable) // (choice.amount or 1)
                    if usable and (choice.admin or any(device.shareable for device in usable)):
                        free.add(choice)
            for request in want.need.requests:
                left = 0 if free.intersection(request) else len(wants)
                for choice in sorted(request, key=lambda each: each.amount or 1):
                    yield min(left, supply[choice]) * (choice.amount or 1)
                    left -= min(left, supply[choice])


def _smallest_first(request: api.DeviceRequest) -> api.DeviceRequest:
    """Puts the smallest alternatives first. Their order forbids nothing, and packing takes the first that fits."""
    return replace(
        request, first_available=tuple(sorted(request.first_available, key=lambda each: each.count))
    )


class _Counts(Master[str]):
    """The exact encoding as the master. It counts equal devices together, so it has a cost and no term for each.

    Only a problem without nominations `gives_bounds`, since a taint can end a nomination.
    """

    def __init__(self, space: DeviceSpace, problem: Problem, *, gives_bounds: bool) -> None:
        self._space, self._encoding, self._gives_bounds = space, Encoding(problem), gives_bounds
        super().__init__(self._encoding.prover, {}, {}, ())
        needed = {pod.name for pod in space.required}
        for pods, placed in zip(problem.classes, self._encoding.variables.placed, strict=True):
            if pods[0].name in needed:
                self.prover.script.require(smt.equal(placed, len(pods)))
        self.cost = smt.total([len(space.held), *self._reserved()])

    def propose(self, budget: int, effort: int) -> Proposal[str]:
        proposal = super().propose(budget, effort)
        return proposal if self._gives_bounds else proposal._replace(bound=0)

    def check(self, condition: smt.Bool, effort: int) -> Outcome:
        """Solves with no limit on effort, because the search has only one round."""
        return self._encoding.solve(condition)

    def chosen(self, hint: Plan) -> frozenset[str]:
        return self._space.choice_of(hint)

    def _reserved(self) -> Iterator[smt.Int]:
        """Yields counts of the devices that are reserved beyond those held, and keeps other claims off them all."""
        space, problem = self._space, self._encoding.problem
        rule, nodes = problem.filters.devices, problem.snapshot.nodes
        for lot in self._encoding.devices.groups.values():
            own, foreign, device = [], [], lot.devices[0]
            for take in lot.takes:
                claim = rule.open_wants(take.unit.pods[0], nodes[take.node], problem.start)[take.claim].claim
                is_barred = not tolerated(take.alternative.tolerations, space.reservation.taint)
                if claim in space.claims and not take.alternative.admin:
                    own.append(take.count)
                elif claim not in space.claims and is_barred:
                    foreign.append(smt.positive(take.count))
            count = smt.total(own)
            # Only a device that is in a lot by itself can serve two claims.
            if len(lot.devices) == 1:
                is_reserved = device.id in space.held or smt.positive(count)
                self.prover.script.require(smt.implies(is_reserved, smt.negate(smt.any_of(foreign))))
                count = 0 if device.id in space.held else smt.choose(is_reserved, 1)
            yield count
