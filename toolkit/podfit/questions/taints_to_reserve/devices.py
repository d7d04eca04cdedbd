"""The fewest devices to set apart for some claims, so that the other pods do without them."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from podfit.devices.allocator import Allocator
from podfit.devices.inventory import inventory
from podfit.devices.needs import Alternative, Want
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.taints_to_reserve.nodes import without_nominations
from podfit.rules import smt
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score, preferences, weighed
from podfit.solve.exact.encoding import Encoding, size_of
from podfit.solve.heuristics.greedy import HEURISTICS, pack
from podfit.solve.search import Search

Devices = frozenset[str]
Judge = Callable[[Devices, Plan], Plan | None]
"""The plan as it is on the cluster with these devices reserved, if it holds there."""

_LARGEST = 40_000


class DeviceSearch:
    """`best`, `plan` and `floor` hold whenever it stops. The devices that the `claims` hold now are always taken.

    `is_barred` says whether another claim's request would be kept off a reserved device.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        claims: Collection[str],
        required: Sequence[Pod],
        optional: Sequence[Pod],
        *,
        is_barred: Callable[[Alternative], bool],
        judge: Judge,
    ) -> None:
        self._snapshot, self._claims, self._is_barred, self._judge = snapshot, claims, is_barred, judge
        self._required, self._optional = required, optional
        known = {device.id for device in inventory(snapshot).devices}
        allocations = (snapshot.claims[key].status.allocation for key in claims if key in snapshot.claims)
        results = (
            held for each in allocations if each for held in each.devices.results if not held.admin_access
        )
        self._held = frozenset(known.intersection(f"{d.driver}/{d.pool}/{d.device}" for d in results))
        self._too_many = len(known) + 1
        self.best: Devices | None = None
        self.plan: Plan | None = None
        self.floor = len(self._held)

    @property
    def is_proved(self) -> bool:
        return self.floor >= self._ceiling

    @property
    def _ceiling(self) -> int:
        return self._too_many if self.best is None else len(self.best)

    def run(self) -> None:
        """Running out of time raises."""
        loose = without_nominations(self._snapshot)
        problem = self._problem(self._smallest_first(self._snapshot))
        self.floor += sum(self._floors(self._problem(loose)))
        needed = {pod.name for pod in self._required}
        scores = [weighed(problem, lambda pod: pod.name in needed)]
        # The workload's own pods choose first, so that the others do not take the devices that serve it best.
        first = [weighed(problem, lambda pod: pod.name in needed and self._is_own(pod)), *scores]
        for heuristic in HEURISTICS[:2]:
            if not self.is_proved:
                self._try(pack(problem, [*first, *self._ranks(problem)], heuristic=heuristic))
        if not self.is_proved:
            search = Search(problem, [*scores, *self._ranks(problem)])
            search.reach(len(needed), 2)
            self._try(search.best)
            if search.values[0] == len(needed) and not self.is_proved:
                search.improve(len(search.scores), 1)
                self._try(search.best)
            if search.bounds[0] < len(needed) and loose is self._snapshot:
                self.floor = self._too_many
        for snapshot in dict.fromkeys((loose, self._snapshot)):
            if not self.is_proved:
                self._prove(self._problem(snapshot), is_loose=snapshot is loose)

    def _ranks(self, problem: Problem) -> list[Score]:
        """The workload's alone. Once the smallest alternative comes first, a better rank takes fewer devices."""
        own = np.array(list(map(self._is_own, problem.batch.pods)), dtype=np.bool_)[:, None]
        ranks = (score for score in preferences(problem) if score.is_rank)
        return [Score(score.worth, score.cost * own) for score in ranks if score.cost is not None]

    def _is_own(self, pod: Pod) -> bool:
        return any(key in self._claims for key in pod.claims)

    def _problem(self, snapshot: Snapshot) -> Problem:
        needed = {pod.name for pod in self._required}
        pods = [snapshot.pods[pod.name] for pod in (*self._required, *self._optional)]
        return Problem(
            State(snapshot),
            pods,
            tag=lambda pod: (pod.name in needed, *(key in self._claims for key in pod.claims)),
        )

    def _smallest_first(self, snapshot: Snapshot) -> Snapshot:
        """The order of alternatives allows and forbids nothing, and packing takes the first that fits."""

        def reordered(claim: api.ResourceClaim) -> api.ResourceClaim:
            requests = tuple(
                replace(r, first_available=tuple(sorted(r.first_available, key=lambda each: each.count)))
                for r in claim.spec.devices.requests
            )
            return replace(claim, spec=api.ResourceClaimSpec(replace(claim.spec.devices, requests=requests)))

        changed = {key: reordered(claim) for key, claim in snapshot.claims.items() if key in self._claims}
        return dataclasses.replace(snapshot, claims={**snapshot.claims, **changed})

    def _floors(self, problem: Problem) -> Iterator[int]:
        """For each request: its smallest alternative as often as the nodes can serve that, then the next."""
        catalog = problem.filters.devices.catalog
        alike: dict[object, dict[Want, int]] = defaultdict(dict)
        for pod in (problem.snapshot.pods[pod.name] for pod in self._required):
            for want in catalog.own_wants(pod):
                if want.claim in self._claims:
                    alike[want.need][want] = problem.class_of[pod]
        for wants in alike.values():
            want = next(iter(wants))
            nodes = np.flatnonzero(problem.most[list(set(wants.values()))].any(axis=0)).tolist()
            supply: dict[Alternative, int] = defaultdict(int)
            free: set[Alternative] = set()
            for node in nodes:
                tick()
                allocator = Allocator(catalog, problem.start.ledger, [want], node, frozenset())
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

    def _try(self, plan: Plan) -> bool:
        picks = (pick for step in plan.steps for pick in step.picks)
        devices = self._held | {
            d.id for claim, choice, d in picks if claim in self._claims and not choice.admin
        }
        if len(devices) >= self._ceiling or not (found := self._judge(devices, plan)):
            return False
        self.best, self.plan = devices, found
        return True

    def _prove(self, problem: Problem, *, is_loose: bool) -> None:
        """Only the problem without nominations gives a floor, since a taint can end a nomination."""
        if size_of(problem, "exact") > _LARGEST:
            return
        encoding, needed = Encoding(problem), {pod.name for pod in self._required}
        for pod_class, pods in enumerate(problem.classes):
            if pods[0].name in needed:
                encoding.script.require(smt.equal(encoding.variables.placed[pod_class], len(pods)))
        total, most = smt.total([len(self._held), *self._taken(encoding)]), self._ceiling - 1
        while most >= self.floor:
            plan = encoding.solve(smt.at_most(total, most)).plan
            if plan is None:
                self.floor = max(self.floor, most + 1) if is_loose else self.floor
                return
            most = encoding.prover.value(total) - 1
            self._try(plan)

    def _taken(self, encoding: Encoding) -> Iterator[smt.Int]:
        """Terms for the devices that are reserved beyond those held. Other claims are kept off all that are."""
        rule = encoding.problem.snapshot.derive(Filters).devices
        nodes, start = encoding.problem.snapshot.nodes, encoding.problem.start
        for lot in encoding.devices.lots.values():
            own, foreign, device = [], [], lot.devices[0]
            for take in lot.takes:
                claim = rule.open_wants(take.unit.pods[0], nodes[take.node], start)[take.claim].claim
                if claim in self._claims and not take.alternative.admin:
                    own.append(take.count)
                elif claim not in self._claims and self._is_barred(take.alternative):
                    foreign.append(smt.positive(take.count))
            count = smt.total(own)
            # Only a device that is a lot to itself can serve two claims.
            if len(lot.devices) == 1:
                is_reserved = device.id in self._held or smt.positive(count)
                encoding.script.require(smt.implies(is_reserved, smt.negate(smt.any_of(foreign))))
                count = 0 if device.id in self._held else smt.choose(is_reserved, 1)
            yield count
