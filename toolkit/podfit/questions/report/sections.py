"""The sections of a report: one for each answer, which repeats nothing that an earlier one has said."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from podfit.asking.effects import undoing
from podfit.cluster.cluster import Cluster, baseline_of
from podfit.edits.changes import Changes, supposition
from podfit.model.words import listed
from podfit.views.answer import GOOD_NEWS, Answer, blocks_of, clusters_of, label_of
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.explain.stranded import Stranded
from podfit.views.frames.overview import cluster_summary
from podfit.views.rewording import unsaid

_ASKS = {
    "check": "Can all pending pods be placed together?",
    "consolidate": "Which nodes can go?",
    "diff": "What changes?",
    "drain_plan": "In which fewest waves can these nodes be serviced?",
    "evictions": "Whom do NoExecute taints evict, and when?",
    "fit": "Where could this pod go now?",
    "headroom": "How many more replicas fit?",
    "make_room": "What least disruption lets the pods start?",
    "nodes_to_add": "Which cheapest new nodes make all fit?",
    "place": "What is the best that can be done?",
    "races": "Can a node be removed under a pod that is on its way?",
    "rollout": "Will this change roll out, or stall?",
    "simulate": "What would kube-scheduler do?",
    "sweep": "What changes over many what-ifs?",
    "taint_study": "Do soft taints keep pods off the nodes that are about to go?",
    "taints_to_break": "Which fewest new taints would strand a pod?",
    "taints_to_keep": "Which taints must stay?",
    "taints_to_lift": "Which fewest taints must go for all to fit?",
    "taints_to_reserve": "Which fewest taints would reserve the room?",
}
FIXING = ("taints_to_lift", "make_room", "nodes_to_add", "rollout")
"""The questions whose proposal helps pods that have no place."""
_ADVISING = (*FIXING, "consolidate", "drain_plan", "taints_to_keep", "taints_to_reserve")
"""The questions whose proposal is meant to be carried out, unlike a loss that `taints_to_break` finds."""
_WOULD = {"feasible": "would be feasible", "safe": "would be safe", "survives": "would survive"}


@dataclass(frozen=True, eq=False)
class Reading:
    """An answer, with what a report needs to know about it."""

    answer: Answer

    @property
    def question(self) -> str:
        return self.answer.question.partition("(")[0]

    @property
    def cluster(self) -> Cluster:
        cluster: Cluster = clusters_of(self.answer)[-1]
        return cluster

    @property
    def undoes_an_edit(self) -> bool:
        return self.question in FIXING and any(undoing(self.cluster, vars(self.answer)["cluster"]))

    @property
    def proposal(self) -> Changes:
        """The change that the answer advises, if any. A rollout's is for the stall that it has found."""
        is_usable = self.question == "rollout" or getattr(self.answer, "verdict", "feasible") == "feasible"
        if self.question not in _ADVISING or not is_usable or self.undoes_an_edit:
            return Changes()
        proposed: Cluster = vars(self.answer)["cluster"]
        return proposed.changes[len(self.cluster.changes) :]

    @property
    def badge(self) -> str:
        """The verdict for readers. Good news that rests on a change is no all-clear for the cluster as it is."""
        word = label_of(self.answer)
        if word in GOOD_NEWS and self.proposal:
            return f"{word} with a change"
        return _WOULD.get(word, word) if self.cluster.changes else word

    @property
    def cause(self) -> str:
        stranded: Stranded | None = vars(self.answer).get("_stranded")
        return stranded.cause if stranded else ""

    def supposed_beside(self, first: "Reading") -> str:
        """Says how this answer's cluster differs from the first's, or returns an empty string."""
        if self.shares_cluster(first):
            return ""
        own, other = (baseline_of(each.cluster) for each in (self, first))
        edits, sources = supposition(self.cluster.changes), own.store.sources
        # One file may have been loaded twice.
        if own is other or (
            sources == other.store.sources and cluster_summary(own) == cluster_summary(other)
        ):
            return edits or "With no edits"
        where = f"For {listed(sources, most=3) if sources != other.store.sources and sources else 'another cluster'}"
        return f"{where}, i{edits[1:]}" if edits else where

    def shares_cluster(self, other: "Reading") -> bool:
        return edits_of(self.cluster) == edits_of(other.cluster)


def edits_of(cluster: Cluster) -> tuple[object, ...]:
    """Returns a key that is the same for one edited cluster, though answers may have played out its evictions."""
    return baseline_of(cluster), *map(id, cluster.changes)


@dataclass(frozen=True)
class Section:
    heading: str
    blocks: Sequence[Block]
    summary: str = ""
    supposed: str = ""
    """What the answer supposes, if that differs from the first answer."""
    badge: str = ""
    pictures: Sequence[Picture] = ()

    def without(self, shown: Sequence[Block]) -> "Section":
        blocks = [block for block in self.blocks if isinstance(block, Table) or block not in shown]
        return replace(self, blocks=blocks, pictures=[each for each in self.pictures if each not in shown])


def sections_of(readings: Sequence[Reading]) -> list[Section]:
    sections: list[Section] = []
    for reading in readings:
        alike = [(r, s) for r, s in zip(readings, sections, strict=False) if r.shares_cluster(reading)]
        section = _section(reading, (r.answer.summary for r, _ in alike[:1]))
        if sections and not reading.shares_cluster(readings[0]):
            changes = reading.cluster.changes
            blocks = [*section.blocks, *([] if alike else what_if_blocks(changes))]
            section = replace(section, supposed=reading.supposed_beside(readings[0]), blocks=blocks)
        if alike and reading.question == "taints_to_lift" and not vars(reading.answer)["commands"]:
            # It would draw the same cluster again.
            section = replace(section, pictures=())
        sections.append(section.without([b for _, s in alike for b in s.blocks if isinstance(b, Text)]))
    return sections


def what_if_blocks(changes: Changes) -> list[Block]:
    """Returns the commands that make the user's own edits, and where those do more or less than the edits."""
    # Below the commands of other edits, "No command does this" must say what it is about.
    notes = dict.fromkeys(
        Text(note, "" if change.commands else change.sentence) for change in changes for note in change.notes
    )
    commands = Commands("The what-if, which has not been carried out", tuple(changes.commands))
    return [*[commands] * bool(commands.lines), *notes]


def _section(reading: Reading, said: Iterable[str]) -> Section:
    blocks = blocks_of(reading.answer)
    return Section(
        heading=_ASKS.get(reading.question, reading.answer.question),
        blocks=[_as_reported(block, reading) for block in blocks if _has_words(block)],
        summary=unsaid(reading.answer.summary, said),
        badge=reading.badge,
        pictures=[block for block in blocks if isinstance(block, Picture)],
    )


def _as_reported(block: Block, reading: Reading) -> Block:
    if isinstance(block, Commands) and reading.undoes_an_edit:
        return replace(block, title="Commands that take back the what-if")
    if isinstance(block, Commands) and reading.question == "taints_to_lift" and not reading.proposal:
        return replace(block, title="The best that lifting does, which is not enough")
    if isinstance(block, Commands) and reading.question == "rollout":
        # The answer's own commands begin with the `apply`, which a report shows as the what-if.
        return Commands("The fix", tuple(reading.proposal.commands))
    return block


def _has_words(block: Block) -> bool:
    if isinstance(block, Table):
        return block.frame.height > 0
    return isinstance(block, Text) or (isinstance(block, Commands) and bool(block.lines))
