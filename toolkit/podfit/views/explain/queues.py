"""Says of each queued job whether it can never be admitted, waits for quota, or has quota and no room."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import polars as pl

from podfit.model.caveats import Caveat
from podfit.model.quantity import format_amount
from podfit.model.quotas import Account, Usage
from podfit.model.snapshot import Pod
from podfit.model.tickets import Ask, Option, QueuedJob
from podfit.model.words import capitalised, counted, listed, quoted, verb
from podfit.rules.filters import Filters
from podfit.rules.queue_quota.bookings import demands_of, settle
from podfit.rules.queue_quota.line import Fate, greedy_fates, victims
from podfit.rules.queue_quota.rule import QueueQuota
from podfit.rules.queue_quota.wording import Shortfall, in_words, shortfalls
from podfit.rules.state import State
from podfit.views.blocks import Block, Table, Text
from podfit.views.frames.cluster import frame_of

Status = Literal["never", "stopped", "quota", "room", "unknown", "admissible"]
Taken = Sequence[tuple[Ask, Option, int]]

_CLAUSES: Mapping[Status, tuple[str, str]] = {
    "never": ("can never be admitted", "can never be admitted"),
    "stopped": ("is stopped", "are stopped"),
    "quota": ("waits for quota", "wait for quota"),
    "room": ("has quota and no room", "have quota and no room"),
    "unknown": ("has quota, and has found no room yet", "have quota, and have found no room yet"),
    "admissible": ("has quota and room", "have quota and room"),
}
_MOST_EXPLAINED = 8


class JobStatus(NamedTuple):
    job: QueuedJob
    status: Status
    reason: str = ""
    flavors: Sequence[str] = ()
    holders: Sequence[str] = ()
    victims: Sequence[str] = ()

    @property
    def clause(self) -> str:
        if not self.job.queue.name and self.status in ("room", "admissible"):
            return f"has {'no ' * (self.status == 'room')}room, and its quota is not in the input"
        where = f" in {quoted(self.flavors)}" if self.flavors else ""
        return _CLAUSES[self.status][0] + where


class QueueReport(NamedTuple):
    statuses: Sequence[JobStatus] = ()
    caveats: tuple[Caveat, ...] = ()
    """What Kueue's own order and choice of flavors may miss."""

    @property
    def frame(self) -> pl.DataFrame:
        rows = (
            (job.title, job.queue.name or None, status, [*flavors], [*holders], [*preempted], reason)
            for job, status, reason, flavors, holders, preempted in self.statuses
        )
        names = list[str]
        return frame_of(
            rows, job=str, queue=str, status=str, flavors=names, held_by=names, preempts=names, reason=str
        )

    @property
    def sentence(self) -> str:
        if len(self.statuses) <= 3:
            return " ".join(f"`{each.job.title}` {each.clause}." for each in self.statuses)
        counts = Counter(each.status for each in self.statuses)
        parts = (
            f"{counts[key]:,} {verb(counts[key], *words)}" for key, words in _CLAUSES.items() if counts[key]
        )
        return f"Of {counted(len(self.statuses), 'queued job')}, {listed(parts, most=6)}."

    def blocks(self) -> list[Block]:
        told = [each for each in self.statuses if each.reason][:_MOST_EXPLAINED]
        words: list[Block] = [Text(each.reason, f"{each.job.title} {each.clause}.") for each in told]
        table = Table("Queued jobs", self.frame.drop("held_by", "preempts", "reason"))
        return [*words, table] if len(self.statuses) > 3 else words


def lacks_quota(pod: Pod, state: State) -> str:
    """Returns why the pod's queue would admit it in no flavor, whatever the nodes, or an empty string."""
    if (ticket := pod.profile.ticket) is None:
        return ""
    bookings, anywhere = state.snapshot.derive(QueueQuota).bookings(state), (1 << len(ticket.reaches)) - 1
    if bookings.allows(ticket, anywhere):
        return ""
    return ticket.job.refusal or in_words(
        bookings.with_pod(ticket, anywhere), bookings.usage_without(ticket.job)
    )


def queue_report(
    state: State, pods: Sequence[Pod], unplaced: Iterable[Pod], *, is_proved: bool = True
) -> QueueReport:
    """Reports on the queued jobs among `pods`, once `state` has those that are placed."""
    jobs = {pod.profile.ticket.job for pod in pods if pod.profile.ticket}
    if not jobs:
        return QueueReport()
    left = {pod.profile.ticket.job: pod for pod in unplaced if pod.profile.ticket}
    book = next(iter(jobs)).book
    taken, usage = _taken(state), book.usage.copy()
    for job, own in taken.items():
        for ask, option, times in own:
            usage.charge(job.queue, option.charges(ask.amounts), times)
    statuses = [
        _incomplete(job, left[job], state)
        or _unplaced(job, usage, taken, bool(lacks_quota(left[job], state)), is_proved)
        if job in left
        else JobStatus(job, "admissible", _borrowing(job, taken[job], usage), _names(taken[job]))
        for job in book.line
        if job in jobs
    ]
    return QueueReport(statuses, missed_by_kueue(state, pods))


def _taken(state: State) -> Mapping[QueuedJob, Taken]:
    taken = defaultdict[QueuedJob, list[tuple[Ask, Option, int]]](list)
    for demand, split in state.snapshot.derive(QueueQuota).bookings(state).outcome():
        taken[demand.job] += [(demand.ask, *each) for each in split]
    return taken


def missed_by_kueue(state: State, asked: Iterable[Pod]) -> tuple[Caveat, ...]:
    """Returns the ways in which Kueue could fail to start the queued jobs that the state has placed."""
    placed = {job: own for job, own in _taken(state).items() if job.queue.name}
    if not placed:
        return ()
    bookings = state.snapshot.derive(QueueQuota).bookings(state)
    fates = greedy_fates(next(iter(placed)).book, {job: bookings.demands(job) for job in placed})
    caveats = (caveat for job, own in placed.items() for caveat in _missed(job, own, fates))
    return (*caveats, *_rivals(state, {pod.name for pod in asked}, placed))


def _rivals(state: State, asked: Container[str], placed: Mapping[QueuedJob, Taken]) -> Iterator[Caveat]:
    """Warns of admitted jobs that may want the same nodes, since without a topology Kueue reserves no room."""
    snapshot, book, rivals = state.snapshot, next(iter(placed)).book, []
    used, promised = (
        list(+snapshot.derive(QueueQuota).bookings(state).nodes),
        {each.job for each in book.promises},
    )
    for job, names in book.starting.items():
        pod = next((pod for pod in map(snapshot.pods.get, names) if pod and pod.name not in asked), None)
        if pod and job not in promised and snapshot.derive(Filters).eligible(pod, state)[used].any():
            rivals.append(f"`{job}`")
    if rivals:
        text = (
            f"{listed(rivals)} {verb(len(rivals), 'is', 'are')} admitted, with pods that still wait and could take "
            "the same nodes. Name those in `pods=` too."
        )
        yield Caveat("admitted-first", text)


def _names(taken: Taken) -> list[str]:
    return list(dict.fromkeys(flavor for _, option, _ in taken for flavor in option.flavors.values()))


def _borrowing(job: QueuedJob, taken: Taken, usage: Usage) -> str:
    queue = job.queue
    accounts = dict.fromkeys(
        a for ask, option, _ in taken for a, n in option.charges(ask.amounts).items() if n
    )
    over = [_amount(a, excess) for a in accounts if (excess := usage.used(queue, a) - queue.total(a)) > 0]
    return f"`{queue.name}` then borrows {listed(over)}, which its cohort may reclaim." if over else ""


def _amount(account: Account, amount: int) -> str:
    return f"{format_amount(account.resource, amount)} {account.resource} of `{account.flavor}`"


def _incomplete(job: QueuedJob, pod: Pod, state: State) -> JobStatus | None:
    members = state.snapshot.derive(Filters).groups.members
    for spec in () if job.refusal else pod.groups:
        if (count := len(members[spec])) < spec.minimum:
            return JobStatus(
                job, "stopped", f"Only {count:,} of the {spec.minimum:,} pods of its group exist."
            )
    return None


def _unplaced(
    job: QueuedJob, usage: Usage, taken: Mapping[QueuedJob, Taken], is_short: bool, is_proved: bool
) -> JobStatus:
    demands, queue = demands_of(job), job.queue
    if job.refusal:
        return JobStatus(job, "stopped" if job.is_stopped else "never", f"{capitalised(job.refusal)}.")
    rejected = [
        f"The flavor {cause}." for cause in dict.fromkeys(c for ask in job.asks for c in ask.rejected)
    ]
    if settle(demands, Usage()) is None:
        sums = (
            f"It needs {_amount(account, needed)}, and `{queue.name}` can get at most "
            f"{format_amount(account.resource, most)}{', with all that it may borrow' * bool(queue.parent)}."
            for account, needed, most in shortfalls(demands, Usage())
        )
        return JobStatus(job, "never", " ".join([*sums, *rejected]))
    narrowed = (
        demand._replace(choices=1 << bit) for demand in demands for bit in range(len(demand.ask.options))
    )
    lacking = (
        shortfalls(demands, usage) if is_short else (s for one in narrowed for s in shortfalls([one], usage))
    )
    short = list(dict.fromkeys(lacking))
    holders = _holders(job, [each.account for each in short], taken, usage)
    sentences = [_arithmetic(job, each, usage) for each in short]
    if holders:
        sentences.append(f"That quota is held by {listed(f'`{name}` ({n})' for name, n in holders.items())}.")
    if not is_short:
        paying = settle(demands, usage) or ()
        flavors = listed(
            f"`{name}`" for name in dict.fromkeys(o.name for split in paying for o, _ in split if o.name)
        )
        lead = [f"`{queue.name}` has enough quota of {flavors}."] if flavors else []
        return JobStatus(
            job, "room" if is_proved else "unknown", " ".join([*lead, *sentences, *rejected]), (), [*holders]
        )
    preempted = [each.job for each in victims(job)] if settle(demands, job.book.usage) is None else None
    sentences.append(_preempting(job, preempted))
    return JobStatus(job, "quota", " ".join([*sentences, *rejected]), (), [*holders], preempted or ())


def _arithmetic(job: QueuedJob, short: Shortfall, usage: Usage) -> str:
    (account, needed, available), queue = short, job.queue
    share, used = queue.share(account), usage.used(queue, account)
    nominal, reserved, free = (format_amount(account.resource, n) for n in (share.nominal, used, available))
    sums = f"`{queue.name}` has {nominal} and uses {reserved}"
    if (
        queue.parent
        and share.borrowing_limit is not None
        and available + used >= share.nominal + share.borrowing_limit
    ):
        sums += f", and its borrowingLimit is {format_amount(account.resource, share.borrowing_limit)}"
    elif queue.parent and (lent := share.nominal - used - available) > 0:
        sums += f", and its cohort `{queue.parent.name}` has borrowed {format_amount(account.resource, lent)}"
    elif queue.parent:
        more = available - max(0, share.nominal - used)
        offer = format_amount(account.resource, more) if more else "no"
        sums += f", and its cohort `{queue.parent.name}` can lend {offer} more"
    return f"It needs {_amount(account, needed)}, with {free} available: {sums}."


def _holders(
    job: QueuedJob, accounts: Sequence[Account], taken: Mapping[QueuedJob, Taken], usage: Usage
) -> dict[str, str]:
    """Returns the jobs that hold this quota, with their amounts: its own queue's first, and then its cohort's."""
    held = [(each.job, each.queue, each.charges) for each in job.book.holdings]
    held += [
        (
            other.title,
            other.queue,
            {account: amount * times for account, amount in option.charges(ask.amounts).items()},
        )
        for other, own in taken.items()
        for ask, option, times in own
    ]
    found: dict[str, str] = {}
    for account in accounts:
        sums = Counter[tuple[bool, str]]()
        for name, queue, charges in held:
            draws = queue.root is job.queue.root and usage.used(queue, account) > queue.kept(account)
            sums[queue is not job.queue, name] += charges.get(account, 0) * (draws or queue is job.queue)
        for (_, name), amount in sorted((+sums).items(), key=lambda each: (each[0][0], -each[1])):
            found.setdefault(name, format_amount(account.resource, amount))
    return found


def _preempting(job: QueuedJob, preempted: Sequence[str] | None) -> str:
    if preempted is None:
        return "Without the jobs that are placed here, the quota would be enough."
    if preempted:
        return f"Kueue could free enough by preempting {quoted(preempted)}."
    if job.policy.preemption[:2] == ("Never", "Never"):
        return "Its queue never preempts."
    return "Preempting the jobs that its queue's policies allow would not free enough."


def _missed(job: QueuedJob, taken: Taken, fates: Mapping[QueuedJob, Fate]) -> Iterator[Caveat]:
    """Yields how Kueue would treat a job that is placed here, if that could keep it from starting."""
    fate, name = fates[job], f"`{job.title}`"
    if fate.behind:
        yield Caveat(
            "head-of-line", f"{name} is behind `{fate.behind.title}`, which blocks their StrictFIFO queue."
        )
    elif fate.is_short:
        line = job.book.line
        ahead = [
            f"`{x.title}`"
            for x in line[: line.index(job)]
            if fates[x].taken and x.queue.root is job.queue.root
        ]
        cause = (
            f"offers the quota to {listed(ahead)} first"
            if ahead
            else "takes each pod set's first flavor with quota"
        )
        yield Caveat("queue-order", f"Kueue {cause}, and may then have too little for {name}.")
    elif blind := [
        each
        for each in fate.taken
        if _times(taken, each) < _times(fate.taken, each) and not each[1].sees_room
    ]:
        text = (
            f"Kueue would admit {name} to {quoted(_names(blind))}, the first flavor with "
            f"quota, without looking for room there. This answer uses {quoted(_names(taken))}."
        )
        yield Caveat("first-flavor", text)


def _times(taken: Taken, like: tuple[Ask, Option, int]) -> int:
    return sum(times for *choice, times in taken if choice == [*like[:2]])
