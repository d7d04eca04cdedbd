"""A consolidation in words: its sentence, its caveats, and why the other candidates stay."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from podfit.asking.hazards import lost_scratch, short_stays
from podfit.asking.staying import Cause, Stay
from podfit.edits.displace import movable
from podfit.edits.restarts import restart_caveats, restarts, restarts_in_words
from podfit.edits.succession import successor_doubts
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import capitalised, counted, listed, quoted, share, verb
from podfit.questions.consolidate.baseline import Baseline
from podfit.questions.consolidate.goal import Goal, with_node
from podfit.questions.consolidate.heuristics import Search, try_removing
from podfit.questions.consolidate.node_costs import Cost
from podfit.rules.census import Mask
from podfit.rules.state import State
from podfit.solve.core.effort import attempt
from podfit.solve.displacement.oracle import Displacement
from podfit.views.blocks import Block, Text
from podfit.views.explain.obstacles import needs_sentence, obstacles_of, why_not
from podfit.views.explain.proof import proof_ending, proof_sentence, undecided
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.autoscalers import objection_caveats
from podfit.workloads.budgets import budget_doubts

LIMIT = "max_nodes"
_COUNTED = {"gpus": "GPU", "gpu": "GPU", "cpu": "CPU"}
_WORK_TO_EXPLAIN = 40_000
"""The nodes whose removal is verified just to explain it, times the cluster's nodes and pods."""
_FEW_PODS = 300


@dataclass(frozen=True)
class Saving:
    """Turns the search's whole numbers back into nodes or cost."""

    cost: Cost | None
    unit: Fraction

    def of(self, gain: int) -> float:
        amount = gain * self.unit
        return int(amount) if amount.denominator == 1 else float(amount)

    def words(self, gain: int) -> str:
        if self.cost is None:
            return counted(gain, "node")
        amount, name = self.of(gain), self.cost if isinstance(self.cost, str) else "cost"
        if name in _COUNTED and isinstance(amount, int):
            return counted(amount, _COUNTED[name])
        return f"{amount:,.8g} GiB of memory" if name == "memory" else f"{amount:,.8g} in {name}"


def caveats(
    snapshot: Snapshot, best: Displacement, moved: Sequence[Pod], crowded_out: Sequence[Pod]
) -> Iterator[Caveat]:
    yield from restart_caveats(snapshot, moved, "Removing the nodes")
    yield from budget_doubts(snapshot, moved)
    yield from successor_doubts(snapshot, moved)
    yield from objection_caveats(
        snapshot, (n for n in snapshot.nodes if n.name not in best.after.node_by_name)
    )
    yield from short_stays(snapshot, moved)
    if crowded_out:
        yield Caveat(
            "crowded-out",
            f"Of the pods that are pending and have a place today, {workloads_in_words(crowded_out)} found none "
            "after these moves. Name them in `pods=` to keep room for them.",
        )
    yield from lost_scratch(moved)
    if held := [pod for pod in best.required if pod.state == "held" and snapshot.pods[pod.name].node]:
        yield Caveat(
            "successor-waits",
            f"{workloads_in_words(held)} would have room but be held: {held[0].held_by}.",
            Weight.DISRUPTION,
        )
    if moved:
        yield Caveat(
            "scheduler-order",
            "kube-scheduler may not choose these moves. `simulate(answer.cluster)` says what it would do.",
        )


def sentence(
    snapshot: Snapshot, goal: Goal, search: Search, saving: Saving, moved: Sequence[Pod], crowded_out: int
) -> str:
    count = int(goal.removed(search.best).sum())
    bound = f"No consolidation saves more than {saving.words(goal.total - search.bound)}."
    if not count:
        return "No node can be removed." if search.is_proved else undecided("a node to remove", bound=bound)
    words = f"{capitalised(share(count, len(goal.free), 'node'))} can be removed"
    words += f" by moving {counted(len(moved), 'pod')}" if moved else " without moving a pod"
    words += "" if saving.cost is None else f", saving {saving.words(goal.total - search.cost)}"
    words += f", taking the place of {counted(crowded_out, 'pending pod')}" * bool(crowded_out)
    if restarted := restarts_in_words(restarts(snapshot, moved)):
        return f"{words}; that {restarted}. {proof_sentence('the most', is_proved=search.is_proved, bound=bound)}"
    return words + proof_ending("the most", is_proved=search.is_proved, bound=bound)


def outline(names: Sequence[str], stays: Mapping[str, Stay]) -> Iterator[Block]:
    if names:
        yield Text(f"{quoted(names, most=8)}.", "Remove")
    if stays:
        causes = Counter(stay.cause for stay in stays.values())
        counts = "; ".join(f"{cause} ({count:,})" for cause, count in causes.most_common())
        yield Text(f"{counts}.", f"{counted(len(stays), 'node')} {verb(len(stays), 'stays', 'stay')}:")


def beside_baseline(goal: Goal, baseline: Baseline, best: int, saving: Saving) -> Iterator[Block]:
    gain, count = goal.value(baseline.removed), int(baseline.removed.sum())
    body = f"One pass of it removes {counted(count, 'node') if count else 'no node'}"
    body += "" if saving.cost is None else f" and saves {saving.words(gain)}"
    if not baseline.is_whole:
        body += " before its share of the time runs out"
    elif gain < best:
        body += f", which is {saving.words(best - gain)} short of this answer"
    if goal.free.any():
        yield Text(f"{body}.", "Karpenter's method.")


def reasons_to_stay(snapshot: Snapshot, goal: Goal, search: Search) -> dict[str, Stay]:
    """Explains each candidate that the incumbent keeps. If one can go after all, the incumbent improves."""
    stays: dict[str, Stay] = {}
    tries = _WORK_TO_EXPLAIN // (len(snapshot.nodes) + len(snapshot.pods) + 1)
    removed = goal.removed(search.best)
    # Once it is proved that no further node can go, a greedy packing of many pods shows why as well as a search.
    rounds = int(not search.is_proved or len(snapshot.pods) <= _FEW_PODS)
    is_open, landings = goal.open_to(removed), Counter(search.result.nodes.values() if search.result else ())
    for index in np.flatnonzero(goal.free & ~removed).tolist():
        node, more = snapshot.nodes[index], with_node(removed, index)
        if not is_open[index]:
            stays[node.name] = _over_allowance(goal, index, removed)
            continue
        stays[node.name] = _crowded(snapshot, node, landings[node.name], search.is_proved)
        with attempt():
            if (tries := tries - 1) >= 0:
                found = try_removing(search, goal, more, rounds, search.result and search.result.nodes)
                if found.verdict == "feasible":
                    return reasons_to_stay(snapshot, goal, search)
                stays[node.name] = _stranding(found, bool(removed.any()), search.is_proved)
        if restarted := restarts_in_words(restarts(snapshot, movable(snapshot, [node]))):
            cause, reason = stays[node.name]
            stays[node.name] = Stay(cause, f"Removing it {restarted}. {reason}")
    return stays


def _over_allowance(goal: Goal, node: int, removed: Mask) -> Stay:
    name, use, room = goal.exceeded(with_node(removed, node))[0]
    if name == LIMIT:
        return Stay("limit on nodes", f"The limit of {counted(room, 'node')} is reached.")
    own, others = use.item(node), int(use[removed].sum())
    reason = f"It would evict {counted(own, 'pod')} of the disruption budget `{name}`, which allows {room:,}."
    return Stay(
        "disruption budget", reason + f" Removing the other nodes already evicts {others:,}." * bool(others)
    )


def _crowded(snapshot: Snapshot, node: Node, landings: int, is_proved: bool) -> Stay:
    own = [pod for pod in movable(snapshot, [node]) if pod.state == "running"]
    parts = [f"runs {workloads_in_words(own)}"] if own else []
    parts += [f"takes {counted(landings, 'pod')}"] if landings else []
    verdict = "not every pod would have a place" if is_proved else "no place was found for every pod"
    return Stay(_cause(is_proved), f"It {listed(parts)}. " * bool(parts) + f"Without it, {verdict}.")


def _stranding(found: Displacement, are_others: bool, is_proved: bool) -> Stay:
    is_proved, stranded = is_proved or found.verdict == "infeasible", found.stranded
    state = State(found.after).after(found.plan.steps)
    names = quoted((pod.name for pod in stranded), most=3)
    opening = f"If it went{' too' * are_others}, {names} {'would have no place' if is_proved else 'found no place'}."
    why = why_not(obstacles_of(stranded[0], state)) if found.after.nodes else "No node would be left."
    needs = needs_sentence(stranded[0], state, several=False)
    return Stay(
        _cause(is_proved),
        " ".join(filter(None, [opening, needs.replace("It", f"`{stranded[0].name}`", 1), why])),
    )


def _cause(is_proved: bool) -> Cause:
    return "no place for pods" if is_proved else "no place found"
