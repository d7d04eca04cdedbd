"""What the edit spaces for reserving nodes and for reserving devices share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from podfit.asking.aside import helpful
from podfit.asking.backlog import Backlog
from podfit.cluster.cluster import Cluster
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.solve.core.problem import Plan, with_mates
from podfit.solve.core.replay import namesakes
from podfit.solve.optimize.edit_space import EditSpace, UndecidedSpace
from podfit.solve.optimize.master import Option

LARGEST = 40_000
"""The terms of the largest encoding that is tried."""
MANY_PODS = 500


class Found(NamedTuple):
    """A reservation, on the cluster that it really makes."""

    cluster: Cluster
    plan: Plan
    reserved: list[str]
    deleted: Sequence[Pod] = ()
    """The other workloads' pods that the commands delete."""
    moved: Sequence[Pod] = ()
    """Those, and the pods that restart with them or with the workload."""


class ReservingSpace(EditSpace[Option, Found]):
    """`base` is the cluster with the workload changed and nothing tainted. In `snapshot` its pods may go anywhere."""

    def __init__(
        self,
        costs: Mapping[Option, int],
        reservation: Reservation,
        backlog: Backlog,
        base: Cluster,
        snapshot: Snapshot,
    ) -> None:
        super().__init__(costs)
        self.reservation, self.backlog, self.base, self.snapshot = reservation, backlog, base, snapshot
        self.own, self.fallback = reservation.own(snapshot), None
        self.required, self.optional = self.pods(snapshot)

    def pods(self, snapshot: Snapshot, moved: Sequence[Pod] = ()) -> tuple[list[Pod], list[Pod]]:
        """Returns the pods that must be placed in the snapshot, and those that may help."""
        required = list(dict.fromkeys(namesakes(snapshot, [*self.own, *self.backlog.plan.placed, *moved])))
        may_help = helpful(snapshot, self.backlog.pods, with_mates(snapshot, required))
        return required, with_mates(snapshot, [*required, *may_help])[len(required) :]

    @abstractmethod
    def rounds(self) -> int | None:
        """Returns how many rounds of the search can still find anything, or None for all."""

    @abstractmethod
    def remaining(self, found: Found) -> list[Pod]:
        """Returns the other running pods that stay on what is reserved."""


class Unbuilt(ReservingSpace[int], UndecidedSpace[int, Found]):
    """The space of a search whose time ran out before the workload was edited. It has no round."""

    def __init__(self, reservation: Reservation, backlog: Backlog, cluster: Cluster) -> None:
        super().__init__({}, reservation, backlog, cluster, reservation.before)

    def rounds(self) -> int:
        return 0

    def remaining(self, found: Found) -> list[Pod]:
        return []


def without_nominations(snapshot: Snapshot) -> Snapshot:
    """Returns a relaxation in which no pod is nominated. A nomination only forbids, and a taint can end it."""
    changed = {pod.name: replace(pod, nominated=None) for pod in snapshot.waiting if pod.nominated}
    return replace(snapshot, pods={**snapshot.pods, **changed}) if changed else snapshot
