"""The arithmetic of Kueue's quotas: a tree of cohorts, whose leaves are queues that lend to each other."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Account(NamedTuple):
    """Quota is kept apart for each flavor and resource."""

    flavor: str
    resource: str


class Share(NamedTuple):
    nominal: int = 0
    borrowing_limit: int | None = None
    lending_limit: int | None = None


@dataclass(eq=False)
class Queue:
    """A ClusterQueue, or a cohort if it has children."""

    name: str
    shares: Mapping[Account, Share]
    parent: "Queue | None" = None
    children: list["Queue"] = field(default_factory=list)
    _totals: dict[Account, int] = field(default_factory=dict)

    def share(self, account: Account) -> Share:
        return self.shares.get(account, _NO_SHARE)

    def total(self, account: Account) -> int:
        """Returns its nominal quota, with all that its children lend."""
        if account not in self._totals:
            lent = sum(child.total(account) - child.kept(account) for child in self.children)
            self._totals[account] = self.share(account).nominal + lent
        return self._totals[account]

    def kept(self, account: Account) -> int:
        """Returns the part of its total that it never lends."""
        limit = self.share(account).lending_limit
        return 0 if limit is None else max(0, self.total(account) - limit)

    def upwards(self) -> Iterator["Queue"]:
        """Yields the queue, and then the cohorts above it."""
        queue: Queue | None = self
        while queue:
            yield queue
            queue = queue.parent

    @property
    def root(self) -> "Queue":
        return self.parent.root if self.parent else self


_NO_SHARE = Share()


class Usage:
    """What each queue has reserved. A cohort is charged for what its children use beyond what they keep."""

    def __init__(self, amounts: Mapping[tuple[Queue, Account], int] = {}) -> None:
        self.amounts = dict(amounts)

    def copy(self) -> "Usage":
        return Usage(self.amounts)

    def used(self, queue: Queue, account: Account) -> int:
        return self.amounts.get((queue, account), 0)

    def charge(self, queue: Queue, charges: Mapping[Account, int], times: int = 1) -> None:
        """Adds the charges so many times. A negative number takes them back."""
        for account, amount in charges.items():
            change = amount * times
            for each in queue.upwards():
                before, kept = self.used(each, account), each.kept(account)
                self.amounts[each, account] = before + change
                change = max(0, before + change - kept) - max(0, before - kept)

    def unused_kept(self, queue: Queue, account: Account) -> int:
        return max(0, queue.kept(account) - self.used(queue, account))

    def available(self, queue: Queue, account: Account) -> int:
        """Returns how much more the queue may reserve. It is negative where a quota was cut below its usage."""
        own = queue.total(account) - self.used(queue, account)
        if queue.parent is None:
            return own
        reach = self.unused_kept(queue, account) + self.available(queue.parent, account)
        limit = queue.share(account).borrowing_limit
        return reach if limit is None else min(reach, own + limit)

    def times_within(self, queue: Queue, charges: Mapping[Account, int], most: int = 1) -> int:
        """Returns how many times the queue could pay these charges, up to `most`."""
        times = (self.available(queue, account) // amount for account, amount in charges.items() if amount)
        return max(0, min([most, *times]))
