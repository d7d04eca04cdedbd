"""Whether it would help to wait for the terminating pods to go."""

from collections.abc import Sequence

from podfit.edits.displace import after_evicting
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, quoted, verb
from podfit.rules.state import State
from podfit.solve.core.effort import attempt
from podfit.solve.deciding import best_placement


def _terminating(snapshot: Snapshot) -> list[Pod]:
    return [pod for pod in snapshot.pods.values() if pod.state == "terminating" and pod.node]


def without_terminating(snapshot: Snapshot) -> Snapshot | None:
    """Returns the snapshot once its terminating pods have gone, or None if it has none."""
    leaving = snapshot.derive(_terminating)
    return after_evicting(snapshot, leaving) if leaving else None


def waiting_sentence(snapshot: Snapshot, pods: Sequence[Pod], placed: int) -> str:
    """Says that waiting helps, if more than `placed` pods fit once the terminating ones have gone."""
    with attempt():
        later = without_terminating(snapshot) if placed < len(pods) else None
        if later is None:
            return ""
        same = [later.pods[pod.name] for pod in pods if pod.name in later.pods]
        then = len(best_placement(State(later), same, rounds=2, prefer=False).plan.placed)
        leaving = snapshot.derive(_terminating)
        once = (
            f"once {counted(len(leaving), 'terminating pod')} ({quoted((p.name for p in leaving), most=3)})"
        )
        once += " has gone" if len(leaving) == 1 else " have gone"
        if then == len(pods):
            return f"Waiting would be enough: all fit {once}."
        if then > placed:
            return f"Waiting would help: {then:,} {verb(then, 'fits', 'fit')} {once}."
    return ""
