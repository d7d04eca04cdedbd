"""Kueue's own way: it goes down the line, takes each job's first flavor with quota, and may preempt."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.clock import tick
from podfit.model.quotas import Queue, Usage
from podfit.model.tickets import Amounts, Ask, Book, Holding, Option, QueuedJob
from podfit.rules.queue_quota.bookings import Demand, demands_of, settle


class Fate(NamedTuple):
    taken: Sequence[tuple[Ask, Option, int]] = ()
    """The options that the job is admitted to, each with a number of pods if they are admitted one by one."""
    is_short: bool = True
    behind: QueuedJob | None = None
    """The job that holds it back in a StrictFIFO queue."""


def greedy_fates(book: Book, placed: Mapping[QueuedJob, Sequence[Demand]]) -> dict[QueuedJob, Fate]:
    """Returns what Kueue does with each waiting job, by quota alone. A `placed` job has the size that is given."""
    usage, fates, blocked = book.usage.copy(), {}, dict[Queue, QueuedJob]()
    for job in book.line:
        tick()
        demands = placed.get(job) or [each._replace(times=job.copies or 1) for each in demands_of(job)]
        if job.queue in blocked and any(any(each.amounts.values()) for each in demands):
            fates[job] = Fate(behind=blocked[job.queue])
            continue
        tentative = usage.copy()
        taken = [each for demand in demands if not job.refusal for each in _first_fit(demand, tentative)]
        is_short = sum(times for *_, times in taken) < sum(each.times for each in demands)
        if is_short and not job.copies:
            fates[job] = Fate()
        else:
            fates[job], usage = Fate(taken, is_short), tentative
        if job.policy.is_strict and is_short and not job.is_stopped:
            blocked[job.queue] = job
    return fates


def _first_fit(demand: Demand, usage: Usage) -> Iterator[tuple[Ask, Option, int]]:
    job, ask, amounts, left, _ = demand
    avoids = job.policy.avoids_borrowing
    for option in sorted(ask.options, key=lambda each: avoids and _borrows(job, each, amounts, usage)):
        if times := usage.times_within(job.queue, option.charges(amounts), left):
            usage.charge(job.queue, option.charges(amounts), times)
            left -= times
            yield ask, option, times


def _borrows(job: QueuedJob, option: Option, amounts: Amounts, usage: Usage) -> bool:
    charges = option.charges(amounts).items()
    return any(n and usage.used(job.queue, account) + n > job.queue.total(account) for account, n in charges)


def victims(job: QueuedJob) -> list[Holding]:
    """Returns admitted jobs that its queue's policies let it preempt and that free enough, or none.

    Like Kueue's classic preemption, it takes borrowers first, then the lowest priorities and the newest, and then
    spares those that it can.
    """
    demands, usage, chosen = demands_of(job), job.book.usage.copy(), list[Holding]()
    accounts = {account for each in demands for option in each.options for account in option.charges({})}

    def is_enough() -> bool:
        splits = settle(demands, usage)
        pairs = zip(demands, splits or (), strict=False)
        borrows = any(
            _borrows(job, option, each.amounts, usage) for each, split in pairs for option, _ in split
        )
        reclaimed = (each for each in chosen if each.queue is not job.queue)
        return splits is not None and not (
            borrows and not all(_yields_to_borrower(job, h) for h in reclaimed)
        )

    candidates = [
        each for each in job.book.holdings if _may_preempt(job, each) and accounts & {*+Counter(each.charges)}
    ]
    candidates.sort(key=lambda each: each.created, reverse=True)
    for holding in sorted(candidates, key=lambda each: (each.queue is job.queue, each.priority)):
        queue = holding.queue
        if queue is job.queue or any(
            usage.used(queue, a) > queue.total(a) for a in accounts & {*holding.charges}
        ):
            usage.charge(queue, holding.charges, -1)
            chosen.append(holding)
            if is_enough():
                break
    else:
        return []
    for holding in chosen[-2::-1]:
        usage.charge(holding.queue, holding.charges)
        chosen.remove(holding)
        if not is_enough():
            usage.charge(holding.queue, holding.charges, -1)
            chosen.append(holding)
    return chosen


def _may_preempt(job: QueuedJob, holding: Holding) -> bool:
    policies = job.policy.preemption
    policy = policies.within_queue if holding.queue is job.queue else policies.within_cohort
    is_newer = holding.priority == job.priority and holding.created > job.created
    allowed = {
        "Any": True,
        "LowerPriority": holding.priority < job.priority,
        "LowerOrNewerEqualPriority": holding.priority < job.priority or is_newer,
    }
    return holding.queue.root is job.queue.root and holding.job != job.title and allowed.get(policy, False)


def _yields_to_borrower(job: QueuedJob, holding: Holding) -> bool:
    policies = job.policy.preemption
    threshold = holding.priority if policies.borrowing_threshold is None else policies.borrowing_threshold
    return policies.while_borrowing and holding.priority < job.priority and holding.priority <= threshold
