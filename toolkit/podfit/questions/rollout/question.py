"""The entry point of `rollout`, and what `check` says of the rollouts that its edits start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.headline import answering, headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.applying import Manifests
from podfit.edits.changes import applied_by, unpatched_by
from podfit.model.caveats import Caveat
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, interruptible, time_limit
from podfit.model.errors import InputError
from podfit.model.naming import full_name
from podfit.model.snapshot import Snapshot
from podfit.model.words import listed
from podfit.questions.rollout import wording
from podfit.questions.rollout.changes import updates_in
from podfit.questions.rollout.chart import progress_chart
from podfit.questions.rollout.outlook import Outlook, outlook_of
from podfit.questions.rollout.scene import scene_of
from podfit.questions.rollout.stage import Stage, stage_for
from podfit.questions.rollout.starts import Starts, starts_in
from podfit.questions.rollout.ways_out import Relaxation, settings_in, way_out, with_relaxation
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.views.answer import Alert, Answer
from podfit.views.blocks import Block, Commands, Picture, Table, Text
from podfit.views.explain.stranded import explain_stranded
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import map_picture, map_title
from podfit.views.nodes.scene import Scene
from podfit.workloads.adapter import Workload
from podfit.workloads.lookup import PodChoice, members_of

_WORST_FIRST: tuple[Verdict, ...] = ("infeasible", "unknown", "feasible")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rollout(Answer):
    verdict: Verdict
    """It is `unknown` also where the scheduler's choices decide, and where a rollout is unchecked."""
    workloads: pl.DataFrame
    """`workload`, `kind`, `outcome`, `strategy`, `replicas`, `updated`, `old`, `cause`, `way_out`."""
    cluster: Cluster
    """The cluster with the manifests applied, and with the way out if one was found."""
    commands: list[str]
    _cluster: Cluster
    _words: tuple[Block, ...]
    _scene: Callable[[], Scene]

    def _blocks(self) -> Sequence[Block]:
        if self.workloads.is_empty():
            return []
        cluster = Scene(snapshot_of(self._cluster))
        return [
            *self._words,
            *([Commands("Commands", tuple(self.commands))] if self.cluster is not self._cluster else []),
            Table("Workloads", self.workloads.drop("cause", "way_out")),
            *[map_picture(f"{map_title(cluster)}, as far as the rollout gets", self._scene)]
            * bool(cluster.nodes),
            Picture("How far the rollouts get", partial(progress_chart, self.workloads)),
        ]


def rollout(
    cluster: Cluster, *manifests: Manifests, namespace: str | None = None, timeout: float = DEFAULT_TIMEOUT
) -> Rollout:
    """Follow the controllers through a change, step by step, and say whether it rolls out or stalls.

    The change is the manifests, as `Cluster.apply` takes them, with any that the cluster's edits applied or
    patched. With none, it is the rollouts that are under way. A stall comes with any strategy that avoids it.

    >>> import podfit as pf
    >>> def web(image):
    ...     spec = {"containers": [{"name": "web", "image": image, "resources": {"limits": {"cpu": 4}}}]}
    ...     return {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": spec}}}
    >>> node = {"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"cpu": 4, "pods": 9}}}
    >>> owner = {"kind": "Deployment", "name": "web", "controller": True}
    >>> spec = web("web:1")["spec"]["template"]["spec"] | {"nodeName": "a"}
    >>> pod = {"kind": "Pod", "metadata": {"name": "web-1", "ownerReferences": [owner]}, "spec": spec}
    >>> pf.rollout(pf.from_objects([node, web("web:1"), pod]), web("web:2")).summary
    'The rollout of `default/web` stalls. With `maxUnavailable: 1` it would finish.'
    """
    snapshot_of(cluster)
    if namespace is not None and not manifests:
        raise InputError("namespace= is for manifests that name none. Give the manifests too.")
    with time_limit(timeout):
        applied = cluster.apply(*manifests, namespace=namespace) if manifests else cluster
        with answering(applied, timeout):
            before, outlook = _followed(applied, cluster, timeout)
            starts = starts_in(applied, outlook)
            stranded = starts.plan and explain_stranded(
                State(snapshot_of(applied)),
                starts.pods,
                starts.plan,
                is_proved=starts.verdict == "infeasible",
            )
            relaxations, ends = _explained(before, outlook, timeout)
    # A strategy is no way out where the pods have no place at the end.
    relaxations = relaxations if starts.verdict == "feasible" else []
    fixed = reduce(with_relaxation, relaxations, applied)
    new = [pod for each in outlook.stage.rolling for pod in each.controller.new if not pod.node]
    starting = [pod for each in starts.by_name.values() for pod in each.pods]
    verdicts = {outlook.verdict, starts.verdict, "unknown" if outlook.stage.unchecked else "feasible"}
    verdict = next(each for each in _WORST_FIRST if each in verdicts)
    about_pods = [
        *caveats_for(outlook.stage.snapshot, new),
        *(caveats_for(snapshot_of(applied), starting) if starting else ()),
    ]
    answer = Rollout(
        question=call_text("rollout", namespace=namespace),
        caveats=(
            *wording.caveats(outlook),
            *starts.caveats,
            *(stranded.queues.caveats if stranded else ()),
            *_inherited(applied, about_pods),
        ),
        verdict=verdict,
        workloads=_frame(outlook, ends, relaxations, starts),
        cluster=fixed,
        commands=fixed.changes[len(cluster.changes) :].commands,
        _cluster=applied,
        _scene=partial(scene_of, before, snapshot_of(applied), outlook, starts),
        _sentence=f"{wording.headline(outlook, starts)} {_advice(outlook, relaxations)}".rstrip(),
        _words=(
            *wording.paragraphs(outlook, ends, range(len(ends))),
            *(stranded.words() if stranded else ()),
        ),
    )
    moving = [*new, *starting, *(pod for each in outlook.stage.rolling for pod in each.existing)]
    return headlined(
        answer, applied, timeout, moving=moving, all_fit=verdict == "feasible", says=["edits", "rollouts"]
    )


class Stalls(NamedTuple):
    """What stands between an edited cluster and the end of its rollouts."""

    verdict: Verdict = "feasible"
    sentence: str = ""
    words: tuple[Text, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    finishing: str = ""
    """What is said of the rollouts that finish."""
    alert: Alert | None = None
    can_stall: bool = False
    """Whether a run was found in which one stalls."""


def stalls_in(cluster: Cluster, pods: PodChoice | None, timeout: float) -> Stalls:
    """Follows the rollouts that the cluster's edits start, of the workloads that `pods` means.

    A workload that only gains pods is left out. Whether those fit is `check`'s own question.
    """
    if any(isinstance(each, Workload) for change in cluster.changes for each in applied_by(change)):
        return _stalls(cluster, pods, timeout)
    return stalls_of_patches(cluster, pods, timeout)


def stalls_of_patches(cluster: Cluster, pods: PodChoice | None, timeout: float) -> Stalls:
    """Follows the rollouts that `tolerate` and `set_alternatives` start. A stall is an alert, and not a verdict.

    Those edits leave the running pods in place, so the verdict stays about the waiting ones.
    """
    if not any(map(unpatched_by, cluster.changes)):
        return Stalls()
    with time_share(Share.ASIDE):
        found = _stalls(cluster, pods, timeout * Share.ASIDE.value)
    alert = "blocked" if found.can_stall else found.alert
    return Stalls("feasible", found.sentence, found.words, found.caveats, alert=alert)


def _stalls(cluster: Cluster, pods: PodChoice | None, timeout: float) -> Stalls:
    try:
        with interruptible():
            before, updates = updates_in(cluster)
            stage = stage_for(before, updates)
    except OutOfTimeError:
        return Stalls("unknown", wording.UNFOLLOWED)
    meant = None if pods is None else {pod.workload for pod in members_of(snapshot_of(cluster), pods)}
    asked = [
        index
        for index, (update, controller, _) in enumerate(stage.rolling)
        if (controller.old or controller.withheld) and update.is_changed
        if meant is None or full_name(update.workload) in meant
    ]
    stage = stage._replace(
        unchecked=[each for each in stage.unchecked if meant is None or full_name(each.workload) in meant]
    )
    alert: Alert | None = "incomplete" if stage.unchecked else None
    if not asked:
        return Stalls(sentence=wording.unchecked_sentence(Outlook(stage, [], [], "unknown")), alert=alert)
    with time_share(Share.MAIN):
        outlook = outlook_of(stage, timeout)
    troubled = [n for n in asked if outlook.outcomes[n] != "finishes"]
    relaxations, ends = _explained(before, outlook, timeout) if troubled else ([], [])
    # Replicas that had no place before the change either are `check`'s own backlog.
    troubled = [
        n for n in troubled if not (outlook.outcomes[n] == "stalls" and (end := ends[n]) and end.is_inherited)
    ]
    sentences = [
        *wording.trouble_sentences(outlook, troubled),
        _advice(outlook, relaxations) * bool(troubled),
    ]
    is_all = len(troubled) == sum(outcome != "finishes" for outcome in outlook.outcomes)
    is_sure = any(outlook.outcomes[n] == "stalls" for n in troubled) or (
        is_all and outlook.verdict == "infeasible"
    )
    return Stalls(
        "infeasible" if is_sure else "unknown" if troubled else "feasible",
        " ".join(filter(None, [*sentences, wording.unchecked_sentence(outlook)])),
        tuple(wording.paragraphs(outlook, ends, troubled)),
        tuple(wording.caveats(outlook)),
        wording.finishing_words(outlook, asked),
        alert,
        any(outlook.outcomes[n] != "unknown" for n in troubled),
    )


def _followed(cluster: Cluster, since: Cluster, timeout: float) -> tuple[Snapshot, Outlook]:
    with attempt(Share.MAIN):
        before, updates = updates_in(cluster, since)
        return before, outlook_of(stage_for(before, updates), timeout)
    return snapshot_of(cluster), Outlook(Stage(snapshot_of(cluster), [], [], [], {}), [], [], "unknown")


def _explained(
    before: Snapshot, outlook: Outlook, timeout: float
) -> tuple[list[Relaxation], list[wording.Standstill | None]]:
    ends = wording.standstills(outlook)
    has_stall = any(not all(ending.done) for ending in outlook.endings)
    return way_out(before, outlook, timeout) if has_stall else [], ends


def _advice(outlook: Outlook, relaxations: Sequence[Relaxation]) -> str:
    if len(relaxations) == len(outlook.outcomes) == 1:
        return f"With {settings_in(relaxations[0].patch)} it would finish."
    settings = listed(f"{settings_in(patch)} on `{workload.key}`" for workload, patch in relaxations)
    return settings and f"With {settings}, every rollout would finish."


def _inherited(cluster: Cluster, about_pods: Sequence[Caveat]) -> list[Caveat]:
    """Returns the caveats of the edited cluster and of the new pods, but for those about skipping the rollout."""
    # The new pods' caveats are from a moment at which every followed rollout is unfinished.
    about_pods = [each for each in about_pods if each.code != "unfinished-rollout"]
    every = dict.fromkeys([*caveats_for(snapshot_of(cluster), ()), *about_pods])
    return [each for each in every if each.code not in ("rollout-end", "rollout-skipped")]


def _frame(
    outlook: Outlook,
    ends: Sequence[wording.Standstill | None],
    relaxations: Sequence[Relaxation],
    starts: Starts,
) -> pl.DataFrame:
    ways = {(type(each), each.key): settings_in(patch).replace("`", "") for each, patch in relaxations}
    rows: dict[str, tuple[object, ...]] = {}
    for (update, controller, _), outcome, end in zip(
        outlook.stage.rolling, outlook.outcomes, ends, strict=True
    ):
        kind, key = type(update.workload), update.workload.key
        shown = "waits" if outcome == "finishes" and controller.withheld else outcome
        updated, old, cause = end[:3] if end else (None, None, "")
        progress = len(controller.new), updated, old, cause or None
        way = ways.get((kind, key))
        rows[full_name(update.workload)] = (key, kind.__name__, shown, controller.strategy, *progress, way)
    for workload, *_ in outlook.stage.unchecked:
        rows[full_name(workload)] = (workload.key, type(workload).__name__, "unchecked", *[None] * 6)
    for name, (workload, pods, placed, outcome) in starts.by_name.items():
        if name not in rows or outcome != "finishes":
            rows[name] = (
                workload.key,
                type(workload).__name__,
                outcome,
                None,
                len(pods),
                placed,
                0,
                None,
                None,
            )
    counts = dict.fromkeys(("replicas", "updated", "old"), int)
    return frame_of(
        rows.values(), workload=str, kind=str, outcome=str, strategy=str, **counts, cause=str, way_out=str
    )
