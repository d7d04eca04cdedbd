"""The entry point of `taint_study`, and its answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from random import Random
from typing import NamedTuple

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import DEFAULT_TIMEOUT, tick
from podfit.model.errors import InputError
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import counted, listed, quoted
from podfit.questions.simulate.question import scoring_of
from podfit.questions.simulate.wording import scoring_caveats
from podfit.questions.taint_study.chart import curves_chart
from podfit.questions.taint_study.filling import Filling, PodSupply
from podfit.scheduler.cycle import Cycle, Options
from podfit.scheduler.scoring.plugin import Scoring, Strategy
from podfit.scheduler.simulation import carried_over
from podfit.solve.core.effort import attempt
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Picture, Table, Text
from podfit.views.frames.cluster import frame_of
from podfit.workloads.lookup import NodeChoice, PodChoice, select_nodes

_EFFECTS = {"no taint": None, "PreferNoSchedule": "PreferNoSchedule", "NoSchedule": "NoSchedule"}
_LEVELS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
_CANDIDATE_SHARE = 0.2
_PLACEMENTS = 30_000
"""The default number of trials is chosen so that they make about this many placements together."""
_MOST_TRIALS = 20
_GROUPS = Caveat(
    "study-scope",
    "Running members of groups stay where they are at every level, and no new pod is a copy of a member.",
    Weight.DETAIL,
)


class _Outcome(NamedTuple):
    level: float
    effect: str
    utilisation: float
    on_candidates: int
    pending: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TaintStudy(Answer):
    results: pl.DataFrame
    """A row for each `level` that was reached and each `effect`, with means over its `trials`.

    `utilisation` is what the level came to. Of the `new_pods`, so many land `on_candidates` and so many stay
    `pending`. `share` is of those that were placed, and null where none was.
    """
    finished: bool
    """False where the time ran out before the last trial."""
    _cluster: Cluster
    _method: str

    def _blocks(self) -> Sequence[Block]:
        def picture(title: str, column: str, axis: str) -> Picture:
            return Picture(
                title, partial(curves_chart, self.results, column, axis=axis, is_share=column == "share")
            )

        if self.results.is_empty():
            return [Text(self._method)]
        return [
            picture("New pods that land on candidates", "share", "share of the placed pods"),
            picture("New pods left pending", "pending", "pods"),
            Table("Share on candidates (pods left pending)", _side_by_side(self.results)),
            Text(self._method, "Method."),
        ]


def taint_study(
    cluster: Cluster,
    *,
    candidates: NodeChoice | None = None,
    pods: PodChoice | None = None,
    levels: Iterable[float] = _LEVELS,
    new_pods: int | None = None,
    trials: int | None = None,
    strategy: Strategy | None = None,
    resources: Mapping[str, int] | None = None,
    release: str | None = None,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
) -> TaintStudy:
    """Compare no taint, PreferNoSchedule and NoSchedule on disruption candidates, as the cluster fills up.

    At each of the `levels` of utilisation, `new_pods` arrive (a tenth of what the cluster holds): copies of
    its own pods, or of those that `pods` names. The `candidates` are by default the emptiest fifth of the nodes.
    `strategy`, `resources` and `release` are as in `simulate`.

    >>> study = pf.taint_study(pf.example("packed"), levels=[0.5], trials=2)
    >>> study.results["effect"].to_list()
    ['no taint', 'PreferNoSchedule', 'NoSchedule']
    >>> study.results.filter(effect="NoSchedule")["share"].item()
    0.0
    """
    snapshot, rising = snapshot_of(cluster), _levels(levels)
    scoring = scoring_of(snapshot, strategy, resources, release)
    random = Random(whole_number(seed, "seed", 2**64))
    named = None if candidates is None else select_nodes(snapshot, candidates)
    if named is not None and not named:
        raise InputError("Give at least one node as a candidate.")
    outcomes: list[_Outcome] = []
    finished = False
    supply, asked, count = None, _positive(new_pods, "new_pods"), _positive(trials, "trials")
    with answering(cluster, timeout), attempt():
        supply = PodSupply(snapshot, pods, asked)
        work = len(supply.fillers) + len(rising) * len(_EFFECTS) * supply.new_pods
        for _ in range(count or min(max(_PLACEMENTS // work, 1), _MOST_TRIALS)):
            for found in _trial(supply, rising, named, scoring, random):
                outcomes += found
        finished = True
    results, sample = _results(outcomes, supply.new_pods if supply else 0), supply.sample if supply else []
    options: dict[str, object] = {"candidates": candidates, "pods": pods}
    options |= {"levels": None if levels is _LEVELS else rising}
    options |= {"new_pods": new_pods, "trials": trials, "resources": resources, "release": release}
    answer = TaintStudy(
        question=call_text("taint_study", **options, strategy=strategy, seed=seed or None),
        caveats=(
            *caveats_for(snapshot, sample),
            *scoring_caveats(snapshot, scoring, sample),
            Caveat(
                "study-scope",
                "No node is added, no pod is preempted and no quota applies. "
                "An autoscaler may add nodes for pending pods.",
                Weight.DETAIL,
            ),
            *[_GROUPS] * bool(snapshot.groups),
        ),
        results=results,
        finished=finished,
        _cluster=cluster,
        _sentence=" ".join([*_findings(results), *["The time ran out early."] * (not finished)]),
        _method=_method(
            supply, named, [level for level in rising if finished and level not in results["level"]]
        ),
    )
    return headlined(answer, cluster, timeout, pods=pods, moving=sample)


def _levels(levels: Iterable[float]) -> list[float]:
    given = list(levels) if isinstance(levels, Iterable) else [levels]
    if not given or not all(isinstance(n, Real) and not isinstance(n, bool) and 0 <= n <= 1 for n in given):
        raise InputError(f"Give levels of utilisation from 0 to 1, such as [0.5, 0.9], not {levels!r}.")
    return sorted(set(map(float, given)))


def _positive(number: int | None, name: str) -> int | None:
    if number is not None and not whole_number(number, name, 100_000):
        raise InputError(f"{name} must be at least 1.")
    return None if number is None else int(number)


def _trial(
    supply: PodSupply,
    levels: Sequence[float],
    named: tuple[Node, ...] | None,
    scoring: Scoring,
    random: Random,
) -> Iterator[list[_Outcome]]:
    """Runs one trial. At each level, the three effects are tried with the same cluster and the same new pods."""
    filling = Filling(supply, scoring, random)
    for level, following in zip(levels, [*levels[1:], None], strict=True):
        if not filling.reach(level):
            return
        if following is not None and filling.utilisation >= following:
            continue
        nodes = named or filling.emptiest(_CANDIDATE_SHARE)
        arrivals, seed = random.sample(supply.arrivals, supply.new_pods), random.getrandbits(32)
        indexes, outcomes = {node.index for node in nodes}, []
        for name, effect in _EFFECTS.items():
            tick()
            tainted = supply.tainted(nodes, effect)
            cycle = Cycle(carried_over(filling.state.steps, tainted), Options(scoring=scoring), Random(seed))
            landed = _landings(cycle, tainted, arrivals)
            on_candidates = sum(index in indexes for index in landed)
            outcomes.append(
                _Outcome(level, name, filling.utilisation, on_candidates, len(arrivals) - len(landed))
            )
        yield outcomes


def _landings(cycle: Cycle, snapshot: Snapshot, arrivals: Sequence[str]) -> list[int]:
    """Schedules the pods in order, and returns their nodes. Pods that fail retry as long as others succeed."""
    waiting = [snapshot.pods[name] for name in arrivals]
    landed: list[int] = []
    while True:
        turns = [(pod, cycle.place(pod)) for pod in waiting]
        found = [placed.step.node.index for _, placed in turns if placed and placed.step.node]
        if not found:
            return landed
        landed += found
        waiting = [pod for pod, placed in turns if not placed]


def _results(outcomes: Sequence[_Outcome], new_pods: int) -> pl.DataFrame:
    frame = frame_of(outcomes, level=float, effect=str, utilisation=float, on_candidates=int, pending=int)
    placed = (new_pods - pl.col("pending")).sum()
    means = frame.group_by("level", "effect", maintain_order=True).agg(
        pl.mean("utilisation"),
        share=pl.when(placed > 0).then(pl.sum("on_candidates") / placed),
        on_candidates=pl.mean("on_candidates"),
        pending=pl.mean("pending"),
        new_pods=pl.lit(new_pods, pl.Int64),
        trials=pl.len().cast(pl.Int64),
    )
    return means.sort("level", maintain_order=True)


def _percent(share: float | None) -> str:
    return "none" if not share else "under 1%" if share < 0.005 else f"{share:.0%}"


def _side_by_side(results: pl.DataFrame) -> pl.DataFrame:
    rows = (
        (
            f"{part['utilisation'][0]:.0%}",
            *(f"{s or 0:.0%} ({p:,.1f})" for s, p in part["share", "pending"].rows()),
        )
        for part in results.partition_by("level")
    )
    return frame_of(rows, utilisation=str, **dict.fromkeys(_EFFECTS, str))


def _findings(results: pl.DataFrame) -> Iterator[str]:
    """Describes the lowest level, and the highest at which enough pods were placed for shares to mean much."""
    parts = [part for part in results.partition_by("level") if part["share"][0] is not None]
    if not parts:
        yield "No new pod found a place." if len(results) else "No level of utilisation was reached."
    roomy = [part for part in parts[1:] if part["pending"][0] <= 0.75 * part["new_pods"][0]]
    for part in parts[:1] + roomy[-1:]:
        bare, soft, hard = part.iter_rows(named=True)
        yield (
            f"At {bare['utilisation']:.0%} utilisation, {_percent(bare['share'])} of the new pods that are placed "
            f"land on candidates with no taint, and {_percent(soft['share'])} with PreferNoSchedule."
        )
        yield (
            f"NoSchedule lets {_percent(hard['share'])} on, and leaves {hard['pending']:,.1f} of "
            f"{hard['new_pods']:,} pending on average, against {soft['pending']:,.1f} with PreferNoSchedule."
        )


def _method(supply: PodSupply | None, named: Sequence[Node] | None, missed: Sequence[float]) -> str:
    if supply is None:
        return "The time ran out before the first trial."
    which = quoted(node.name for node in named) if named else "the emptiest fifth of the nodes at that level"
    text = (
        "Each trial takes a random part of the cluster's own pods on their own nodes, and beyond that schedules "
        "copies of them, until the fullest of cpu, memory, GPUs and pod slots reaches a level. The candidates are "
        f"{which}. Then it schedules {counted(supply.new_pods, 'more copy', 'more copies')}, alike for each effect."
    )
    levels = listed((f"{level:.0%}" for level in missed), most=10)
    return f"{text} With these pods the cluster does not come to {levels}." if missed else text
