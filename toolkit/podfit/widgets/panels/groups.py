"""The groups that start together, the jobs that wait for Kueue, and the queues' quotas."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from podfit.cluster.cluster import snapshot_of
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed
from podfit.questions.check import Check
from podfit.views.answer import clusters_of
from podfit.views.blocks import Table
from podfit.widgets.page import hint, prose, table, tag
from podfit.widgets.panels.panel import Panel
from podfit.widgets.wording import words
from podfit.workloads.kueue.queueing import waits_for_kueue

_MOST_ROWS = 200
_NONE = "This cluster has no gangs, training jobs or other groups of pods that start together, and no Kueue queues."


class _Row(NamedTuple):
    name: str
    cells: list[object]
    waits: bool
    is_queued: bool


class Groups(Panel):
    def draw(self) -> Markup:
        if (outcome := self.session.outcome) is None:
            return self.awaited()
        asked = self.session.asked("Reading the groups and queues", partial(_contents, outcome.check))
        if asked.result is None:
            return self.awaited(asked)
        rows, quotas = asked.result
        if not (rows or quotas):
            return hint(_NONE)
        queued = [row.name for row in rows if row.is_queued]
        shown = [
            [row.name, *row.cells, row.waits and self._asking("Would it start?", row.name)]
            for row in rows[:_MOST_ROWS]
        ]
        return tag(
            "div.column",
            rows and table(["group or queued job", "needs", "now", "in this what-if", ""], shown),
            len(rows) > _MOST_ROWS and hint(f"The first {_MOST_ROWS} of {len(rows):,}."),
            queued[1:] and tag("div", self._asking("Would all the queued jobs start together?", queued)),
            quotas,
        )

    def _asking(self, text: str, pods: str | list[str]) -> Markup:
        key = f"{text} {pods}" if isinstance(pods, str) else text
        return self.page.button(
            text, partial(self.session.narrow, pods), key=key, title="Sets “Pods to place”"
        )


def _contents(answer: Check) -> tuple[list[_Row], Markup | None]:
    queues, is_memory = clusters_of(answer)[0].queues, pl.col("resource") == "memory"
    queues = queues.with_columns(
        pl.when(is_memory).then(pl.col(pl.Float64) / 2**30).otherwise(pl.col(pl.Float64)),
        resource=pl.when(is_memory).then(pl.lit("memory, in Gi")).otherwise("resource"),
    )
    rows = sorted(_rows(answer), key=lambda row: (not row.waits, row.name))
    return rows, words("", [Table("Quotas", queues)]) if len(queues) else None


def _rows(answer: Check) -> Iterator[_Row]:
    placed, unplaced = set(answer.placements["pod"]), set(answer.unplaced)
    statuses = dict(answer.queued.select(pl.col.job, pl.format("{}. {}", "status", "reason")).rows())
    for name, needs, pods in _units(snapshot_of(clusters_of(answer)[0])):
        waiting = [pod for pod in pods if pod.state in ("pending", "held")]
        if found := sum(pod.name in placed for pod in pods):
            fate = f"{found:,} of {len(waiting):,} placed"
        elif any(pod.name in unplaced for pod in pods):
            fate = "no place found in time" if answer.verdict == "unknown" else "left without a place"
        else:
            fate = next((pod.held_by for pod in waiting if pod.held_by), "not asked about" * bool(waiting))
        jobs = {pod.profile.ticket.job.title for pod in waiting if pod.profile.ticket}
        fate += "".join(f"; in its queue: {statuses[job]}" for job in sorted(jobs) if job in statuses)
        now = listed(f"{count:,} {state}" for state, count in Counter(pod.state for pod in pods).items())
        yield _Row(name, [prose(needs), now, prose(fate)], bool(waiting), any(map(waits_for_kueue, waiting)))


def _units(snapshot: Snapshot) -> Iterator[tuple[str, str, list[Pod]]]:
    """Yields the name, the needs and the pods of each group, and of each queued job that is no group."""
    for group in snapshot.groups.values():
        spec = group.spec
        needs = counted(spec.min_parts, "part") if spec.min_parts else counted(spec.minimum, "pod")
        needs += f" in one `{spec.topology_key}`" * bool(spec.topology_key)
        yield spec.title, needs, [snapshot.pods[name] for name in group.pods]
    alone = (pod for pod in snapshot.waiting if waits_for_kueue(pod) and not pod.groups)
    for name, pods in by_key(
        alone, lambda pod: pod.profile.ticket.job.title if pod.profile.ticket else ""
    ).items():
        yield name, counted(len(pods), "pod"), pods
