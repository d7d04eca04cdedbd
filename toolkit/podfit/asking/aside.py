"""The pods that a question sets aside because they had no place to begin with."""

from collections.abc import Iterable, Sequence

from podfit.asking.backlog import Backlog
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import verb
from podfit.rules.filters import Filters
from podfit.solve.core.replay import namesakes
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of


def helpful(snapshot: Snapshot, aside: Sequence[Pod], required: Iterable[Pod]) -> list[Pod]:
    """Returns the snapshot's own pods for `aside` if placing them could let a required pod in, and else none.

    A pod can help by ending a nomination, or by being counted by a rule.
    """
    concerning = snapshot.derive(Filters).concerning
    can_help = any(pod.nominated for pod in aside) or any(
        pod.nominated or any(rule.watches(pod) for rule in concerning(pod))
        for pod in namesakes(snapshot, required if aside else ())
    )
    return namesakes(snapshot, aside) if can_help else []


def aside_blocks(backlog: Backlog) -> list[Block]:
    pods = backlog.pods
    if not pods:
        return []
    why = "had no place already" if backlog.is_proved else "found no place in the best placement so far"
    text = f"{workloads_in_words(pods)} {why}, and {verb(len(pods), 'is', 'are')} given no room here."
    rows = frame_of(((pod.name, pod.workload) for pod in pods), pod=str, workload=str)
    return [Text(text, "Set aside."), *([Table("Set aside", rows)] if len(pods) > 3 else [])]
