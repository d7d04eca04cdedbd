"""Cards as bins. Their patterns give a bound that knows which slices overlap, and a way to divide each card."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from podfit.model.clock import tick
from podfit.rules.conditions import Card, Partitioned
from podfit.solve.bounds.diving import Diver
from podfit.solve.bounds.fillings import Fillings
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.knapsack import Knapsacks
from podfit.solve.bounds.master import Master
from podfit.solve.bounds.relaxation import guide_of
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, Score
from podfit.solve.heuristics.greedy import Guide


class CardGrouping(Grouping):
    """Groups only nodes whose cards are alike. The equal cards of a group are one kind of bin."""

    def __init__(self, problem: Problem, layouts: Sequence[Partitioned], *, with_topology: bool) -> None:
        layout_of = np.zeros(problem.most.shape[1], dtype=np.int64)
        for number, layout in enumerate(layouts, 1):
            layout_of[layout.nodes] = number
        super().__init__(problem, [layout_of[None]], with_topology=with_topology)
        self._layouts = {
            group: layouts[number - 1]
            for group, number in enumerate([] if self.is_coarse else layout_of[self._firsts].tolist())
            if number
        }
        kinds: dict[tuple[int, Hashable, Hashable], list[Card]] = defaultdict(list)
        for group, layout in self._layouts.items():
            for card in layout.cards:
                kinds[group, frozenset(card.room.items()), frozenset(card.slots)].append(card)
        self.kinds = [(key[0], cards) for key, cards in kinds.items()]
        """Each has a group, and the equal cards of one of its nodes."""
        self._slots = list(dict.fromkeys(slot for _, cards in self.kinds for slot in cards[0].slots))

    def fillings(self) -> Fillings:
        slots, numbers, needs = self._slots, dict[Hashable, int](), []
        for cell, (group, pod_class) in enumerate(
            zip(self.group.tolist(), self.pod_class.tolist(), strict=True)
        ):
            for request, amount in (
                self._layouts[group].needs[pod_class].items() if group in self._layouts else ()
            ):
                needs.append((cell, numbers.setdefault((group, request), len(numbers)), amount))
        limits = list(dict.fromkeys(limit for slot in slots for limit, _ in slot.demand))
        demand = [
            [sum(amount for own, amount in slot.demand if own == limit) for limit in limits] for slot in slots
        ]
        room, most, serves = [], [], []
        for group, (card, *_) in self.kinds:
            tick()
            room.append([card.room.get(limit, 0) for limit in limits])
            serves.append([numbers.get((group, slot.request), -1) for slot in slots])
            most.append([len(card.slots.get(slot, ())) for slot in slots])
        knapsacks = Knapsacks.within(
            np.array(demand), np.array(room), np.array(most) * (np.array(serves) >= 0)
        )
        counts = [len(cards) * len(self.groups.members[group]) for group, cards in self.kinds]
        groups = [group for group, _ in self.kinds]
        return Fillings(
            knapsacks,
            np.array(counts),
            np.array(groups),
            np.array(serves),
            np.array(needs, dtype=np.int64).reshape(-1, 3).T,
        )

    def reserved(self, kind: int, table: Sequence[Sequence[int]]) -> Iterator[Hashable]:
        """Yields each device that these patterns use, with its request. They are dealt to the nodes in turn."""
        group, cards = self.kinds[kind]
        places = ((card, node) for card in cards for node in self.groups.members[group])
        for (card, node), counts in zip(places, table, strict=False):
            used: set[int] = set()
            for slot, count in zip(self._slots, counts, strict=True):
                free = [position for position in card.slots.get(slot, ()) if position not in used][:count]
                used.update(free)
                yield from ((slot.request, self._layouts[group].devices[node][position]) for position in free)


class CardPatterns(Master):
    def __init__(self, grouping: CardGrouping, score: Score, floors: Sequence[Floor]) -> None:
        super().__init__(grouping, grouping.fillings(), score, floors)
        self._cards = grouping

    def guides(self, aim: int) -> Iterator[Guide]:
        """Yields the pods for each group with the devices that they should take, from dives."""
        stock = self.fillings.counts @ self.fillings.knapsacks.most
        for patterns, solution in Diver(self, stock).dive(aim):
            table, kinds = patterns.table(len(stock)), np.unique(patterns.kinds).tolist()
            reserved = (self._cards.reserved(kind, table[patterns.kinds == kind].tolist()) for kind in kinds)
            guide = guide_of(self._cards, solution.columns[self.cells])
            yield guide._replace(reserved=frozenset().union(*reserved))
