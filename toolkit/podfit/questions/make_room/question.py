"""The entry point of `make_room`, and its answer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import get_args

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.evicted import with_stranding_evictions
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.staying import Stay
from podfit.asking.taint_patterns import Protect, idle_patterns, liftable, patterns_in
from podfit.asking.taint_subjects import every_taint
from podfit.asking.waiting import waiting_sentence
from podfit.cluster.binding import Devices, Nodes, bind
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of, with_changes, without_taints
from podfit.edits.arguments import one_of, texts
from podfit.edits.changes import Changes
from podfit.edits.clearing import MARK, Clearing
from podfit.edits.scripts import runnable
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod
from podfit.questions.make_room import wording
from podfit.questions.make_room.edit_space import RoomSpace, Search
from podfit.questions.make_room.goal import Goal, Measure, Remedy, evictions_for, outranking, pods_of
from podfit.questions.make_room.scheduling import outcome_of, preemption_baseline
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.solve.core.replay import namesakes, replayed
from podfit.solve.displacement.oracle import Displacement, place_most
from podfit.solve.optimize.driver import Optimizer
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table, Text
from podfit.views.frames.cluster import frame_of, taint_rows
from podfit.views.frames.moves import moves_pictures
from podfit.views.frames.placements import picks_frame, placements_frame
from podfit.workloads.lookup import PodChoice, choices_in, members_of, select_pods


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Room(Answer):
    verdict: Verdict
    moves: pl.DataFrame
    """`pod`, `from_node`, `node`, `order`, `workload`, for each evicted pod. A preempted pod has no `node`."""
    taints: pl.DataFrame
    """The taints to lift."""
    placements: pl.DataFrame
    """Where the waiting pods go. Its `order` and that of `moves` are one sequence."""
    devices: pl.DataFrame
    cost: int | None
    """The GPUs or the pods that restart, or None if no way was found."""
    lower_bound: int | None
    """No way costs less. It is None if there is no way."""
    optimal: bool
    """Whether it is proved that no way costs less, or costs the same with fewer pods or taints."""
    confirmed: bool
    """Whether kube-scheduler, simulated under the commands, places every pod that needs it and preempts no other."""
    baseline_cost: int | None
    """What kube-scheduler's own preemption costs, or None if it does not start all the pods."""
    kept: pl.DataFrame
    """`pod`, `node`, `cause`, `reason`, for each pod that must stay on a node that could otherwise serve."""
    cluster: Cluster
    """The cluster with the taints lifted and the pods evicted or moved. The waiting pods are still pending."""
    commands: list[str]
    _cluster: Cluster
    _waiting: tuple[str, ...]
    _words: tuple[Block, ...]
    _clearing: tuple[Clearing, Sequence[Pod]]

    def _blocks(self) -> Sequence[Block]:
        before, blocks = snapshot_of(self._cluster), list(self._words)
        tables = {
            "Taints to lift": self.taints,
            "Evictions": self.moves.select("pod", "from_node", "node"),
            "The waiting pods": self.placements.select("pod", "node"),
        }
        blocks += [Table(title, frame) for title, frame in tables.items() if len(frame)]
        arrivals = self.placements.filter(pl.col("pod").is_in(list(before.pods)))
        left = frame_of(zip(self._waiting), pod=str).join(arrivals, on="pod", how="anti")
        pods = pl.concat([self.moves, arrivals, left], how="diagonal")
        # No place is sought for a preempted pod, and with no way found none is placed. Some may fit.
        word = "preempted" if self.verdict == "feasible" else "pending"
        blocks += moves_pictures(before, snapshot_of(self.cluster), pods, self.devices, word)
        if self.commands:
            changes = self.cluster.changes[len(self._cluster.changes) :]
            notes = dict.fromkeys(note for change in changes for note in change.notes)
            blocks += [Commands("To make the room", tuple(self.commands)), *map(Text, notes)]
        return blocks


def make_room(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    allow: Remedy | Iterable[Remedy] = "move",
    cost: Measure = "gpus",
    protect: Protect = None,
    keep: PodChoice | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Room:
    """Find the least disruption that lets the pending pods, or those in `pods`, start.

    `allow` lists what may be done: "move" evicts pods whose successors have a place, "preempt" evicts pods of
    lower priority, which may stay pending, and "lift" lifts taints, but for those in `protect`. `cost` counts the
    "gpus" or the "pods" that restart. Fewer pods, and then fewer taints, break ties. The running pods in `keep` stay.

    >>> import podfit as pf
    >>> answer = pf.make_room(pf.example("fragmented"))
    >>> answer.verdict, answer.cost, answer.optimal
    ('feasible', 4, True)
    """
    given, remedies = cluster, _remedies(allow)
    one_of(cost, "cost", Measure)
    pods = choices_in(pods, "pods") if isinstance(pods, Iterator) else pods
    protect = None if protect is None else patterns_in(protect)
    keep = choices_in(keep, "keep") if isinstance(keep, Iterator) else keep
    with answering(cluster, timeout, edits=True):
        cluster = with_stranding_evictions(cluster, pods)
        snapshot = snapshot_of(cluster)
        waiting, widened = with_whole_groups(snapshot, select_pods(snapshot, pods))
        staying = frozenset(members_of(snapshot, keep) if keep else ())
        goal, search, kept = search_for_room(cluster, waiting, remedies, cost, protect, staying)
        lifted, evictions = goal.lifted(search.best or ()), goal.evicted(search.best or ())
        with time_share(Share.ASIDE):
            best = _with_successors(goal, search)
        steps, evicted = _successors_first(best, pods_of(evictions))
        moved = [pod for pod in evicted if pod.name in best.nodes]
        preempted = [pod for pod in evicted if pod.name not in best.nodes]
        clearing, outcome, words = _clearing(waiting, evicted, best), None, list[Block]()
        with time_share(Share.ATTEMPT):
            kept = wording.obstructing(goal, kept) if search.best != frozenset() else {}
            if search.verdict == "infeasible":
                words += wording.in_the_way(cluster, goal, kept)
        if search.result:
            with time_share(Share.ATTEMPT):
                outcome = outcome_of(snapshot, best.after, clearing, [*waiting, *moved])
        baseline = preemption_baseline(snapshot, waiting)
        is_stuck = search.verdict == "infeasible" or bool(search.best)
        # With all but one pod said to have a place, it speaks only if waiting lets all start.
        waiting_helps = waiting_sentence(snapshot, waiting, len(waiting) - 1) if is_stuck else ""
    after = without_taints(cluster, lifted)
    early = outcome.early if outcome else [pod for pod in waiting if pod.state == "pending"]
    if evicted:
        marking = [*clearing.marking()]
        # The marks go on first, or other pods would take the lifted nodes. Lifting an old mark would remove them.
        if lifted and all(taint.key != MARK for taint in lifted):
            after, marking = _preceded(after, len(cluster.changes), marking), []
        commands = [*marking, *clearing.commands(early)]
        after = _with_evictions(after, steps, clearing, commands)
    placed = placements_frame(steps)
    done = wording.actions(snapshot, len(lifted), moved, preempted)
    harms = wording.harms(snapshot, evicted, preempted)
    sentence = wording.sentence(goal, search, remedies, done, [each.words for each in harms], outcome)
    if waiting_helps:
        sentence = f"{sentence.removesuffix('.')}; {waiting_helps[0].lower()}{waiting_helps[1:]}"
    is_baseline_whole = baseline is not None and baseline.started == len(waiting)
    answer = Room(
        question=call_text(
            "make_room",
            pods=pods,
            allow=None if remedies == ["move"] else remedies,
            cost=None if cost == "gpus" else cost,
            protect=protect,
            keep=keep,
        ),
        caveats=(
            *caveats_for(snapshot, waiting),
            *(caveats_for(best.after, list(best.plan.placed)) if search.best else ()),
            *(wording.caveats(goal, evicted, preempted, outcome) if search.result and waiting else ()),
            *idle_patterns("protect", protect or (), every_taint(snapshot)),
        ),
        verdict=search.verdict,
        alert=next((each.alert for each in harms if each.alert), None),
        moves=_moves(evicted, placed),
        taints=taint_rows(snapshot, lifted),
        placements=placed.filter(~pl.col("pod").is_in([pod.name for pod in evicted])),
        devices=picks_frame(steps),
        _waiting=tuple(pod.name for pod in waiting),
        cost=goal.measured(search.cost) if search.result else None,
        lower_bound=None if search.verdict == "infeasible" else goal.measured(search.bound),
        optimal=search.is_proved and search.verdict == "feasible",
        confirmed=outcome is not None and not (outcome.stranded or outcome.victims),
        baseline_cost=(baseline.gpus if cost == "gpus" else len(baseline.victims))
        if baseline and is_baseline_whole
        else None,
        kept=frame_of(
            ((p.name, p.node, *why) for p, why in kept.items()), pod=str, node=str, cause=str, reason=str
        ),
        cluster=after,
        commands=after.changes[len(cluster.changes) :].commands,
        _cluster=cluster,
        _clearing=(clearing, early),
        _sentence=f"{sentence} {widened}".rstrip(),
        _words=(*words, *(wording.beside_the_scheduler(goal, outcome, baseline) if done or words else ())),
    )
    return headlined(
        answer, given, timeout, pods=pods, placing=waiting, moving=evicted, all_fit=search.best == frozenset()
    )


def clearing_of(answer: Room) -> tuple[Clearing, Sequence[Pod]]:
    """Returns what the answer's commands are written from: its clearing, and the pods that the marks wait for."""
    return answer._clearing  # noqa: SLF001


def search_for_room(
    cluster: Cluster,
    waiting: Sequence[Pod],
    allow: Sequence[Remedy],
    measure: Measure,
    protect: Protect,
    keep: frozenset[Pod],
) -> tuple[Goal, Search, dict[Pod, Stay]]:
    """Searches for most of the time that is left. It also returns why the pods that are no option stay."""
    snapshot = snapshot_of(cluster)
    taints = liftable(snapshot, protect) if "lift" in allow else []
    goal, kept = Goal(snapshot, waiting, (), taints, measure, "move" in allow), dict[Pod, Stay]()
    search = Optimizer(RoomSpace(cluster, goal))
    if not waiting:
        search.offer(frozenset(), Displacement("feasible", snapshot))
    with attempt(Share.MAIN):
        # On a large cluster, one packing takes less time than listing what may be evicted.
        if waiting and not search.works(frozenset(), 0):
            evictions, kept = evictions_for(snapshot, waiting, allow, keep=keep)
            goal = replace(goal, evictions=evictions)
            search = Optimizer(RoomSpace(cluster, goal))
            search.solve()
        if search.verdict == "infeasible" and "preempt" in allow and _ranks_differ(waiting):
            # Until the wider search has ended, it is unknown whether there is a way.
            refuted, search = (goal, search), Optimizer(RoomSpace(cluster, goal))
            wider, still_kept = evictions_for(
                snapshot, waiting, allow, _needy_preemptors(cluster, goal), keep=keep
            )
            if is_wider := any(each.only_for for each in wider):
                goal = replace(goal, evictions=wider)
                search = Optimizer(RoomSpace(cluster, goal))
                search.solve()
            if is_wider and search.best is not None:
                return goal, search, still_kept
            goal, search = refuted
    return goal, search, kept


def _ranks_differ(waiting: Sequence[Pod]) -> bool:
    return len({(pod.profile.priority, pod.profile.spec.preemption_policy == "Never") for pod in waiting}) > 1


def _needy_preemptors(cluster: Cluster, goal: Goal) -> Callable[[int], Sequence[Pod]]:
    """Maps a priority to the waiting pods that may preempt it, or to none if the goal's own options start those."""

    @cache
    def unless_they_start(pods: tuple[Pod, ...]) -> Sequence[Pod]:
        search = Optimizer(RoomSpace(cluster, replace(goal, waiting=pods)))
        search.solve(2 if pods else 0)
        return pods if search.best is None else ()

    return cache(lambda priority: unless_they_start(outranking(goal.waiting, priority)))


def _remedies(allow: Remedy | Iterable[Remedy]) -> list[Remedy]:
    given = texts(allow, "of 'move', 'preempt' and 'lift' in allow=")
    for word in given:
        if word not in get_args(Remedy):
            raise InputError(f"allow cannot have {word!r}.{suggestion(word, get_args(Remedy))}")
    return [remedy for remedy in get_args(Remedy) if remedy in given]


def _with_successors(goal: Goal, search: Search) -> Displacement:
    """Returns the incumbent. Where moves are allowed too, a preempted pod that has a place counts as moved."""
    best = search.result or Displacement("unknown", goal.snapshot)
    victims = pods_of(each for each in goal.evicted(search.best or ()) if each.preempts and goal.may_move)
    if all(pod.name in best.nodes for pod in victims):
        return best
    more = place_most(best.after, victims, ahead=best.required, start=best.plan, rounds=1)
    return best._replace(plan=more.plan) if more.plan.placed.keys() >= set(best.required) else best


def _successors_first(best: Displacement, evicted: Sequence[Pod]) -> tuple[Sequence[Step], list[Pod]]:
    """Returns the steps, with the successors' first if they can be, and the evicted pods in the order of theirs."""
    names = {pod.name for pod in evicted}
    plan = replayed(sorted(best.plan.steps, key=lambda step: step.pod.name not in names), State(best.after))
    steps = (plan or best.plan).steps
    order = {step.pod.name: number for number, step in enumerate(steps)}
    return steps, sorted(evicted, key=lambda pod: order.get(pod.name, len(steps)))


def _clearing(waiting: Sequence[Pod], evicted: Sequence[Pod], best: Displacement) -> Clearing:
    nodes = best.nodes
    homes = {pod.name: nodes[pod.name] for pod in waiting if pod.name in nodes}
    left = {pod.node or "" for pod in evicted if nodes.get(pod.name) != pod.node}
    vacated = sorted(best.after.node_by_name.keys() & left.difference(homes.values()))
    class_of = best.after.derive(Filters).class_of
    are_alike = not evicted or len({class_of(pod) for pod in namesakes(best.after, waiting)}) == 1
    return Clearing(waiting, homes, are_alike, vacated, evicted)


def _preceded(cluster: Cluster, at: int, commands: Sequence[str]) -> Cluster:
    """Returns the cluster with these commands before those of one of its changes."""
    snapshot, changes = snapshot_of(cluster), [*cluster.changes]
    changes[at] = replace(changes[at], commands=(*runnable(snapshot.store, commands), *changes[at].commands))
    return Cluster(snapshot, baseline_of(cluster), Changes(changes))


def _with_evictions(
    cluster: Cluster, steps: Sequence[Step], clearing: Clearing, commands: Sequence[str]
) -> Cluster:
    """Returns the cluster after the evictions. A successor whose turn follows a waiting pod's stays pending."""
    nodes: dict[str, str | None] = {pod.name: None for pod in clearing.evicted}
    devices = {}
    for pod, node, picks in steps:
        if node and pod.name not in nodes:
            break
        if node:
            nodes[pod.name] = node.name
            devices[pod.name] = [(claim, request.name, device.id) for claim, request, device in picks]
    return with_moves(cluster, nodes, {name: own for name, own in devices.items() if own}, clearing, commands)


def with_moves(
    cluster: Cluster, nodes: Nodes, devices: Devices, clearing: Clearing, commands: Sequence[str]
) -> Cluster:
    """Returns the cluster with the clearing's pods evicted or moved, as one change that has these commands."""
    store, change = bind(snapshot_of(cluster), nodes, devices)
    notes = [wording.HOW_TO_GO_ON]
    if any(pod.planned for pod in (*clearing.waiting, *clearing.evicted)):
        notes.append("The commands leave out pods that do not exist yet. Create the waiting ones afterwards.")
    caveats = (*change.caveats, *wording.losses(snapshot_of(cluster), clearing.evicted))
    change = replace(change, commands=tuple(commands), notes=tuple(notes), caveats=caveats)
    return with_changes(cluster, store, change)


def _moves(evicted: Sequence[Pod], placed: pl.DataFrame) -> pl.DataFrame:
    places = {pod: (node, order) for pod, node, order, _ in placed.iter_rows()}
    rows = ((pod.name, pod.node, *places.get(pod.name, (None, None)), pod.workload) for pod in evicted)
    return frame_of(rows, pod=str, from_node=str, node=str, order=int, workload=str)
