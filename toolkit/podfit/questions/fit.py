"""Where could this pod go now, and why not elsewhere?"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl
from msgspec.structs import replace

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.headline import answering, headlined
from podfit.asking.waiting import without_terminating
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.displace import evict
from podfit.model import api
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted, listed, quoted, share
from podfit.rules.filters import Filters
from podfit.rules.pod_groups import PodGroups
from podfit.rules.rule import Obstacle
from podfit.rules.state import State, Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan
from podfit.solve.deciding import best_placement, decide
from podfit.solve.members import nodes_with_group
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.groups import waits_for_its_group
from podfit.views.explain.obstacles import needs_sentence, why_not
from podfit.views.explain.queues import QueueReport, lacks_quota, queue_report
from podfit.views.explain.stranded import why_left
from podfit.views.explain.way_out import way_out
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import picks_frame, reasons_frame, reasons_picture, scene_pictures
from podfit.views.nodes.scene import Scene
from podfit.workloads.kueue.queueing import waits_for_kueue
from podfit.workloads.lookup import find_pod
from podfit.workloads.resolve import resolve


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Answer):
    pod: str
    verdict: Verdict
    feasible_nodes: list[str]
    unknown_nodes: list[str]
    """The nodes that were not tried before the time ran out."""
    reasons: pl.DataFrame
    """Every reason on every other node: `pod`, `node`, `rule`, `reason`."""
    devices: pl.DataFrame
    """What kube-scheduler would allocate on each feasible node."""
    queued: pl.DataFrame
    """Where its job stands with Kueue, as in `Check.queued`. It is empty for a pod that does not wait there."""
    _queues: QueueReport
    _cluster: Cluster
    _snapshot: Snapshot
    _explanation: str

    def requests(self, node: str) -> list[str]:
        """Return the requests that kube-scheduler would serve on a feasible node, such as `gpu/hopper`."""
        known = self._snapshot.node_by_name
        if node not in known:
            raise InputError(f"There is no node {node!r}.{suggestion(str(node), known)}")
        served = self.devices.filter(pl.col("node") == node).unique(["claim", "request"], maintain_order=True)
        return served["request"].to_list()

    def _blocks(self) -> Sequence[Block]:
        blocks: list[Block] = [
            *self._queues.blocks(),
            *([Text(self._explanation)] if self._explanation else []),
        ]
        scene = Scene(self._snapshot, unplaced=[self.pod], word="pending")
        if scene.gpus_asked(scene.pod(self.pod)):
            blocks += scene_pictures(scene)[:1]
        if len(self.devices):
            served = self.devices.group_by("node", "request", "rank", maintain_order=True).agg("device")
            blocks.append(Table("Devices that it would get", served))
        if len(self.reasons):
            blocks.append(Table("Reasons", _by_reason(self.reasons)))
        if self._snapshot.nodes and not self.unknown_nodes:
            blocks.append(reasons_picture(self._snapshot, [self.pod], self.reasons))
        return blocks


def fit(cluster: Cluster, pod: str, *, timeout: float = DEFAULT_TIMEOUT) -> Fit:
    """Test one pod against every node as things stand. Other pending pods count only by their nominations.

    A member of a group fits only on the nodes with which its group can start.
    A workload's name stands for one of its pods. A running pod is taken off its node first.

    >>> import podfit as pf
    >>> pf.fit(pf.example("gpu-cluster"), "ml/train-2").summary
    '`ml/train-2` fits on no node.'
    """
    asked = find_pod(snapshot_of(cluster), pod)
    snapshot, subject = _as_waiting(snapshot_of(cluster), asked)
    filters, state = snapshot.derive(Filters), State(snapshot)
    alone: dict[Node, list[Obstacle]] = {}
    steps: list[Step] = []
    explanation, mates = "", filters.groups.mates([subject])
    is_grouped = bool(mates or filters.groups.unstarted([Step(subject, node) for node in snapshot.nodes[:1]]))
    obstacles, queues = {} if is_grouped else alone, QueueReport()
    with answering(cluster, timeout), suppress(OutOfTimeError):
        allocates = filters.allocates(subject)
        for node, found in filters.obstacles_by_node(subject, state):
            if allocates and not found:
                steps += filter(None, [filters.admit(subject, node, state)])
            alone[node] = found
        if is_grouped:
            _narrow_to_group(subject, state, alone, obstacles)
        if subject.profile.ticket:
            queues = _queue_report([subject, *mates], state, fits=not all(obstacles.values()))
        explanation = "" if lacks_quota(subject, state) else _explanation(subject, mates, state, obstacles)
    feasible = [node for node, found in obstacles.items() if not found]
    unknown = [node.name for node in snapshot.nodes if node not in obstacles]
    sentence = _sentence(asked, feasible, len(snapshot.nodes), len(unknown), is_grouped)
    answer = Fit(
        question=call_text("fit", pod),
        caveats=(*caveats_for(snapshot, [subject]), *queues.caveats),
        pod=subject.name,
        verdict="feasible" if feasible else "unknown" if unknown else "infeasible",
        feasible_nodes=[node.name for node in feasible],
        unknown_nodes=unknown,
        reasons=reasons_frame({subject: obstacles}),
        devices=picks_frame(step for step in steps if step.node and obstacles.get(step.node) == []),
        queued=queues.frame,
        _queues=queues,
        _cluster=cluster,
        _snapshot=snapshot,
        _sentence=f"{sentence} {queues.sentence}".rstrip(),
        _explanation=explanation,
    )
    answer = answer.without_caveats("autoscaler") if feasible else answer
    return headlined(
        answer, cluster, timeout, moving=[subject], all_fit=0 < len(feasible) == len(snapshot.nodes)
    )


def _queue_report(pods: Sequence[Pod], state: State, *, fits: bool) -> QueueReport:
    """Reports on the first pod's job, in the best flavors that a short search finds for it."""
    plan = best_placement(state, pods, rounds=2).plan if fits else Plan()
    if fits and pods[0] not in plan.placed:
        plan = decide(state, pods[:1]).plan or plan
    return queue_report(state.after(plan.steps), pods, () if fits else pods[:1])


def _narrow_to_group(
    pod: Pod, state: State, alone: Mapping[Node, list[Obstacle]], obstacles: dict[Node, list[Obstacle]]
) -> None:
    """Fills `obstacles`, with none on the nodes with which the group can start. After a time-out it has only those."""
    nodes, possible = state.snapshot.nodes, set[Node]()
    try:
        possible.update(nodes[index] for index in nodes_with_group(state, pod))
        cause = f"its group `{pod.groups[0].title}` cannot start with it there"
        obstacles |= {node: found or [Obstacle(PodGroups.name, cause)] for node, found in alone.items()}
    finally:
        obstacles |= {node: [] for node in nodes if node in possible}


def _by_reason(reasons: pl.DataFrame) -> pl.DataFrame:
    groups = reasons.group_by("reason", maintain_order=True).agg(pl.col("node"), nodes=pl.len())
    rows = groups.sort("nodes", descending=True, maintain_order=True).rows()
    return frame_of(
        ((why, n, listed(names, most=3)) for why, names, n in rows), reason=str, nodes=int, which=str
    )


def _as_waiting(snapshot: Snapshot, pod: Pod) -> tuple[Snapshot, Pod]:
    if pod.state in ("pending", "held"):
        return snapshot, pod
    if pod.state != "running":
        raise InputError(f"{pod.name} is {pod.state}, so it will not be scheduled again.")
    store = evict(snapshot, [pod], alone=True)
    if not pod.owners:
        store = store.put(
            [replace(pod.source, spec=replace(pod.source.spec, node_name=""), status=api.PodStatus())]
        )
    again = resolve(store, snapshot)
    if pod.name not in again.pods:
        raise InputError(f"{pod.name} would not come back if it left `{pod.node}`.")
    return again, again.pods[pod.name]


def _sentence(pod: Pod, feasible: Sequence[Node], nodes: int, unknown: int, is_grouped: bool) -> str:
    where = quoted((node.name for node in feasible), most=5)
    sentence = f"`{pod.name}` fits on {share(len(feasible), nodes, 'node')}: {where}."
    if not feasible:
        sentence = f"`{pod.name}` fits on no node{' that was tried' * bool(unknown)}."
    if is_grouped and pod.groups:
        sentence = f"With its group `{pod.groups[0].title}`, {sentence}"
    if pod.state == "running":
        sentence = f"{sentence[:-1]}; it runs on `{pod.node}`, and is asked about as if it had left."
    if pod.state == "held" and not waits_for_kueue(pod):
        sentence = f"{sentence[:-1]}; it is held, and will not be scheduled yet: {pod.held_by.rstrip('.')}."
    if unknown:
        sentence += f" The time ran out with {counted(unknown, 'node')} untried."
    return sentence


def _explanation(
    pod: Pod, mates: Sequence[Pod], state: State, obstacles: Mapping[Node, Sequence[Obstacle]]
) -> str:
    if obstacles and all(obstacles.values()) and waits_for_its_group(pod, state):
        return why_left([pod, *mates], state, {}, several=bool(mates)).paragraph
    sentences = [needs_sentence(pod, state, several=False), why_not(obstacles)]
    if all(obstacles.values()):
        sentences.append(way_out(pod, state, obstacles, several=False))
        later = without_terminating(state.snapshot)
        if (
            later
            and pod.name in later.pods
            and later.derive(Filters).first_step(later.pods[pod.name], State(later))
        ):
            sentences.append("Waiting would be enough: it fits once the terminating pods have gone.")
    return " ".join(filter(None, sentences))


def explanation_of(answer: Fit) -> str:
    """Returns the paragraph that says why the pod fits nowhere, or an empty string."""
    return answer._explanation  # noqa: SLF001
