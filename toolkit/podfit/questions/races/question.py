"""The entry point of `races`, and its answer."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from podfit.asking.arguments import caveats_for
from podfit.asking.headline import answering, headlined
from podfit.asking.waiting import without_terminating
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import ChosenNodes, whole_number
from podfit.edits.displace import movable
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.taints import Taint
from podfit.model.words import counted, verb
from podfit.questions.races.checker import RaceChecker
from podfit.questions.races.counterexample import Counterexample, counterexample_blocks, trace_frame
from podfit.questions.races.options import When, design_of, kept_nodes, key_and_value, timing_of
from podfit.questions.races.pairs import Feasibility, Pairs
from podfit.questions.races.remedies import RaceVerdict, Remedies
from podfit.questions.races.terms import RACES, Design, Effect, Race, Run, Timing
from podfit.rules.census import Mask
from podfit.solve.core.effort import Share, attempt
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table
from podfit.views.frames.cluster import frame_of
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.caveats.input import some
from podfit.workloads.caveats.releases import minor_release
from podfit.workloads.lookup import NodeChoice, PodChoice, select_pods

_TAINTS: tuple[tuple[Effect | None, bool], ...] = (
    (None, False),
    ("PreferNoSchedule", True),
    ("NoSchedule", False),
    ("NoSchedule", True),
)
_LAST_RELEASE_NOT_TO_PUBLISH = 34
_SCOPE = Caveat(
    "race-scope",
    "One pod and one node are checked at a time. Pods that are created later, those that a drain displaces, "
    "preemption and Permit plugins other than a gang's are left out.",
)
_SOFT = Caveat(
    "soft-taint",
    "A PreferNoSchedule taint is taken to turn a pod away if it states no preferences and is sure of room on "
    "another node. kube-scheduler only lowers the node's score, so other scores can outweigh it.",
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Races(Answer):
    verdict: RaceVerdict
    """The verdict is `race` (see `trace`), `safe` (no race within `bound` steps) or `unknown` (time ran out)."""
    trace: pl.DataFrame
    """The shortest race: `step`, `seconds`, `actor`, `action`, `what`, `race`, `pod`, `node`."""
    traces: pl.DataFrame
    """The shortest trace of each of the two races that can happen, with the columns of `trace`."""
    at_risk: pl.DataFrame
    """For each pod and race: the fewest `steps`, on how many `nodes` it can happen, and one such `node`."""
    remedies: pl.DataFrame
    """For each race and choice of options: the `verdict`, and the `assumption` under which it is closed."""
    kept_nodes: pl.DataFrame
    """The nodes that no controller would pick, with the `reason`."""
    bound: int
    exhaustive: bool
    """Whether no run is longer than `bound`, so that a larger one would change nothing."""
    _cluster: Cluster
    _details: tuple[Block, ...]

    def _blocks(self) -> Sequence[Block]:
        tables = (Table("Pods at risk", self.at_risk), Table("Nodes that are never picked", self.kept_nodes))
        return [*self._details, *(table for table in tables if table.frame.height)]


def races(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    nodes: NodeChoice | None = None,
    taint_effect: Effect | None = "NoSchedule",
    taint_when: When = "after",
    taint_key: str = "karpenter.sh/disrupted",
    publish_nominations: bool = True,
    heed_nominations: bool = False,
    cache_lag: float | None = 2,
    validation_delay: float = 15,
    write_time: float = 1,
    prebind_time: float | None = 600,
    restarts: int = 1,
    bound: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Races:
    """Check every way in which kube-scheduler and a disruption controller can interleave, up to `bound` steps.

    The controller picks one of `nodes`, waits `validation_delay`, validates, drains and deletes. It taints the
    node `before` or `after` it validates. A write reaches a cache within `cache_lag`, each of the scheduler's
    writes takes up to `write_time`, and its wait for volumes, devices or a gang up to `prebind_time`: all in seconds,
    with None for no limit. By default `bound` covers every run with that many `restarts` of the scheduler.

    >>> cluster = pf.example("nominations")
    >>> pf.races(cluster).verdict
    'race'
    >>> pf.races(cluster, taint_when="before", heed_nominations=True).verdict
    'safe'
    """
    snapshot = snapshot_of(cluster)
    design = design_of(taint_effect, taint_when, publish_nominations, heed_nominations)
    timing = timing_of(cache_lag, validation_delay, write_time, prebind_time, restarts)
    taint = Taint("node", "", *key_and_value(taint_key), taint_effect or "")
    steps = timing.longest_run if bound is None else whole_number(bound, "bound", 1_000_000)
    if not steps:
        raise InputError("bound must be at least 1 step.")
    with answering(cluster, timeout):
        chosen = select_pods(snapshot, pods)
        named = snapshot.nodes if nodes is None else ChosenNodes(snapshot, nodes).nodes
        kept = kept_nodes(snapshot, named)
        candidates = np.zeros(len(snapshot.nodes), dtype=np.bool_)
        candidates[[node.index for node in named if node.name not in kept]] = True
        findings = _Findings(snapshot, design, timing, taint)
        with attempt(Share.MAIN):
            findings.pair(chosen, candidates)
            findings.check(steps)
    given = {
        "pods": pods,
        "nodes": nodes,
        "taint_effect": taint_effect,
        "taint_when": taint_when,
        "taint_key": taint_key,
        "publish_nominations": publish_nominations,
        "heed_nominations": heed_nominations,
        "cache_lag": cache_lag,
        "validation_delay": validation_delay,
        "write_time": write_time,
        "prebind_time": prebind_time,
        "restarts": restarts,
        "bound": bound,
    }
    examples, at_risk, remedies = findings.examples, findings.at_risk(), findings.remedies
    details = [block for example in examples for block in counterexample_blocks(example)]
    answer = Races(
        question=_call(given),
        caveats=(*caveats_for(snapshot, chosen), *findings.caveats(steps)),
        verdict=findings.verdict,
        trace=trace_frame(examples[:1]),
        traces=trace_frame(examples),
        at_risk=at_risk,
        remedies=remedies.frame(),
        kept_nodes=frame_of(kept.items(), node=str, reason=str),
        bound=steps,
        exhaustive=steps >= timing.longest_run,
        _cluster=cluster,
        _sentence=_sentence(snapshot, findings, chosen, candidates, steps, at_risk["pod"].n_unique()),
        _details=(*details, *(remedies.blocks() if findings.pairs else ())),
    )
    return headlined(answer, cluster, timeout, pods=pods, nodes=nodes, placing=chosen)


def _call(given: Mapping[str, object]) -> str:
    """Returns the call as text. Unlike `call_text`, it keeps a None that is not the default."""
    defaults = races.__kwdefaults__ or {}
    return f"races({', '.join(f'{k}={v!r}' for k, v in given.items() if repr(v) != repr(defaults[k]))})"


def _alternatives(asked: Design) -> tuple[Design, ...]:
    """Returns the designs to compare: each taint, with nominations as asked and with them all on (or all off)."""
    taints = [(asked.effect, asked.taints_first), *_TAINTS]
    in_full = asked.publishes and asked.heeds
    nominations = [(asked.publishes, asked.heeds), (not in_full, not in_full)]
    return tuple(dict.fromkeys(Design(*taint, *use) for use in nominations for taint in taints))


class _Findings:
    """What has been found so far, which stays true when the time runs out."""

    def __init__(self, snapshot: Snapshot, design: Design, timing: Timing, taint: Taint) -> None:
        self._snapshot, self._taint = snapshot, taint
        self._lags: dict[tuple[Design, Race], int | None] = {}
        self._racing: list[tuple[Pairs, Race, Run]] = []
        self._dependent: list[Pod] = []
        self._is_complete = False
        self.design, self.timing = design, timing
        self.pairs: list[Pairs] = []
        self.examples: list[Counterexample] = []
        """A counterexample for each race that can happen, the shortest first."""
        self.remedies = Remedies(_alternatives(design), self._lags, timing)

    @property
    def verdict(self) -> RaceVerdict:
        return "race" if self.examples else "safe" if self._is_complete else "unknown"

    @property
    def tolerant(self) -> list[Pod]:
        """The pods at risk that not even a NoSchedule taint keeps away."""
        groups = (pairs.pods for pairs, _, _ in self._racing if "NoSchedule" in pairs.situation.tolerated)
        return list({pod.name: pod for pods in groups for pod in pods}.values())

    def pair(self, pods: Sequence[Pod], candidates: Mask) -> None:
        """Pairs pods with feasible nodes, both with and without the terminating pods, which may go at any time."""
        if not (pods and candidates.any()):
            return
        views = []
        if later := without_terminating(self._snapshot):
            views.append(Feasibility(later, [later.pods[pod.name] for pod in pods if pod.name in later.pods]))
        views.insert(0, Feasibility(self._snapshot, pods, awaited=views[0].nominees if views else ()))
        self.pairs = [p for view in views for p in view.pairs(candidates, self._taint.key, self._taint.value)]
        self._dependent = views[0].waiting_for_others(candidates)

    def check(self, bound: int) -> None:
        checker = RaceChecker(self.timing, bound)
        try:
            for pairs in self.pairs:
                runs = ((race, checker.shortest(self.design, pairs.situation, race)) for race in RACES)
                self._racing.extend((pairs, race, run) for race, run in runs if run)
            self._is_complete = True
        finally:
            self.examples = self._shortest_examples()
        for index, example in enumerate(self.examples):
            run = checker.clearest(self.design, example.situation, example.race, len(example.run))
            self.examples[index] = example._replace(run=run)
        situations = {pairs.situation for pairs in self.pairs}
        for design in self.remedies.designs:
            for race in RACES:
                self._lags[design, race] = checker.least_racing_lag(design, situations, race)

    def _shortest_examples(self) -> list[Counterexample]:
        """Returns each race's shortest run. Ties go to a do-not-disrupt pod, and then to the emptiest node."""
        best: dict[Race, tuple[tuple[int, bool, int], Counterexample]] = {}
        loads = np.array([len(movable(self._snapshot, [node])) for node in self._snapshot.nodes])
        for pairs, race, run in self._racing:
            pod = next(
                (pod for pod in pairs.pods if do_not_disrupt(pod.source, self._snapshot)), pairs.pods[0]
            )
            node = self._snapshot.nodes[np.flatnonzero(pairs.nodes)[loads[pairs.nodes].argmin()]]
            rank = len(run), not do_not_disrupt(pod.source, self._snapshot), loads.item(node.index)
            if race not in best or rank < best[race][0]:
                example = Counterexample(
                    race, run, pod, node.name, pairs.situation, self.design, self._taint.spelling
                )
                best[race] = rank, example
        return [example for _, example in sorted(best.values(), key=lambda ranked: ranked[0])]

    def at_risk(self) -> pl.DataFrame:
        found: dict[tuple[str, Race], list[int]] = defaultdict(list)
        for number, (pairs, race, _) in enumerate(self._racing):
            for pod in pairs.pods:
                found[pod.name, race].append(number)
        facts = {}
        for numbers in set(map(tuple, found.values())):
            cases = [self._racing[number] for number in numbers]
            pairs, _, run = min(cases, key=lambda case: len(case[2]))
            count = int(np.any([case[0].nodes for case in cases], axis=0).sum())
            facts[numbers] = len(run), count, self._snapshot.nodes[pairs.nodes.argmax()].name
        rows = [(*key, *facts[tuple(numbers)]) for key, numbers in found.items()]
        return frame_of(rows, pod=str, race=str, steps=int, nodes=int, node=str).sort("steps", "pod", "race")

    def caveats(self, bound: int) -> Iterator[Caveat]:
        yield _SCOPE
        if any(pairs.situation.has_fallback for pairs in self.pairs):
            yield _SOFT
        release = minor_release(self._snapshot)
        if self.design.publishes and release is not None and release <= _LAST_RELEASE_NOT_TO_PUBLISH:
            yield Caveat(
                "unpublished-nominations",
                f"The cluster runs 1.{release}, whose scheduler does not publish nominations while binding by "
                "default. Give publish_nominations=False for that.",
            )
        if self._dependent:
            yield Caveat(
                "race-scope",
                f"Other pending pods might open more nodes to {some(self._dependent)} through affinity or spread. "
                "Only the nodes that pass the filters now are checked.",
            )
        if bound < self.timing.longest_run:
            text = f"Runs can have {self.timing.longest_run} steps, and those over {bound} are not checked."
            yield Caveat("race-bound", text)
        if self.examples and not self._is_complete:
            text = "The time ran out: there may be shorter traces, and more pods at risk."
            yield Caveat("race-timeout", text, Weight.DETAIL)


def _tolerant(pods: Sequence[Pod]) -> str:
    return f"{some(pods)} {verb(len(pods), 'tolerates', 'tolerate')} the taint." if pods else ""


def _sentence(
    snapshot: Snapshot, findings: _Findings, pods: Sequence[Pod], candidates: Mask, bound: int, at_risk: int
) -> str:
    if findings.verdict == "unknown":
        return "The time ran out before a race was found or ruled out."
    if findings.examples:
        example = findings.examples[0]
        others = f" {counted(at_risk, 'pod')} {verb(at_risk, 'is', 'are')} at risk." * (at_risk > 1)
        group = next((spec for spec in snapshot.pods[example.pod.name].groups if spec.restarts), None)
        restart = group and f"Losing `{example.pod.name}` restarts {group.title}."
        sentences = (restart, findings.remedies.advice(), _tolerant(findings.tolerant))
        return " ".join(
            [f"{example.outcome}, in {len(example.run)} steps.{others}", *filter(None, sentences)]
        )
    if not pods:
        return "No pod is pending, so none is on its way. To try a workload's next pod, `scale` it up first."
    if not findings.pairs:
        return "No pending pod can land on a node that a controller may pick. DaemonSet pods do not count."
    among = f"{counted(len(pods), 'pending pod')} and {counted(int(candidates.sum()), 'node')}"
    within = f"within {counted(bound, 'step')}"
    return (
        f"Among {among}, no node is removed under a pod {within}{findings.remedies.proviso(findings.design)}."
    )
