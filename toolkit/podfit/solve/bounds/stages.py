"""The stages of the search that use column generation: over domains, over cards and over nodes."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from podfit.model.clock import tick
from podfit.solve.bounds.card_patterns import CardGrouping, CardPatterns
from podfit.solve.bounds.domain_patterns import DomainPatterns
from podfit.solve.bounds.domains import DomainGrouping, bundles_by_topology
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.node_patterns import NodePatterns
from podfit.solve.bounds.relaxation import AnyGrouping
from podfit.solve.core.effort import steps_at
from podfit.solve.core.incumbent import Incumbent
from podfit.solve.core.scores import dot
from podfit.solve.heuristics.greedy import Guide, pack

_WORK = 300_000
"""The steps of column generation in round 0."""
_PATTERNS = (30_000, 400_000)
"""How many patterns are listed at first, and later."""
_RUNNERS_UP, _BRANCHES = 500, 50
"""The extra patterns, and the branches, with which round 0 chooses domains. Each later round has more."""
_HEAD_START = 2
"""No other stage knows how gangs or slices fit together, so domains and cards get the work of a later round."""
_LAST_ROUND = 2
"""Domains and cards have no turn after this round."""
_MOST_DOMAIN_CELLS = 25_000
_FEW_PODS_A_NODE, _FEW_CLASSES = 5, 64


class PatternStages:
    """`relax` lowers a tier's bound to that of a grouping's rows. The stages serve only scores that have no cost."""

    def __init__(self, incumbent: Incumbent, relax: Callable[[AnyGrouping, int], None]) -> None:
        self._incumbent, self._problem, self._relax = incumbent, incumbent.problem, relax
        self._node_patterns: dict[tuple[int | None, ...], NodePatterns] = {}

    def _is_open(self, tier: int) -> bool:
        return self._incumbent.scores[tier].cost is None and not self._incumbent.is_settled(tier)

    def _aim(self, tier: int) -> int:
        return self._incumbent.target or self._incumbent.bounds[tier]

    @cached_property
    def _domain_groupings(self) -> list[DomainGrouping]:
        found = (DomainGrouping(self._problem, *each) for each in bundles_by_topology(self._problem).items())
        return [each for each in found if each.is_bundled.any() and len(each.most) <= _MOST_DOMAIN_CELLS]

    def choose_domains(self, tier: int, level: int, realise: Callable[[Guide], None]) -> None:
        """Where gangs need one domain each, bounds and packs from the ways to fill a domain."""
        incumbent = self._incumbent
        for grouping in self._domain_groupings if self._is_open(tier) and level <= _LAST_ROUND else ():
            patterns = DomainPatterns(grouping, incumbent.scores[tier], incumbent.floors(tier))
            patterns.add_rows(
                self._aim(tier), work=steps_at(level + _HEAD_START, _WORK), patterns=_PATTERNS[level > 0]
            )
            # Gangs in whole numbers may lower the bound even where the patterns add no row.
            self._relax(grouping, tier)
            if incumbent.is_settled(tier):
                return
            more, branches = steps_at(level, _RUNNERS_UP), steps_at(level, _BRANCHES)
            if guide := patterns.guide(bound=incumbent.bounds[tier], runners_up=more, branches=branches):
                realise(guide)

    @cached_property
    def _card_grouping(self) -> CardGrouping | None:
        problem = self._problem
        layouts = [each for rule in problem.filters.rules for each in rule.partitions(problem.batch)]
        # Spread decides where each size of slice is needed. It is left out only if it makes too many groups.
        for with_topology in (True, False) if layouts else ():
            if (grouping := CardGrouping(problem, layouts, with_topology=with_topology)).kinds:
                return grouping
        return None

    def divide_cards(self, tier: int, level: int) -> None:
        """Where devices are overlapping slices of cards, bounds and packs from the ways to divide a card."""
        if not (self._is_open(tier) and level <= _LAST_ROUND and (grouping := self._card_grouping)):
            return
        patterns = CardPatterns(grouping, self._incumbent.scores[tier], self._incumbent.floors(tier))
        self._bound_and_dive(patterns, tier, level + _HEAD_START)

    @cached_property
    def _suits_nodes(self) -> bool:
        """Whether many pods are unlike and few fit a node. Patterns then do best, and get the next round's effort."""
        problem, nodes = self._problem, int(self._problem.most.any(axis=0).sum())
        return (
            max(nodes, _FEW_CLASSES) < len(problem.classes)
            and len(problem.class_of) <= _FEW_PODS_A_NODE * nodes
        )

    def fill_nodes(self, grouping: Grouping, tier: int, level: int) -> None:
        """Bounds and packs from the ways to fill a node. Each round goes on where the last one stopped."""
        incumbent = self._incumbent
        if not self._is_open(tier) or grouping.is_coarse or not len(grouping.most):
            return
        if (key := (incumbent.target, *incumbent.values[:tier])) not in self._node_patterns:
            score, start = incumbent.scores[tier], self._problem.assignment(incumbent.best)
            self._node_patterns[key] = NodePatterns(grouping, score, incumbent.floors(tier), start)
        self._bound_and_dive(self._node_patterns[key], tier, level + self._suits_nodes)

    def _bound_and_dive(self, patterns: NodePatterns | CardPatterns, tier: int, level: int) -> None:
        incumbent, problem = self._incumbent, self._problem
        if patterns.add_rows(self._aim(tier), work=steps_at(level, _WORK), patterns=_PATTERNS[level > 1]):
            self._relax(patterns.grouping, tier)
        for guide in patterns.guides(self._aim(tier)) if self._is_open(tier) else ():
            incumbent.offer(pack(problem, incumbent.scores, guide=guide))
            tick()
            # If a dive reaches the aim and its packing does not, some rule is missing from the limits.
            promised = dot(incumbent.scores[tier].worth, np.minimum(guide.pods.sum(axis=1), problem.sizes))
            if incumbent.is_settled(tier) or promised >= self._aim(tier):
                return
