"""Making room in words: the sentence, the caveats, the scheduler beside it, and what is in the way."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from podfit.asking.effects import Remark, harms_in, taints_of_edits
from podfit.asking.hazards import lost_scratch, short_stays
from podfit.asking.staying import Stay
from podfit.cluster.cluster import Cluster
from podfit.devices.gpus import gpus_held
from podfit.edits.clearing import MARK
from podfit.edits.restarts import restarts, restarts_in_words
from podfit.edits.succession import successor_doubts
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import capitalised, counted, every, listed, quoted, share, verb
from podfit.questions.make_room.edit_space import RoomSpace, Search
from podfit.questions.make_room.goal import Goal, Remedy, pods_of
from podfit.questions.make_room.scheduling import Baseline, Outcome
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.effort import attempt
from podfit.solve.core.replay import namesakes
from podfit.solve.displacement.oracle import place_most
from podfit.solve.optimize.driver import Optimizer
from podfit.views.blocks import Block, Text
from podfit.views.explain.obstacles import obstacles_of
from podfit.views.explain.proof import at_least, proof_ending, undecided
from podfit.views.explain.stranded import explain_stranded, workloads_in_words
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import budget_doubts

_DOING = {"move": "moving pods", "preempt": "preempting pods", "lift": "lifting taints"}
HOW_TO_GO_ON = (
    f"The taint `{MARK}` keeps successors off the room, and the waiting pods keep a toleration of it. If a command "
    "fails, remove its cause and go on from that command. To stop instead, run the last one, which lifts the taint."
)


def actions(snapshot: Snapshot, taints: int, moved: Sequence[Pod], preempted: Sequence[Pod]) -> str:
    """Returns words such as `lifting 1 taint and moving 3 pods (4 GPUs)`."""

    def evicting(action: str, pods: Sequence[Pod]) -> list[str]:
        gpus = gpus_held(snapshot, pods)
        words = f"{action} {counted(len(pods), 'pod')}" + f" ({counted(gpus, 'GPU')})" * bool(gpus)
        return [words] if pods else []

    lifting = [f"lifting {counted(taints, 'taint')}"] * bool(taints)
    return listed([*lifting, *evicting("moving", moved), *evicting("preempting", preempted)])


def sentence(
    goal: Goal,
    search: Search,
    allow: Collection[Remedy],
    done: str,
    harms: Sequence[str],
    outcome: Outcome | None,
) -> str:
    count, least = len(goal.waiting), goal.measured(search.bound)
    who = every(count, "pending pod")
    bound = at_least(counted(least, "GPU" if goal.measure == "gpus" else "pod")) * bool(least)
    if not count:
        return "There is no pending pod to make room for."
    if search.verdict == "unknown":
        return undecided("a way to make room", bound=bound)
    if search.best is None:
        means = listed((words for remedy, words in _DOING.items() if remedy in allow), joiner="or")
        return f"No way of {means} lets {who} start."
    words = f"{done} lets {who} start" if done else f"{who} {verb(count, 'fits', 'fit')} with no change"
    if search.is_proved and done:
        words += proof_ending("the least disruption", is_proved=True).removesuffix(".")
    clauses = [capitalised(words)]
    if restarting := restarts_in_words(restarts(goal.snapshot, pods_of(goal.evicted(search.best)))):
        clauses.append(f"that {restarting}")
    clauses += harms
    if outcome and (outcome.stranded or outcome.victims):
        clauses.append("kube-scheduler's own choices may spoil it")
    ending = "." if search.is_proved else proof_ending("the least disruption", is_proved=False, bound=bound)
    return "; ".join(clauses) + ending


def harms(snapshot: Snapshot, evicted: Sequence[Pod], preempted: Sequence[Pod]) -> list[Remark]:
    """Returns what the first sentence must say of the evictions' outcome."""
    waits = Remark(f"the preempted {verb(len(preempted), 'pod', 'pods')} may stay pending")
    return [*[waits] * bool(preempted), *harms_in(losses(snapshot, evicted))]


def losses(snapshot: Snapshot, evicted: Sequence[Pod]) -> Iterator[Caveat]:
    """Yields caveats on what these evictions may cost besides a restart."""
    yield from successor_doubts(snapshot, evicted)
    yield from lost_scratch(evicted)


def caveats(
    goal: Goal, evicted: Sequence[Pod], preempted: Sequence[Pod], outcome: Outcome | None
) -> Iterator[Caveat]:
    snapshot = goal.snapshot
    yield from (*budget_doubts(snapshot, evicted), *losses(snapshot, evicted))
    yield from short_stays(snapshot, [pod for pod in evicted if pod not in preempted])
    members = snapshot.derive(Filters).groups.members
    for spec, gone in Counter(spec for pod in preempted for spec in pod.groups).items():
        if 0 < sum(pod.state == "running" for pod in members[spec]) - gone < spec.minimum:
            text = f"Preempting leaves the group `{spec.title}` below its minimum of {spec.minimum:,}."
            yield Caveat("group-below-minimum", text, Weight.DISRUPTION)
    if outcome is None:
        yield Caveat(
            "scheduler-order", "The time ran out before kube-scheduler's own choices were simulated."
        )
    elif outcome.stranded or outcome.victims:
        harms = [f"leaves {workloads_in_words(outcome.stranded)} pending"] if outcome.stranded else []
        harms += [f"preempts {quoted(outcome.victims)}"] * bool(outcome.victims)
        text = f"kube-scheduler chooses the nodes itself. In a simulation of this plan it {listed(harms)}."
        yield Caveat("scheduler-order", text, Weight.DISRUPTION if evicted else Weight.ALL_CLEAR)


def beside_the_scheduler(goal: Goal, outcome: Outcome | None, baseline: Baseline | None) -> Iterator[Block]:
    if outcome and not (outcome.stranded or outcome.victims):
        yield Text(
            "After the commands, kube-scheduler finds a node for every pod that needs one.", "Simulated."
        )
    if baseline is None:
        return
    started, victims, _, budgets = baseline
    starts = every(started, "pending pod") if started == len(goal.waiting) else "no pod"
    if 0 < started < len(goal.waiting):
        starts = share(started, len(goal.waiting), "pending pod")
    body = f"It starts {starts}, by {actions(goal.snapshot, 0, (), victims)}" if victims else ""
    if victims and not started:
        body = f"It starts no pod, even after {actions(goal.snapshot, 0, (), victims)}"
    body += f", and exceeds the budget of {quoted(budgets)}" * bool(budgets)
    if marked := [pod for pod in victims if do_not_disrupt(pod.source, goal.snapshot)]:
        body += f". That disrupts {workloads_in_words(marked)} marked do-not-disrupt"
    if daemons := [pod for pod in victims if pod.is_daemon]:
        body += f". That evicts {workloads_in_words(daemons, 'DaemonSet pod')}, which podfit never does"
    yield Text(f"{body or f'It preempts no pod, and starts {starts}'}.", "kube-scheduler's own preemption.")


def obstructing(goal: Goal, kept: Mapping[Pod, Stay]) -> dict[Pod, Stay]:
    """Returns the pods that must stay on nodes which could otherwise take a waiting pod."""
    filters, state = goal.snapshot.derive(Filters), State(goal.snapshot, frozenset(goal.taints))
    nodes = set()
    with attempt():
        for pod in {filters.class_of(pod): pod for pod in goal.waiting}.values() if kept else ():
            for node, found in obstacles_of(pod, state).items():
                if found and not any(not o.request and (o.lasting or o.taints) for o in found):
                    nodes.add(node.name)
    return {pod: reason for pod, reason in kept.items() if pod.node in nodes}


def in_the_way(cluster: Cluster, goal: Goal, kept: Mapping[Pod, Stay]) -> list[Block]:
    """Explains an infeasible answer by what stays, and by the first of: room, successors, budgets."""
    blocks: list[Block] = []
    if kept:
        first = dict(reversed([*kept.values()]))
        counts = Counter(cause for cause, _ in kept.values()).most_common()
        body = " ".join(f"{cause.capitalize()} ({count:,}): {first[cause]}" for cause, count in counts)
        blocks.append(Text(body, f"{counted(len(kept), 'pod')} in the way must stay."))
    with attempt():
        blocks += _shortage(cluster, goal)
    return blocks


def _shortage(cluster: Cluster, goal: Goal) -> Iterator[Block]:
    opened, own = goal.after(goal.costs), taints_of_edits(cluster)
    daemons = goal.daemons_started(opened) if goal.taints else []
    most = place_most(opened, goal.waiting, ahead=daemons, rounds=1)
    if most.stranded:
        gone = actions(goal.snapshot, len(goal.taints), pods_of(goal.evictions), ())
        if gone:
            yield Text(
                f"The numbers below are those after {gone.replace('moving', 'evicting')}.",
                "All that may go is not enough.",
            )
        if daemons:
            yield Text(f"Lifting starts {workloads_in_words(daemons, 'DaemonSet pod')}, which must fit too.")
        start = State(opened)
        yield from explain_stranded(start, most.required, most.plan, is_proved=most.optimal, kept=own).words()
        return
    preempting = replace(
        goal, evictions=[replace(each, preempts=True) for each in goal.evictions], may_move=False
    )
    search = Optimizer(RoomSpace(cluster, preempting))
    search.solve(1)
    if search.best and search.result:
        after, evicted = search.result.after, pods_of(preempting.evicted(search.best))
        found = place_most(after, evicted, ahead=goal.waiting, start=search.result.plan, rounds=1)
        yield Text(
            f"Evicting {workloads_in_words(evicted)} would make the room.",
            "Not every successor would have a place.",
        )
        yield from explain_stranded(
            State(after), namesakes(after, evicted), found.plan, is_proved=False, kept=own
        ).words()
    elif goal.budgets and search.verdict == "infeasible":
        names = listed(f"`{name}` (which allows {-cut.least:,})" for name, cut in goal.budgets.items())
        yield Text(f"The room would take more evictions than {names}.", "Disruption budgets are in the way.")
