"""Makes an answer's headline true by itself, and keeps only the caveats that could change that answer."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, get_args

from podfit.asking import effects
from podfit.asking.backlog import Backlog
from podfit.asking.effects import Remark
from podfit.asking.evicted import doomed, fates_of
from podfit.asking.scheduler_hints import MISSES, is_missed
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.cluster.collector import collecting_seldom
from podfit.edits.changes import unpatched_by
from podfit.model.caveats import Caveat, Weight, applying, weight_of
from podfit.model.clock import seconds_left, time_limit
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import capitalised, counted, listed, quoted, sentences_in, verb
from podfit.views.answer import Alert, Answer
from podfit.workloads.caveats.relevance import unread_kinds
from podfit.workloads.kinds import workloads_of
from podfit.workloads.kueue.queueing import waits_for_kueue
from podfit.workloads.lookup import NodeChoice, PodChoice

AnyAnswer = TypeVar("AnyAnswer", bound=Answer)

_FOR_EVICTIONS = 0.3
"""The share of `timeout` within which the successors of evicted pods are placed, if there are any."""
_SECONDS_A_POD, _SECONDS_A_WAITING_POD, _SECONDS_A_POD_TO_EDIT = 3e-6, 12e-6, 10e-6
"""Roughly what it takes to build an answer, whatever its search has found."""
_LOOSE_GROUPS = {
    "network-tiers": "Volcano's network topology is not tested",
    "crossing-groups": "a group that overlaps another is not held together",
    "grouped-rollout": "groups are tested only at the rollout's end",
    "incomplete-group": "the input lacks some pods of a group",
}
"""What the headline says where a group is held to less than it declares."""

_BY_CODE = {
    "rollout-preempts-ownerless": Remark(
        "the rollout can preempt a running pod that no controller will recreate", "disruptive", True
    ),
    "rollout-assumed": Remark("this supposes a new template, since the snapshot is too old to tell"),
    "strategy-kept": Remark("this supposes that the cluster's strategy stays, since the manifest names none"),
    "pending-not-counted": Remark("the room that pending pods would take counts as free"),
    "empty-manifests": Remark("the manifests are empty"),
}
"""What the headline says of the answer's caveats."""


@contextmanager
def answering(cluster: Cluster, timeout: float, *, edits: bool = False) -> Iterator[None]:
    """Limits a question's searches, so that the whole call keeps its `timeout`. Every question begins with this.

    It does the headline's own search first, and keeps back the time to build an answer of this cluster's size.
    `edits` says that the answer's `cluster` is made only after the searches.
    """
    snapshot = snapshot_of(cluster)
    finishing = len(snapshot.pods) * (_SECONDS_A_POD + edits * _SECONDS_A_POD_TO_EDIT)
    finishing += len(snapshot.waiting) * _SECONDS_A_WAITING_POD
    with (
        collecting_seldom(),
        time_limit(timeout),
        time_limit(max((left := seconds_left()) - finishing, left / 3)),
    ):
        if snapshot.derive(doomed):
            with time_limit(timeout * _FOR_EVICTIONS):
                fates_of(snapshot)
        yield


def headlined(
    answer: AnyAnswer,
    cluster: Cluster,
    timeout: float,
    *,
    pods: PodChoice | None = None,
    nodes: NodeChoice | None = None,
    placing: Sequence[Pod] | None = None,
    moving: Collection[Pod] = (),
    aside: Backlog | None = None,
    all_fit: bool = False,
    says: Collection[str] = (),
) -> AnyAnswer:
    """Returns the answer with its `_sentence`, `alert` and `caveats` complete. Every question ends with this.

    `cluster`, and the `pods` and `nodes` that narrow the question, are as the user gave them. `placing` has the
    waiting pods that the question is about, if it is about those, and `moving` any others that it places or evicts.
    `aside` has the pending pods that it gives no room. `all_fit` says that more room could not change the answer.
    `says` names what the answer's own sentence covers already: "evictions", "edits", "holds" or "rollouts".
    """
    snapshot, fields, stopped = snapshot_of(cluster), vars(answer), effects.stopped_by_edits(cluster)
    concerned, codes = [*(placing or ()), *moving], {caveat.code for caveat in answer.caveats}
    with time_limit(timeout * _FOR_EVICTIONS):
        remarks = [
            *(() if "evictions" in says else effects.evictions(cluster)),
            *(each for each in effects.edits(cluster, stopped) if each.alert or "edits" not in says),
            *_doubts(answer.caveats),
            *(() if "rollouts" in says else _rollouts(cluster)),
            *_gaps(cluster),
            *effects.undoing(cluster, fields.get("cluster", cluster)),
            *_narrowing(snapshot, pods, nodes, placing, stopped),
            *(() if "holds" in says or placing is None else _holds(cluster, placing, pods is None)),
            *_queueing(cluster, codes, placing if pods is None else None),
            *_loose_groups(codes, concerned),
            *(_aside(aside) if aside else ()),
        ]

    evicts = bool(stopped) or any(pod.node for pod in moving)
    unread = unread_kinds(snapshot, concerned, evicts=evicts, scores="default-scores" in codes)
    caveats = applying(answer.caveats, {pod.name for pod in concerned}, unread)
    alerts = {answer.alert, *(remark.alert for remark in remarks)}
    changes: dict[str, Any] = {
        "_sentence": _summary(answer.summary, remarks),
        "_alerts": frozenset(alerts),
        "alert": next((alert for alert in get_args(Alert) if alert in alerts), None),
        "caveats": tuple(each for each in caveats if not (all_fit and weight_of(each) == Weight.REFUSAL)),
    }
    return replace(answer, **changes)


def _summary(own: str, remarks: Sequence[Remark]) -> str:
    first, *rest = sentences_in(own)
    leads = [remark.words for remark in remarks if remark.leads]
    clauses = [remark.words for remark in remarks if not remark.leads]
    for subject, pronoun in {"the edit ": "it ", "the edits ": "they "}.items():
        if clauses and first.lower().startswith(subject) and clauses[0].startswith(subject):
            clauses[0] = clauses[0].replace(subject, pronoun, 1)
    if leads and len(clauses) + len(rest) > 1:
        # The first sentence is no all-clear, so the answer need not carry its remarks in one sentence.
        others = [remark.words for remark in remarks if not remark.leads]
        return " ".join([*map(_as_sentence, leads), own, *map(_as_sentence, others)])
    return " ".join([*map(_as_sentence, leads), "; ".join([first.removesuffix("."), *clauses]) + ".", *rest])


def _as_sentence(words: str) -> str:
    return f"{words if words.startswith('kube-') else capitalised(words)}."


def _doubts(caveats: Sequence[Caveat]) -> Iterator[Remark]:
    codes = {caveat.code for caveat in caveats}
    if is_missed(caveats):
        yield Remark(MISSES)
    yield from (remark for code, remark in _BY_CODE.items() if code in codes)


def _gaps(cluster: Cluster) -> Iterator[Remark]:
    """Says what the input lacks. A cluster typed for planning, with no sign of a dump, needs no running pods."""
    snapshot, baseline = snapshot_of(cluster), baseline_of(cluster)
    codes = {caveat.code for caveat in snapshot.gaps}
    if not any(each.pods or any(workloads_of(each.store)) for each in (baseline, snapshot)):
        yield Remark("the input has no pods at all, so every node counts as empty", "incomplete", True)
    elif "missing-pods" in codes or ("workloads-without-pods" in codes and _has_live_nodes(baseline)):
        which = "lacks some pods" if any(baseline.residents) else "has no running pods"
        yield Remark(f"the input {which}, so the room that they hold counts as free", "incomplete", True)
    elif codes & {"partial-dump", "missing-objects"}:
        yield Remark("the input may be incomplete")
    if codes & {"unknown-kind", "unknown-kind-applied"}:
        yield Remark("objects of a kind that podfit does not know are left out")


def _has_live_nodes(snapshot: Snapshot) -> bool:
    return any(node.source.metadata.uid for node in snapshot.nodes)


def _rollouts(cluster: Cluster) -> Iterator[Remark]:
    codes = {caveat.code for change in cluster.changes for caveat in change.caveats}
    if codes & {"rollout-end", "rollout-skipped"} or any(map(unpatched_by, cluster.changes)):
        yield Remark("this supposes that the rollout finishes")


def _narrowing(
    snapshot: Snapshot,
    pods: PodChoice | None,
    nodes: NodeChoice | None,
    placing: Sequence[Pod] | None,
    stopped: Sequence[Pod],
) -> Iterator[Remark]:
    if pods is not None:
        names = {pod.name for pod in placing or ()}
        left = {pod.name for pod in snapshot.pending} - names if placing is not None else set()
        count = counted(len(left), "other " * bool(names) + "pending pod")
        others = f", which leaves out {count}" if left else ""
        if ran := sum(pod.name in left for pod in stopped):
            others += f" ({ran:,} running before)"
        yield Remark(f"only {_choice_in_words(pods, 'pods')} asked about{others}")
    if nodes is not None:
        yield Remark(f"of the nodes, only {_choice_in_words(nodes, 'nodes')} tried")


def _choice_in_words(choice: PodChoice, noun: str) -> str:
    """Ends in "was" or "were". An iterator has been used up, and is not spelt out."""
    items = [choice] if isinstance(choice, str | Mapping) else choice if isinstance(choice, Sequence) else ()
    names = [
        ",".join(f"{key}={value}" for key, value in each.items()) if isinstance(each, Mapping) else each
        for each in items
    ]
    if not names:
        return f"the chosen {noun} were"
    return f"{quoted(names, most=3)} {verb(len(names), 'was', 'were')}"


def _holds(cluster: Cluster, placing: Sequence[Pod], is_everyone: bool) -> Iterator[Remark]:
    if released := sum(pod.state == "held" and not waits_for_kueue(pod) for pod in placing):
        yield Remark(
            f"this supposes that {counted(released, 'held pod')} {verb(released, 'is', 'are')} released"
        )
    # Those that the edits get refused lead the summary.
    names = {pod.name for pod in (*placing, *effects.refused_by_edits(cluster))}
    held = [pod for pod in snapshot_of(cluster).waiting if pod.state == "held" and pod.name not in names]
    if held and is_everyone:
        which = f"{'such as ' * (len(held) > 1)}`{held[0].name}`: {held[0].held_by}"
        yield Remark(f"{counted(len(held), 'held pod')} {verb(len(held), 'is', 'are')} left out ({which})")


def _queueing(cluster: Cluster, codes: set[str], everyone: Sequence[Pod] | None) -> Iterator[Remark]:
    """Yields remarks on Kueue. `everyone` has the pods that the question places, if nothing narrows it."""
    if codes & {"missing-queue", "partial-queues"}:
        yield Remark("the input lacks some of Kueue's objects", "incomplete")
    if "queued-rollout" in codes:
        yield Remark("Kueue's quota is counted only at the rollout's end", "incomplete")
    if "queued-pods-refused" in codes:
        yield Remark("the API server would refuse a queued job's pods", "blocked")
    if codes & {"first-flavor", "head-of-line", "queue-order"}:
        yield Remark("Kueue's own order or choice of flavor may keep a job from starting")
    before, placing = baseline_of(cluster).pods, set(everyone or ())
    left = (pod for pod in snapshot_of(cluster).waiting if everyone is not None and pod not in placing)
    tickets = ((pod.profile.ticket, pod.name in before) for pod in left if waits_for_kueue(pod))
    if new := {f"`{t.job.title}`": None for t, is_old in tickets if t and not (is_old and t.job.exists)}:
        yield Remark(
            f"name {listed(new, most=3)} in `pods=` to ask whether Kueue admits what is new", "incomplete"
        )


def _loose_groups(codes: set[str], pods: Sequence[Pod]) -> Iterator[Remark]:
    if any(pod.groups for pod in pods):
        yield from (Remark(words, "incomplete") for code, words in _LOOSE_GROUPS.items() if code in codes)


def _aside(backlog: Backlog) -> Iterator[Remark]:
    pods, are = counted(len(backlog.pods), "pending pod"), verb(len(backlog.pods), "is", "are")
    if backlog.is_timed_out:
        yield Remark(f"{pods} that found no place in the time {are} set aside", "incomplete")
    elif backlog.pods:
        yield Remark(f"{pods} {'with' if backlog.is_proved else 'that found'} no place {are} set aside")
