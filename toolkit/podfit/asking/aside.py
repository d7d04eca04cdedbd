"""The pods that a question sets aside because they had no place to begin with."""

from collections.abc import Iterable, Sequence

from podfit.asking.backlog import Backlog
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import verb
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of


def namesakes(snapshot: Snapshot, pods: Iterable[Pod]) -> list[Pod]:
    """Those of the pods that wait for a node in this other snapshot too."""
    found = (snapshot.pods.get(pod.name) for pod in pods)
    return [pod for pod in found if pod and pod.state in ("pending", "held")]


def helpful(aside: Sequence[Pod], required: Iterable[Pod]) -> list[Pod]:
    """Those whose turn could let a required pod in: by ending a nomination, or by counting in a topology."""
    if any(pod.profile.affinity or pod.profile.spread or pod.nominated for pod in required):
        return list(aside)
    return list(aside) if any(pod.nominated for pod in aside) else []


def aside_blocks(backlog: Backlog) -> list[Block]:
    pods = backlog.pods
    if not pods:
        return []
    why = "had no place already" if backlog.is_proved else "found no place in the best placement so far"
    text = f"{workloads_in_words(pods)} {why}, and {verb(len(pods), 'is', 'are')} given no room here."
    rows = frame_of(((pod.name, pod.workload) for pod in pods), pod=str, workload=str)
    return [Text(text, "Set aside."), *([Table("Set aside", rows)] if len(pods) > 3 else [])]
