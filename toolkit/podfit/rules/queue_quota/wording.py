"""The arithmetic of a quota that is too small, in words."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from podfit.model.quantity import format_amount
from podfit.model.quotas import Account, Usage
from podfit.rules.queue_quota.bookings import Demand, settle


class Shortfall(NamedTuple):
    account: Account
    needed: int
    available: int


def shortfalls(demands: Sequence[Demand], usage: Usage) -> Iterator[Shortfall]:
    """Yields what each option lacks, for the first of one job's demands that cannot be paid after those before it."""
    for index, demand in enumerate(demands):
        if settle(demands[: index + 1], usage) is None:
            queue, after = demand.job.queue, usage.copy()
            for earlier, split in zip(demands, settle(demands[:index], usage) or (), strict=False):
                for option, times in split:
                    after.charge(queue, option.charges(earlier.amounts), times)
            for option in demand.options:
                # An extended resource, such as a GPU, is the one to tell of.
                for account, amount in sorted(
                    option.charges(demand.amounts).items(), key=lambda x: "/" not in x[0][1]
                ):
                    needed = amount * demand.times + after.used(queue, account) - usage.used(queue, account)
                    if amount and needed > (available := max(0, usage.available(queue, account))):
                        yield Shortfall(account, needed, available)
                        break
            return


def in_words(demands: Sequence[Demand], usage: Usage) -> str:
    clauses = (
        f"the job needs {format_amount(resource, needed)} {resource} of `{flavor}`, with "
        f"{format_amount(resource, available)} available"
        for (flavor, resource), needed, available in shortfalls(demands, usage)
    )
    return "; ".join(clauses) or "the jobs that are placed here need it"
