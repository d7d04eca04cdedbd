"""The edit space of `nodes_to_add`: how many nodes of each offer to buy.

A new node can spoil a placement, by being an empty domain of a spread or by bringing a DaemonSet's pod.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import numpy as np

from podfit.model.clock import OutOfTimeError
from podfit.model.quantity import common_unit
from podfit.questions.nodes_to_add.baseline import Homes, follow_karpenter
from podfit.questions.nodes_to_add.patterns import Certificate, Market, PatternProgram, Purchase
from podfit.questions.nodes_to_add.relaxation import Relaxation
from podfit.questions.nodes_to_add.scenarios import Shop
from podfit.rules.census import Ints
from podfit.solve.core.effort import Share, steps_at, time_share
from podfit.solve.core.scores import Score
from podfit.solve.displacement.oracle import Displacement, place_again
from podfit.solve.heuristics.greedy import Guide, pack
from podfit.solve.optimize.counts import Copy, CountingMaster, choice_of, counts_in, for_each_copy
from podfit.solve.optimize.cuts import Cut, clause
from podfit.solve.optimize.driver import Optimizer
from podfit.solve.optimize.edit_space import EditSpace, Verified
from podfit.workloads.templates import target_node

Outcome = list[Displacement]
"""A placement for each scenario, up to the first that fails."""
Search = Optimizer[Copy, Outcome]

_WIDTH, _BRANCHES, _COLUMNS, _TRIES = 9_000, 30, 600, 4
"""In the first round: the width of pricing, HiGHS's branches, the master's columns, and the nodes to try without."""
_LAST_LEVEL = 3
"""None of those grows after this round."""
_FEW_NODES = 40
"""A no-good is widened by trying clusters with up to so many new nodes."""
_CLOSE_ENOUGH = Fraction(1, 100)
"""Where there are too many patterns for a proof, the search ends this close to the bound."""


class BuyingSpace(EditSpace[Copy, Outcome]):
    """An option is one node of one offer. `rooms` has what the limits leave, by NodePool and resource."""

    def __init__(
        self, shop: Shop, relaxations: Sequence[Relaxation], rooms: Mapping[tuple[str, str], int]
    ) -> None:
        self.shop, self.relaxations, offers = shop, relaxations, shop.offers
        self.scenarios = [each.scenario for each in relaxations]
        prices = [offer.price for offer in offers]
        self.unit = common_unit(prices)
        """Each price is a whole number of these."""
        limits = [
            ([offer.use(resource) if offer.pool and offer.pool.key == pool else 0 for offer in offers], room)
            for (pool, resource), room in rooms.items()
        ]
        most = self._most_useful()
        for use, room in limits:
            most = [
                min(count, room // each) if each else count for count, each in zip(most, use, strict=True)
            ]
        self.market = Market(
            [int(price / self.unit) for price in prices], most, [each for each in limits if any(each[0])]
        )
        cuts = [Cut(for_each_copy([-n for n in use], most), -room) for use, room in self.market.limits]
        super().__init__(for_each_copy(self.market.prices, most), cuts)
        self.fallback = None
        self.baseline: int | None = None
        """The cost of what Karpenter would launch, if all then fits."""
        self._program = PatternProgram(self.market, self.relaxations)
        self._certificate: Certificate | None = None
        self._done, self._budget, self._master_budget = -1, 0, -1

    def _most_useful(self) -> list[int]:
        """Returns the most nodes of each offer that could help.

        A node that takes no pod in any scenario can go, unless its DaemonSet pods serve others.
        """
        most = np.zeros(len(self.shop.offers), dtype=np.int64)
        for each in self.relaxations:
            pods = (each.knapsacks.most > 0) @ each.sizes + each.watches_daemons
            most[each.offers] = np.maximum(most[each.offers], pods * ~np.isin(each.nodes, list(each.misfits)))
        return list(most.tolist())

    def search(self) -> Search:
        """Returns the search once it is over or the time has run out."""
        search = Optimizer(self)
        with suppress(OutOfTimeError):
            if any(each.hopeless() for each in self.relaxations):
                search.raise_bound(math.inf)
                return search
            self._follow_karpenter(search)
            self._budget = search.cost - 1
            search.solve(1)
            is_close = search.best is not None and search.cost - search.bound <= search.bound * _CLOSE_ENOUGH
            if not search.is_proved and (not is_close or self.affords_master(1)):
                search.solve(_LAST_LEVEL + 1)
            if not search.is_proved and (search.best is None or self._master_budget >= 0):
                search.solve()
        with suppress(OutOfTimeError):
            self._prefer_smaller(search)
        return search

    def verify(
        self, choice: frozenset[Copy], rounds: int, hint: Sequence[Homes] | None
    ) -> Verified[Copy, Outcome]:
        counts, outcome = counts_in(choice), Outcome()
        for number, scenario in enumerate(self.scenarios):
            after, daemons = self.shop.grown(scenario, counts)
            homes = {pod.name: target_node(pod.source.spec) or "" for pod in daemons} | (
                hint[number] if hint else {}
            )
            outcome.append(place_again(after, [*daemons, *scenario.pods], hint=homes, rounds=rounds))
            if outcome[-1].verdict != "feasible":
                break
        return Verified(outcome[-1].verdict, outcome)

    def tie_break(self, result: Outcome) -> int:
        """Prefers smaller nodes, whose offers come first."""
        offer_of = self.shop.offer_of
        return sum(offer_of.get(node.name, 0) for node in result[0].after.nodes)

    def improve(self, search: Search, level: int) -> None:
        if level > self._done and level <= _LAST_LEVEL:
            self._done = level
            self._bound(search, level)
            if not search.is_proved:
                self._buy_by_patterns(search, level)
        if search.best is None and not search.is_proved:
            self._buy_plenty(search, level)
        self._drop_nodes(search, level)
        self._budget = search.cost - 1

    def _follow_karpenter(self, search: Search) -> None:
        if found := follow_karpenter(self.shop, self.market, self.relaxations):
            choice = choice_of(found[0])
            if choice <= self.costs.keys() and search.verify(choice, 2, found[1]).verdict == "feasible":
                self.baseline = search.cost_of(choice)

    def _bound(self, search: Search, level: int) -> None:
        """Generates patterns, and keeps the best certificate. It leaves time to buy by them."""
        program = self._program
        with suppress(OutOfTimeError), time_share(Share.ATTEMPT):
            for certificate in program.generate(steps_at(level, _WIDTH), roughly=not level):
                if not self._certificate or program.bound(certificate) >= program.bound(self._certificate):
                    self._certificate = certificate
                    search.raise_bound(program.bound(certificate))
                if search.is_proved:
                    return

    def _buy_by_patterns(self, search: Search, level: int) -> None:
        """Solves the program in whole numbers. Where today's nodes then take fewer pods, it does so again."""
        program, branches = self._program, steps_at(level, _BRANCHES)
        if level and self._certificate:
            near, _ = program.within(self._certificate, search.cost - 1, steps_at(level, 10))
            program.add(
                [each.at(np.s_[:: 1 + len(each.kinds) // steps_at(level, _COLUMNS)]) for each in near]
            )
        if not (purchase := program.cheapest(branches, rounded=not level)):
            return
        packed = [self._on_old_nodes(*each) for each in zip(self.relaxations, purchase.cells, strict=True)]
        if not self._try(search, purchase, [homes for homes, _ in packed], level):
            cells = [cells for _, cells in packed]
            if purchase := program.cheapest(branches, rounded=True, cells=cells):
                self._try(search, purchase, [homes for homes, _ in packed], level)

    def _on_old_nodes(self, relaxation: Relaxation, cells: Ints) -> tuple[Homes, Ints]:
        """Packs today's nodes as the cells advise. Returns the placement, and the cells that it fills."""
        problem, grouping = relaxation.old, relaxation.grouping
        advice = np.zeros((len(problem.classes), len(grouping.groups.members)), dtype=np.int64)
        advice[grouping.pod_class, grouping.group] = cells
        homes, filled = Homes(), np.zeros_like(advice)
        for pod, step in pack(
            problem, [Score(np.ones_like(problem.sizes))], guide=Guide(grouping.groups, advice)
        ).placed.items():
            assert step.node
            cell = problem.class_of[pod], grouping.groups.domain_of[step.node.index]
            if filled[cell] < advice[cell] or not relaxation.filters.counts_elsewhere(
                relaxation.classes[cell[0]][0]
            ):
                homes[pod.name] = step.node.name
                filled[cell] += 1
        return homes, filled[grouping.pod_class, grouping.group]

    def _try(self, search: Search, purchase: Purchase, old_homes: Sequence[Homes], level: int) -> bool:
        """Returns whether the purchase is feasible, or no cheaper than the incumbent."""
        choice, hints = choice_of(purchase.counts), [dict(homes) for homes in old_homes]
        for relaxation, fillings, homes in zip(self.relaxations, purchase.fillings, hints, strict=True):
            waiting = [[pod.name for pod in pods if pod.name not in homes] for pods in relaxation.classes]
            used = Counter[int]()
            for number, counts in zip(fillings.kinds, fillings.table(len(waiting)).tolist(), strict=True):
                used[offer := relaxation.offers[number]] += 1
                for names, count in zip(waiting, counts, strict=True):
                    homes |= dict.fromkeys(names[:count], self.shop.names(offer, used[offer])[-1])
                    del names[:count]
        return (
            search.cost_of(choice) >= search.cost
            or search.verify(choice, level + 1, hints).verdict == "feasible"
        )

    def _buy_plenty(self, search: Search, level: int) -> Outcome:
        """Adds nodes in every zone for the pods that are left, twice as many each time. Returns the last outcome."""
        counts, batch = Counter[int](), 1
        while True:
            verdict, outcome, _ = search.verify(choice_of(counts), level + 1)
            assert outcome
            relaxation, left = self.relaxations[len(outcome) - 1], {pod.name for pod in outcome[-1].stranded}
            before = counts.total()
            for offer in sorted(set(self._roomiest(relaxation, left))):
                rooms = (
                    (room - sum(use[o] * n for o, n in counts.items())) // use[offer]
                    for use, room in self.market.limits
                    if use[offer]
                )
                counts[offer] += min(batch, self.market.most[offer] - counts[offer], *rooms)
            if verdict == "feasible" or counts.total() == before:
                return outcome
            batch *= 2

    def most_generous_failure(self) -> Outcome:
        """Where no choice is feasible, returns what is left over with as many nodes as could help."""
        return self._buy_plenty(Optimizer(self), 1)

    def _roomiest(self, relaxation: Relaxation, left: set[str]) -> Iterator[int]:
        """Yields the offer that takes most for its price, for each zone and each class with a pod that is left."""
        for pods, most in zip(relaxation.classes, relaxation.knapsacks.most.T.tolist(), strict=True):
            able = [(o, n) for o, n in zip(relaxation.offers, most, strict=True) if n and self.market.most[o]]
            if any(pod.name in left for pod in pods):
                able.sort(key=lambda each: -Fraction(self.market.prices[each[0]], each[1]))
                yield from {self.shop.offers[offer].zone: offer for offer, _ in able}.values()

    def _drop_nodes(self, search: Search, level: int) -> None:
        """Tries the incumbent without its idle nodes, and then with one node fewer of its dearest offers."""
        if search.best is None or search.result is None or search.is_proved:
            return
        busy = {
            node
            for each in search.result
            for pod, node in each.nodes.items()
            if not each.after.pods[pod].is_daemon
        }
        counts = counts_in(search.best)
        used = Counter({o: len(busy.intersection(self.shop.names(o, n))) for o, n in counts.items()})
        self._works(search, +used, level)
        for offer in sorted(counts, reverse=True)[: steps_at(level, _TRIES)]:
            while (counts := counts_in(search.best))[offer] and self._works(
                search, counts - Counter([offer]), level
            ):
                pass

    def _prefer_smaller(self, search: Search) -> None:
        """Swaps nodes for smaller ones of the same price and zone."""
        offers, most = self.shop.offers, self.market.most
        for large in counts_in(search.best or ()):
            place = offers[large].price, offers[large].zone
            alike = [n for n in range(large) if (offers[n].price, offers[n].zone) == place]
            for small in alike[:_FEW_NODES]:
                while (counts := counts_in(search.best or ()))[large] and counts[small] < most[small]:
                    if not self._works(search, counts - Counter([large]) + Counter([small]), 0):
                        break

    def _works(self, search: Search, counts: Counter[int], level: int) -> bool:
        """Returns whether these nodes become the incumbent. The search starts from the incumbent's placement."""
        choice, before = choice_of(counts), search.best
        known = self._certificate
        is_refuted = known and known.gains and sum(known.gains[o] for o, _ in choice) < known.least
        if choice != before and not is_refuted and search.cost_of(choice) >= search.bound:
            search.verify(choice, level + 1, [each.nodes for each in search.result or ()])
        return search.best != before

    def affords_master(self, level: int) -> bool:
        """Whether the master is small enough for this level, in which case this builds it.

        The master has every pattern that a cheaper purchase could use, so it is built anew for each incumbent.
        """
        if self._master_budget == self._budget:
            return True
        most, program = steps_at(min(level, _LAST_LEVEL), _COLUMNS), self._program
        if sum(len(each.ceilings) for each in self.relaxations) > most:
            return False
        nothing = [np.zeros_like(each.knapsacks.most) for each in self.relaxations]
        trivial = Certificate([0] * len(self.shop.offers), 0, nothing, [each.sum(axis=1) for each in nothing])
        patterns, is_complete = program.within(self._certificate or trivial, self._budget, most)
        if not is_complete or sum(len(each.kinds) for each in patterns) > most:
            return False
        exact = program.exact(patterns, self._certificate)
        if not any(each.watches_daemons for each in self.relaxations):
            pods = sum(len(each.pods) for each in self.scenarios)
            exact.put(exact.rows([pods]), np.arange(len(self.shop.offers)), 1)
        self.master, self._master_budget = CountingMaster(exact, self.market.prices), self._budget
        return True

    def no_good(self, choice: frozenset[Copy]) -> Cut:
        """Rules out the choice, with all that have only more or fewer of the nodes that can do no harm."""
        counts, most = counts_in(choice), self.market.most
        first_is_safe, more_are_safe = self._harmless
        safe = [
            o for o, n in enumerate(most) if counts[o] < n and (more_are_safe if counts[o] else first_is_safe)
        ]
        for batch in [safe, *([each] for each in safe)] if 1 < len(safe) <= _TRIES**2 else [safe]:
            more = counts | Counter({offer: most[offer] for offer in batch})
            if (
                counts.total() < more.total() <= _FEW_NODES
                and self.verify(choice_of(more), 2, None).verdict == "infeasible"
            ):
                counts = more
        kept = [] if first_is_safe else [(o, 0 if more_are_safe else n - 1) for o, n in counts.items()]
        return clause([(o, counts[o]) for o, n in enumerate(most) if counts[o] < n], kept)

    @cached_property
    def _harmless(self) -> tuple[bool, bool]:
        """Whether the first node of an offer can never spoil a placement, and whether a further one can never."""
        first = further = True
        for each in self.relaxations:
            filters = each.filters
            for pod, *_ in each.classes:
                if each.watches_daemons or pod.nominated or filters.may_abort(pod):
                    return False, False
                for rule in (rule for rule in filters.concerning(pod) if not rule.ignores_empty_nodes):
                    topologies = rule.topologies(pod)
                    first = False
                    further = further and bool(topologies) and not any(t.is_per_node for t in topologies)
        return first, further
