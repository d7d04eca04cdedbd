"""The quota that placed pods need. A pod's node narrows its flavors, and a small search settles the rest."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.clock import tick
from podfit.model.quotas import Usage
from podfit.model.snapshot import Pod
from podfit.model.tickets import Amounts, Ask, Option, QueuedJob, Ticket

Choices = int
"""A set of an ask's options, with one bit for each."""
Placed = Mapping[tuple[Ticket, Choices], int]
"""A job's placed pods, counted by their tickets and by the options that their nodes allow."""


class Demand(NamedTuple):
    """So many times these amounts, each time from any one of the chosen options."""

    job: QueuedJob
    ask: Ask
    amounts: Amounts
    times: int
    choices: Choices

    @property
    def options(self) -> list[Option]:
        return [option for bit, option in enumerate(self.ask.options) if self.choices >> bit & 1]


Split = tuple[tuple[Option, int], ...]
"""The options that serve a demand, and how many times each does."""


def demands_of(job: QueuedJob, placed: Placed | None = None) -> list[Demand]:
    """Returns what the job needs with these pods placed, or else what it needs to start, on any nodes."""
    if job.copies and placed:
        return [Demand(job, t.ask, t.ask.amounts, count, choices) for (t, choices), count in placed.items()]
    demands = []
    for ask in job.asks:
        amounts, allowed = Counter(ask.amounts), (1 << len(ask.options)) - 1
        for (ticket, choices), count in (placed or {}).items():
            if ticket.ask is ask:
                allowed &= choices
                amounts.update({resource: amount * count for resource, amount in ticket.extra.items()})
        demands.append(Demand(job, ask, amounts, 1, allowed))
    return demands


def settle(demands: Sequence[Demand], usage: Usage) -> list[Split] | None:
    """Returns a way to pay for all the demands, or None if there is none. Earlier ones get the better ranks."""
    usage, splits, failed = usage.copy(), list[Split](), set[Hashable]()
    searches: list[Iterator[Split]] = []
    while len(splits) < len(demands):
        tick()
        if len(searches) == len(splits):
            demand, is_known = demands[len(splits)], failed and _position(splits, usage) in failed
            searches.append(iter(()) if is_known else _splits(demand, demand.options, demand.times, usage))
        if (split := next(searches[-1], None)) is not None:
            splits.append(split)
        elif not splits:
            return None
        else:
            failed.add(_position(splits, usage))
            del searches[-1], splits[-1]
    return splits


def _position(splits: Sequence[Split], usage: Usage) -> Hashable:
    return len(splits), frozenset(item for item in usage.amounts.items() if item[1])


def _splits(demand: Demand, options: Sequence[Option], left: int, usage: Usage) -> Iterator[Split]:
    """Yields each way to pay, while `usage` is charged with it."""
    queue, charges = demand.job.queue, [option.charges(demand.amounts) for option in options]
    most = [usage.times_within(queue, each, left) for each in charges]
    for times in range(most[0], max(left - sum(most[1:]), 0) - 1, -1) if options else ():
        tick()
        usage.charge(queue, charges[0], times)
        own: Split = ((options[0], times),) if times else ()
        for rest in _splits(demand, options[1:], left - times, usage) if times < left else [()]:
            yield own + rest
        usage.charge(queue, charges[0], -times)


class Bookings:
    """Follows a state. `choices` says which of a ticket's options allow a node."""

    def __init__(self, choices: Callable[[Ticket, int], Choices]) -> None:
        self.placed: dict[QueuedJob, Counter[tuple[Ticket, Choices]]] = defaultdict(Counter)
        self.nodes = Counter[int]()
        """The number of placed pods with a ticket on each node."""
        self._choices = choices
        self._usage: Usage | None = None
        """The book's usage, with the demands that have only one option left."""
        self._fixed: dict[QueuedJob, list[Demand]] = {}
        self._open: dict[QueuedJob, list[Demand]] = {}
        self._stale: dict[QueuedJob, None] = {}
        self._verdicts: dict[tuple[Ticket, Choices], bool] = {}

    def add(self, pod: Pod, node: int, count: int) -> None:
        if ticket := pod.profile.ticket:
            self.placed[ticket.job][ticket, self._choices(ticket, node)] += count
            self.nodes[node] += count
            self._stale[ticket.job] = None
            self._verdicts.clear()

    def demands(self, job: QueuedJob) -> list[Demand]:
        """Returns what the job's placed pods need, which is nothing if it has none."""
        placed = +self.placed[job]
        return demands_of(job, placed) if placed else []

    def with_pod(self, ticket: Ticket, choices: Choices) -> list[Demand]:
        return demands_of(ticket.job, self.placed[ticket.job] + Counter([(ticket, choices)]))

    def allows(self, ticket: Ticket, choices: Choices) -> bool:
        """Says whether the quotas can also pay for a pod with this ticket, in one of these options."""
        if (ticket, choices) not in self._verdicts:
            job, usage = ticket.job, self.usage_without(ticket.job)
            rivals = [each for other, own in self._open.items() if other is not job for each in own]
            demands = [
                *self.with_pod(ticket, choices),
                *(d for d in rivals if d.job.queue.root is job.queue.root),
            ]
            self._verdicts[ticket, choices] = not job.refusal and settle(demands, usage) is not None
        return self._verdicts[ticket, choices]

    def usage_without(self, asking: QueuedJob) -> Usage:
        """Returns the usage with the other placed jobs, as far as their flavors are settled."""
        usage = self._usage = self._usage or asking.book.usage.copy()
        for job in self._stale:
            _charge(usage, self._fixed.get(job, ()), -1)
            demands = self.demands(job)
            self._fixed[job] = [each for each in demands if each.choices.bit_count() == 1]
            self._open[job] = [each for each in demands if each.choices.bit_count() > 1]
            if not self._open[job]:
                del self._open[job]
            _charge(usage, self._fixed[job], +1)
        self._stale.clear()
        usage = usage.copy()
        _charge(usage, self._fixed.get(asking, ()), -1)
        return usage

    def outcome(self) -> list[tuple[Demand, Split]]:
        """Returns the options that the placed jobs take, in the order of the line."""
        line = next((job.book.line for job in self.placed), [])
        demands = [each for job in line if job in self.placed for each in self.demands(job)]
        splits = settle(demands, line[0].book.usage) if demands else None
        return list(zip(demands, splits, strict=True)) if splits else []


def _charge(usage: Usage, demands: Sequence[Demand], sign: int) -> None:
    for each in demands:
        usage.charge(each.job.queue, each.options[0].charges(each.amounts), sign * each.times)
