"""A fix of taints, in words and pictures."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from podfit.model.snapshot import Snapshot
from podfit.model.taints import Taint, is_lifecycle
from podfit.model.words import counted, every, listed, quoted, verb
from podfit.questions.taints_to_lift.chart import taints_chart
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.explain.proof import at_least, proof_ending, undecided

_MOST_PARAGRAPHS = 4


class Outline(NamedTuple):
    verdict: str
    by: str
    steps: int
    """The number of taints to lift, or of tolerations to add."""
    optimal: bool
    cost: float | None
    least: int
    pods: int
    placed: int
    has_first_choice: bool

    def sentence(self) -> str:
        if not self.pods:
            return "There is no pending pod to place, so no taint needs to go."
        is_lifting = self.by == "lifting"
        whole = every(self.pods, "pending pod")
        how = f" with {verb(self.pods, 'its', 'their')} first-choice devices" * self.has_first_choice
        fix = (
            f"Lifting {counted(self.steps, 'taint')}"
            if is_lifting
            else f"Adding {counted(self.steps, 'toleration')}"
        )
        none = "No lifting of taints" if is_lifting else "No toleration"
        if self.verdict == "unknown":
            return undecided(f"a way to place {whole}{how}", bound=self._bound())
        if self.verdict == "infeasible":
            if self.steps:
                return f"{none} places {whole}{how}. {fix} places {self.placed:,}{self._proof('the best')}"
            return f"{none} places {whole}{how}.{self._without_a_fix() * (self.pods > 1)}"
        if not self.steps:
            needless = "No taint needs to go" if is_lifting else "No toleration is needed"
            return f"{needless}: {whole} {verb(self.pods, 'fits', 'fit')}{how}."
        if self.cost is not None:
            return f"{fix}, at a cost of {self.cost:g}, places {whole}{how}{self._proof('the cheapest')}"
        return f"{fix} places {whole}{how}{self._proof('the fewest')}"

    def _without_a_fix(self) -> str:
        fitting = f"{self.placed:,} {verb(self.placed, 'fits', 'fit')}"
        if self.optimal and not self.placed:
            return " Not even one can be placed that way."
        if self.optimal:
            return f" {fitting} as things are, and no more can be let in that way."
        if not self.placed:
            return " The search ended before it placed any of them, so some may still fit."
        return f" At least {fitting} as things are, and no way to let in more was found."

    def _proof(self, best: str) -> str:
        if self.verdict == "infeasible" and not self.optimal:
            return ", which is the best that was found."
        return proof_ending(best, is_proved=self.optimal, bound=self._bound())

    def _bound(self) -> str:
        return at_least(counted(self.least, "taint")) * bool(self.least)


def fix_blocks(
    taints: pl.DataFrame, tolerations: pl.DataFrame, admitted: pl.DataFrame, commands: Sequence[str]
) -> list[Block]:
    if taints.is_empty():
        return []
    blocks: list[Block] = [Table("Tolerations to add", tolerations)] if len(tolerations) else []
    blocks.append(Table("The taints that they match" if len(tolerations) else "Taints to lift", taints))
    blocks += [Commands("The fix", tuple(commands))] if commands else []
    if len(admitted) > _MOST_PARAGRAPHS:
        return [*blocks, Table("What else each lifted taint lets in", admitted)]
    for target, taint, count, others, daemons in admitted.iter_rows():
        names = [*(f"`{name}`" for name in others), *[""] * (count - len(others))]
        body = f"also lets in {listed(names)}." if names else "lets in none of today's other workloads."
        if daemons:
            created = quoted(daemons)
            body += f" DaemonSets will start {created}."
        blocks.append(Text(body, f"Lifting {taint} ({target})"))
    return blocks


def notes(
    on_commands: Sequence[str], lifted: Sequence[Taint], protected: Sequence[Taint]
) -> tuple[Block, ...]:
    found = list(dict.fromkeys(on_commands))
    if owned := dict.fromkeys(f"`{taint.key}`" for taint in lifted if is_lifecycle(taint)):
        found.append(f"A controller owns {listed(owned)}, and may put {verb(len(owned), 'it', 'them')} back.")
    if protected:
        keys = listed(dict.fromkeys(f"`{taint.key}`" for taint in protected))
        were = verb(len(protected), "was", "were")
        found.append(
            f"{counted(len(protected), 'protected taint')} ({keys}) {were} left alone. `protect=()` tries all."
        )
    return tuple(map(Text, found))


def taints_picture(
    snapshot: Snapshot, changed: Collection[Taint], placements: pl.DataFrame | None, fate: str
) -> list[Block]:
    """Returns the picture of the taints. `fate` says what happens to the `changed` ones, such as "lifted"."""
    draw = partial(taints_chart, snapshot, set(changed), placements, fate)
    return [Picture("Taints by node", draw)] if changed else []
