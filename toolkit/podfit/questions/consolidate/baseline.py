"""Karpenter's method: sort the candidates by what their going disrupts, and search for a prefix that can go."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from podfit.model.snapshot import Pod

_DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def disruption_cost(pods: Sequence[Pod]) -> float:
    """About one for each pod, and more for a high priority or deletion cost."""
    total = 0.0
    for pod in pods:
        cost = 1 + pod.profile.priority / 2**25
        with suppress(ValueError, OverflowError):
            cost += int(pod.source.metadata.annotations.get(_DELETION_COST, "0")) / 2**27
        total += min(max(cost, -10), 10)
    return total


def search_prefixes(length: int, empty: int, can_go: Callable[[int], bool]) -> None:
    """The first so many candidates are `empty`. Karpenter deletes those before it searches the rest."""
    least, most = (empty + 1, length) if not empty or can_go(empty) else (1, empty - 1)
    while least <= most:
        middle = (least + most) // 2
        least, most = (middle + 1, most) if can_go(middle) else (least, middle - 1)
