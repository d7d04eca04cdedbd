"""Kueue's queues as a frame."""

from collections import Counter

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.views.frames.cluster import frame_of
from podfit.workloads.kueue.queueing import Queueing
from podfit.workloads.kueue.usage import survey_of


def queues_frame(snapshot: Snapshot) -> pl.DataFrame:
    """Returns a row for each ClusterQueue, flavor and resource. `cpu` is in cores, and `memory` in bytes."""
    book, rows = Queueing(snapshot.derive(survey_of)).book, []
    waiting = Counter(job.queue for job in book.line for _ in range(job.copies or 1))
    for name, queue in book.queues.items():
        for account, share in queue.shares.items():
            used, unit = book.usage.used(queue, account), 1000 if account.resource == "cpu" else 1
            amounts = (
                share.nominal,
                used,
                (used - share.nominal) * bool(queue.parent),
                book.usage.available(queue, account),
            )
            cohort = queue.parent and queue.parent.name
            rows.append((name, cohort, *account, *(max(0, each) / unit for each in amounts), waiting[queue]))
    names = dict.fromkeys(("queue", "cohort", "flavor", "resource"), str)
    return frame_of(rows, **names, nominal=float, used=float, borrowed=float, available=float, waiting=int)
