"""The ways out of an infeasible `check`, side by side: lift taints, move pods or add nodes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, get_args

import polars as pl

from podfit.asking.arguments import call_text
from podfit.asking.effects import harms_in, taint_in_words
from podfit.asking.groups import with_whole_groups
from podfit.asking.taint_patterns import Protect, patterns_in, protected
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.restarts import which_restarts
from podfit.model.clock import OutOfTimeError, seconds_left, time_limit
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.model.words import counted, listed, verb
from podfit.questions.keeping import options_that_keep
from podfit.questions.make_room.goal import pods_of
from podfit.questions.make_room.question import Room, make_room, search_for_room
from podfit.questions.make_room.totals import moves_cannot_help
from podfit.questions.make_room.wording import losses
from podfit.questions.nodes_to_add.question import NewNodes, nodes_to_add
from podfit.questions.nodes_to_add.refusals import WITHIN_LIMITS
from podfit.questions.taints_to_lift.question import Lift, taints_in_fix, taints_to_lift
from podfit.solve.backends.prover import Verdict
from podfit.solve.explain.conflict import blocking_taints
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.workloads.lookup import PodChoice, members_of, select_pods

Remedy = Literal["lift taints", "move pods", "add nodes"]
Fix = Lift | Room | NewNodes

_QUESTIONS: dict[Remedy, Callable[..., Fix]] = {
    "lift taints": taints_to_lift,
    "move pods": make_room,
    "add nodes": nodes_to_add,
}
_SHARE, _MOST_SECONDS = 0.1, 3
"""Each way gets this share of the question's `timeout`, up to so many seconds."""
_MOST_NAMES = 6


class Way(NamedTuple):
    remedy: Remedy
    verdict: Verdict
    is_proved: bool
    """Whether nothing cheaper works, or the remedy cannot work."""
    cost: str
    """What the remedy takes, or why there is nothing to take, in words."""
    call: str
    answer: Callable[[], Fix]
    """Returns the whole answer, with the fixed `cluster` and the `commands`. It may search again."""

    @property
    def question(self) -> str:
        return _QUESTIONS[self.remedy].__name__


@dataclass(frozen=True, eq=False)
class WaysOut:
    """The ways out for pods that are proved not to fit together. Each keeps the edits, and is sought only once."""

    cluster: Cluster
    pods: PodChoice | None
    timeout: float
    protect: Protect = None
    had_places: Sequence[str] = ()
    """The waiting pods that had a place before the edits, if it is proved that the edits strand some of them."""
    _known: dict[Remedy, Way] = field(default_factory=dict, init=False)

    def way(self, remedy: Remedy) -> Way:
        if remedy not in self._known:
            self._known[remedy] = self._sought(remedy)
        return self._known[remedy]

    @property
    def ways(self) -> list[Way]:
        return [self.way(remedy) for remedy in get_args(Remedy)]

    def learn(self, fix: Lift | Room) -> None:
        """Takes a remedy's whole answer for these pods, so that its row says the same as that answer."""
        remedy: Remedy = "lift taints" if isinstance(fix, Lift) else "move pods"
        if isinstance(fix, Lift):
            cost = _taints_in_words(taints_in_fix(fix))
        else:
            snapshot = snapshot_of(self.cluster)
            cost = _moves_in_words(
                snapshot, [snapshot.pods[name] for name in fix.moves["pod"]], fix.cost or 0
            )
        self._known[remedy] = _way(remedy, self._options(remedy), fix.verdict, fix.optimal, cost, lambda: fix)

    @cached_property
    def useful(self) -> "WaysOut":
        """These ways out or, where pods that never had a place rule them all out, those for the other pods."""
        if self.are_closed and 0 < len(self.had_places) < len(self._waiting):
            return replace(self, pods=[name.replace("/", "/pod/", 1) for name in self.had_places])
        return self

    @property
    def sentence(self) -> str:
        """Says for which pods the useful ways are or, if there is none, what is left to do."""
        useful, count = self.useful, len(self.cluster.changes)
        edits = verb(count, "the edit", "the edits")
        closed = (
            f"{'other ' * bool(count)}taints, moving pods and adding nodes of the types that the cluster has"
        )
        if useful.are_closed and WITHIN_LIMITS in useful.way("add nodes").cost:
            return f"Lifting {closed} are each not enough {WITHIN_LIMITS}. Raising those may help."
        if useful.are_closed and self.had_places:
            return (
                f"No fix keeps {edits}: lifting {closed} are each not enough. "
                f"What is left is to take {edits} back, to change what the pods ask for, or to add other types."
            )
        if useful.are_closed:
            return f"Lifting {closed} are each not enough."
        whom = "all the pods that were asked about"
        if useful is not self:
            whom = f"the pods that had a place before {edits}, since none is enough for all"
        return f"Each remedy is tried alone, for {whom}." + f" Each keeps {edits}." * bool(count)

    @property
    def blocks(self) -> Sequence[Block]:
        rows = ((way.remedy, way.cost, way.is_proved, f"`{way.call}`") for way in self.useful.ways)
        table = frame_of(rows, remedy=str, cost=str, proved=bool, call=str)
        return Text(self.sentence, "Ways out."), Table("What each costs", table)

    @property
    def are_closed(self) -> bool:
        return all(way.verdict == "infeasible" for way in self.ways)

    @cached_property
    def _waiting(self) -> Sequence[Pod]:
        snapshot = snapshot_of(self.cluster)
        return with_whole_groups(snapshot, select_pods(snapshot, self.pods))[0]

    def _options(self, remedy: Remedy) -> dict[str, Any]:
        options: dict[str, Any] = {"pods": self.pods}
        if remedy == "lift taints" and self.protect is not None:
            options["protect"] = patterns_in(self.protect)
        return options | options_that_keep(_QUESTIONS[remedy].__name__, self.cluster, **options)

    def _sought(self, remedy: Remedy) -> Way:
        # Under an outer limit, some time is left for each later way and for the whole answer of one.
        share = seconds_left() / (len(_QUESTIONS) - len(self._known) + 1)
        options, seconds = self._options(remedy), min(self.timeout * _SHARE, _MOST_SECONDS, share)
        if remedy == "add nodes":
            found = nodes_to_add(self.cluster, **options, timeout=seconds)
            way = _way(remedy, options, found.verdict, found.optimal, _nodes_in_words(found), lambda: found)
            return way._replace(cost=f"{way.cost} {WITHIN_LIMITS}") if WITHIN_LIMITS in found.summary else way
        with time_limit(seconds):
            verdict, is_best, cost = self._room(remedy, options.get("protect"), options.get("keep"))
        answer = partial(_QUESTIONS[remedy], self.cluster, **options, timeout=self.timeout)
        return _way(remedy, options, verdict, is_best, cost, answer)

    def _room(self, remedy: Remedy, protect: Protect, keep: PodChoice | None) -> tuple[Verdict, bool, str]:
        snapshot, lifts = snapshot_of(self.cluster), remedy == "lift taints"
        if lifts and all(map(protected(protect), blocking_taints(snapshot))):
            return "infeasible", True, ""
        with suppress(OutOfTimeError):
            if not lifts and moves_cannot_help(snapshot, self._waiting):
                return "infeasible", True, ""
        staying = frozenset(members_of(snapshot, keep or ()))
        goal, search, _ = search_for_room(
            self.cluster, self._waiting, ["lift" if lifts else "move"], "gpus", protect, staying
        )
        choice = search.best or ()
        if not (moved := pods_of(goal.evicted(choice))):
            return search.verdict, search.is_proved, _taints_in_words(goal.lifted(choice))
        return search.verdict, search.is_proved, _moves_in_words(snapshot, moved, goal.measured(search.cost))


def _way(
    remedy: Remedy,
    options: dict[str, Any],
    verdict: Verdict,
    is_best: bool,
    cost: str,
    answer: Callable[[], Fix],
) -> Way:
    cost = {"infeasible": "cannot make all fit", "unknown": "a short search found no way"}.get(verdict, cost)
    return Way(
        remedy, verdict, is_best or verdict == "infeasible", cost, _call(_QUESTIONS[remedy], options), answer
    )


def _taints_in_words(taints: Sequence[Taint]) -> str:
    return f"{counted(len(taints), 'taint')} ({listed(map(taint_in_words, taints), most=3)})"


def _moves_in_words(snapshot: Snapshot, moved: Sequence[Pod], gpus: int) -> str:
    harms = "".join(f"; {each.words}" for each in harms_in(losses(snapshot, moved)))
    which = workloads_in_words(moved) + f" with {counted(gpus, 'GPU')}" * bool(gpus)
    return which + which_restarts(snapshot, moved) + harms


def _nodes_in_words(answer: NewNodes) -> str:
    kinds = answer.nodes.group_by("type", maintain_order=True).agg(pl.sum("count"))
    return listed(f"{counted(count, 'node')} of the type `{name}`" for name, count in kinds.rows())


def _call(question: Callable[..., Fix], options: dict[str, Any]) -> str:
    """Spells the call that gives the whole answer. A long list is cut short."""
    short = {
        name: [*value[:_MOST_NAMES], "…"] if isinstance(value, list) and value[_MOST_NAMES:] else value
        for name, value in options.items()
    }
    call = call_text(question.__name__, **short)
    return call.replace("(", "(cluster" if call.endswith("()") else "(cluster, ", 1)
