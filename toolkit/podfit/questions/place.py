"""What is the best that can be done?"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from podfit.asking.arguments import call_text, caveats_for, method_of
from podfit.asking.backlog import before_edits, edit_sentence, newly_stranded
from podfit.asking.effects import taints_of_edits
from podfit.asking.evicted import with_stranding_evictions
from podfit.asking.groups import with_groups, with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.scheduler_hints import scheduler_hints
from podfit.asking.waiting import waiting_sentence
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.gpus import gpus_in
from podfit.devices.needs import DeviceMatcher
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import CEILING
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import capitalised, counted, every, share, verb
from podfit.rules.dynamic_resources.wording import noun
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.effort import Share, time_share
from podfit.solve.deciding import Best, best_placement
from podfit.solve.search import Method
from podfit.views.answer import Answer
from podfit.views.blocks import Block
from podfit.views.explain.proof import proof_ending
from podfit.views.explain.stranded import Stranded, explain_stranded
from podfit.views.frames.placements import (
    picks_frame,
    placement_blocks,
    placements_frame,
)
from podfit.workloads.lookup import PodChoice, choices_in, members_of, select_pods

Weight = str | Mapping[str, int]
Groups = PodChoice | Iterable[PodChoice]

_HEAVIEST = 2**48


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Placement(Answer):
    placements: pl.DataFrame
    """`pod`, `node`, `order`, `workload`."""
    devices: pl.DataFrame
    unplaced: list[str]
    newly_unplaced: list[str]
    """The unplaced pods that had a place before the cluster was edited."""
    upper_bound: int
    """No placement has more pods than this."""
    optimal: bool
    """Whether the count, or weight, of each priority is proved the best."""
    preferred: bool
    """Whether it is also proved best by ranks of alternatives, PreferNoSchedule taints and nominations."""
    reasons: pl.DataFrame
    """Why each node fails, for one pod of each workload that is explained."""
    queued: pl.DataFrame
    """The jobs that wait for Kueue: `job`, `queue`, `status`, `flavors`, `held_by`, `preempts`, `reason`."""
    _cluster: Cluster
    _by_count: bool
    _stranded: Stranded

    def _blocks(self) -> Sequence[Block]:
        snapshot = snapshot_of(self._cluster)
        return [
            *self._stranded.words(),
            *placement_blocks(snapshot, self.placements, self.devices, self.unplaced),
            *self._stranded.pictures(snapshot),
        ]


def counts_pods(answer: Placement) -> bool:
    """Returns whether the question valued all pods of one priority the same."""
    return answer._by_count


def place(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    weight: Weight = "pods",
    together: Groups = (),
    within: str | None = None,
    method: Method = "auto",
    timeout: float = DEFAULT_TIMEOUT,
) -> Placement:
    """Place the most pods of the highest priority, then of the next, and so on.

    `weight` counts "gpus" or a resource such as "cpu" instead, or maps names to whole numbers (1 by default).
    Each entry of `together` is a group that is placed whole or not at all: a workload, a selector or a list.
    With `within`, each of those shares one value of that node label. The input's own groups always hold.

    >>> import podfit as pf
    >>> answer = pf.place(pf.example("alternatives"))
    >>> answer.unplaced, answer.optimal
    ([], True)
    """
    given, method = cluster, method_of(method)
    with answering(cluster, timeout):
        cluster = with_stranding_evictions(cluster, pods)
        snapshot = snapshot_of(cluster)
        chosen, added = with_whole_groups(snapshot, select_pods(snapshot, pods))
        caveats = caveats_for(snapshot, chosen)
        with time_share(Share.MAIN):
            grouped = _grouped(snapshot, chosen, together, within)
            backlog, _, knows_backlog = before_edits(cluster, chosen)
            before = {grouped.pods[pod.name] for pod in backlog}
            is_own, snapshot, start = grouped is snapshot, grouped, State(grouped)
            chosen, weigh = tuple(snapshot.pods[pod.name] for pod in chosen), _weigher(snapshot, weight)
            best = best_placement(start, chosen, weight=weigh, method=method)
        unplaced = [pod for pod in chosen if pod not in best.plan.placed]
        newly = newly_stranded(unplaced, before) if cluster.changes else []
        stranded = explain_stranded(
            start, chosen, best.plan, first=newly, is_proved=best.optimal, kept=taints_of_edits(cluster)
        )
        hints = tuple(scheduler_hints(snapshot, chosen, best.plan))
        waiting = waiting_sentence(snapshot, chosen, best.upper_bound) if is_own and not weigh else ""
    stalled = _stalled_sentence(snapshot, chosen, unplaced)
    sentences = [_sentence(chosen, best, weight), stranded.queues.sentence, added, waiting, stalled]
    if cluster.changes and unplaced:
        sentences.insert(0, edit_sentence(cluster, newly, is_proved=best.optimal and knows_backlog))
    options = {"weight": weigh and weight, "together": None if is_own else together, "within": within}
    answer = Placement(
        question=call_text("place", pods=pods, **options, method=None if method == "auto" else method),
        caveats=(*caveats, *stranded.queues.caveats, *hints),
        placements=placements_frame(best.plan.steps),
        devices=picks_frame(best.plan.steps),
        unplaced=[pod.name for pod in unplaced],
        newly_unplaced=[pod.name for pod in newly],
        upper_bound=best.upper_bound,
        optimal=best.optimal,
        preferred=best.preferred,
        reasons=stranded.reasons,
        queued=stranded.queues.frame,
        _cluster=cluster,
        _by_count=is_own and not weigh,
        _sentence=" ".join(filter(None, sentences)),
        _stranded=stranded,
    )
    return headlined(
        answer,
        given,
        timeout,
        pods=pods,
        placing=chosen,
        all_fit=not unplaced,
        says=["holds"] * bool(stalled),
    )


def _sentence(pods: Sequence[Pod], best: Best, weight: Weight) -> str:
    placed = len(best.plan.placed)
    if placed == len(pods):
        return {0: "There is no pending pod to place.", 1: "The pending pod is placed."}.get(
            placed, f"{every(placed, 'pending pod').capitalize()} are placed."
        )
    which = capitalised(share(placed, len(pods), "pending pod"))
    if not best.upper_bound:
        return f"{which} can be placed."
    sentence = f"{which} {'are' if placed > 1 else 'is'} placed"
    if weight != "pods":
        aim = f"the best by {weight if isinstance(weight, str) else 'the given weights'}"
    elif best.optimal:
        aim = "the most" if placed == best.upper_bound else "the best with higher priorities first"
    else:
        aim = "the best"
    bound = f"No placement holds more than {best.upper_bound:,}."
    return sentence + proof_ending(aim, is_proved=best.optimal, bound=bound)


def _stalled_sentence(snapshot: Snapshot, chosen: Sequence[Pod], unplaced: Sequence[Pod]) -> str:
    members, asked, held = snapshot.derive(Filters).groups.members, set(chosen), {}
    for spec in {spec for pod in unplaced for spec in pod.groups}:
        absent = [pod for pod in members[spec] if pod.state == "held" and pod not in asked]
        if absent and len(members[spec]) - len(absent) < spec.minimum:
            held[spec] = absent[0]
    if not held:
        return ""
    count = sum(not held.keys().isdisjoint(pod.groups) for pod in unplaced)
    member = min(held.values(), key=lambda pod: pod.name)
    waits = f"{counted(count, 'pod')} {verb(count, 'waits', 'wait')}"
    return f"{waits} for a held member of the group, such as `{member.name}`: {member.held_by}."


def _grouped(snapshot: Snapshot, chosen: Sequence[Pod], together: Groups, within: str | None) -> Snapshot:
    """Returns the snapshot with the groups of `together`. Their running pods count, and fix the domain."""
    is_one = isinstance(together, str | Mapping) or not isinstance(together, Iterable)
    entries = [] if together is None else [together] if is_one else list(together)
    keys = {key for node in snapshot.nodes for key in node.labels} if within is not None else set()
    if within is not None and not (isinstance(within, str) and within in keys):
        raise InputError(f"No node has the label {within!r}.{suggestion(str(within), keys)}")
    if within and not entries:
        raise InputError("within= applies to the groups of together=. Name those too.")
    sets, asked = [members_of(snapshot, choices_in(entry, "a group")) for entry in entries], set(chosen)  # type: ignore[arg-type]
    if outside := [p.name for members in sets for p in members if p.state == "pending" and p not in asked]:
        raise InputError(f"together= has {min(outside)}, which is left out by pods=. Name it there too.")
    if not within:
        sets = [[pod for pod in members if pod.state != "running"] for members in sets]
    return with_groups(snapshot, sets, within or "")


def _weigher(snapshot: Snapshot, weight: Weight) -> Callable[[Pod], int] | None:
    if isinstance(weight, Mapping):
        weights: dict[Pod, int] = {}
        for choice, amount in weight.items():
            if isinstance(amount, bool) or not isinstance(amount, int) or not 0 <= amount <= _HEAVIEST:
                raise InputError(
                    f"The weight of {choice!r} must be a whole number from 0 to {_HEAVIEST:,}, not {amount!r}."
                )
            weights |= dict.fromkeys(select_pods(snapshot, choice), amount)
        return lambda pod: weights.get(pod, 1)
    if weight in ("gpus", "gpu"):
        return lambda pod: min(gpus_in(pod.profile.requests) + _claimed_gpus(snapshot, pod), CEILING)
    known = {"pods", "gpus", "cpu", "memory"} | {
        name for pod in snapshot.waiting for name in pod.profile.requests
    }
    if not isinstance(weight, str) or weight not in known:
        raise InputError(
            f"No pod asks for {weight!r}, so it cannot be the weight.{suggestion(str(weight), known)}"
        )
    return None if weight == "pods" else lambda pod: min(pod.profile.requests.get(weight, 0), CEILING)


def _claimed_gpus(snapshot: Snapshot, pod: Pod) -> int:
    """Counts each request's first choice, so that a pod weighs the same wherever it goes. "All" counts as one."""
    matcher = snapshot.derive(DeviceMatcher)
    claims = (snapshot.claims[key] for key in set(pod.claims) if key in snapshot.claims)
    firsts = (request[0] for claim in claims for request in matcher.need(claim.spec).requests)
    return sum(first.amount or 1 for first in firsts if noun(first.device_class) == "GPU" and not first.admin)
