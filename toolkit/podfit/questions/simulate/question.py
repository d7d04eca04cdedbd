"""The entry point of `simulate`, and its answer."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import answering, headlined
from podfit.asking.waiting import waiting_sentence
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.displace import after_evicting
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod, Snapshot
from podfit.questions.simulate import wording as simulating
from podfit.rules.state import State, Step
from podfit.scheduler.advice import Advice, advise, better_plan
from podfit.scheduler.cycle import Options
from podfit.scheduler.scoring.plugin import Scoring, Strategy
from podfit.scheduler.simulation import Run, queue_order
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.problem import Plan
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table
from podfit.views.explain.stranded import Stranded, explain_stranded
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import (
    picks_frame,
    placement_blocks,
    placements_frame,
)
from podfit.workloads.lookup import PodChoice, choices_in, select_nodes, select_pods

_MOST_SCORE_ROWS = 200_000
_FEWEST_SCORES_KEPT = 5
_OLDEST_RELEASE = (1, 30)


@dataclass(frozen=True, eq=False)
class WayOut:
    """Advice with which the scheduler does better, without preemption. Pass `order` and `choices` to `simulate`."""

    order: list[str]
    """The pods that go before the rest of the queue, in this order."""
    choices: dict[str, str]
    """The pods that must be sent to a node, and their nodes."""
    is_enough: bool
    """Whether a simulation confirmed the advice. If not, the pods may also need exactly these `devices`."""
    placements: pl.DataFrame
    """A placement that shows what is possible."""
    devices: pl.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Simulation(Answer):
    placements: pl.DataFrame
    """A row for each placed pod: `pod`, `node`, `order`, `workload`, and `why` the pod goes there."""
    devices: pl.DataFrame
    unplaced: list[str]
    preempted: list[str]
    preemptions: pl.DataFrame
    """A row for each victim: `pod`, `node`, `priority`, `by`, the `budgets` exceeded, and where it `moves_to`."""
    nominations: pl.DataFrame
    """What happened to nominations: `pod`, `node` and `event` (made, taken, passed over, cleared, displaced, kept)."""
    scores: pl.DataFrame
    """Scores by `pod` and `node`: `chosen`, `total` and one column a plugin. Large runs keep only the best nodes."""
    avoidable: list[str]
    """The unplaced pods that a better placement has room for."""
    way_out: WayOut | None
    finished: bool
    """False where the time ran out, and an unplaced pod may not have had its last turn."""
    reasons: pl.DataFrame
    """Why each node rejects the pod at the end of the run, for one pod of each explained workload."""
    _cluster: Cluster
    _advice: tuple[Block, ...]
    _stranded: Stranded
    _end: Snapshot
    """The cluster at the end of the run, when the victims have gone."""
    _arrivals: tuple[pl.DataFrame, pl.DataFrame]
    """The frames of placements and devices, including those of the victims' replacements."""

    def _blocks(self) -> Sequence[Block]:
        tables = {"Preempted": self.preemptions, "Nominations": self.nominations}
        scores = simulating.deciding_scores(self.scores)
        waiting = {pod.name for pod in self._end.waiting}.difference(self._arrivals[0]["pod"])
        left = [name for name in dict.fromkeys([*self.unplaced, *self.preempted]) if name in waiting]
        return [
            *self._advice,
            *self._stranded.words(),
            *(Table(title, frame) for title, frame in tables.items() if len(frame)),
            *placement_blocks(self._end, *self._arrivals, left),
            *([Table("Scores of each pod's best nodes", scores)] if len(scores) else []),
            *self._stranded.pictures(self._end),
        ]


def simulate(
    cluster: Cluster,
    *,
    pods: PodChoice | None = None,
    strategy: Strategy | None = None,
    resources: Mapping[str, int] | None = None,
    release: str | None = None,
    preemption: bool = True,
    seed: int = 0,
    order: PodChoice | None = None,
    choices: Mapping[str, str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Simulation:
    """Run kube-scheduler's own cycle over the pending pods: queue, filters, scores and preemption.

    `strategy` is "least-allocated" or "most-allocated", over `resources` and their weights. Without them, each
    pod's scheduler profile decides, and the default is least-allocated over cpu and memory.
    `release`, such as "1.34", scores as that release does. `seed` breaks ties. The pods in `order`
    go before the rest of the queue, and `choices` sends pods to nodes wherever they pass the filters there.

    >>> answer = pf.simulate(pf.example("alternatives"))
    >>> answer.unplaced, answer.avoidable
    (['ml/pretrain-new-1'], ['ml/pretrain-new-1'])
    """
    snapshot = snapshot_of(cluster)
    with answering(cluster, timeout):
        chosen, added = with_whole_groups(snapshot, select_pods(snapshot, pods))
        if not isinstance(preemption, bool):
            raise InputError(f"preemption must be True or False, not {preemption!r}.")
        options = Options(
            scoring=scoring_of(snapshot, strategy, resources, release),
            seed=whole_number(seed, "seed", 2**64),
            preemption=preemption,
            choices=_choices(snapshot, chosen, choices),
            scores_kept=max(_MOST_SCORE_ROWS // max(len(chosen), 1), _FEWEST_SCORES_KEPT),
        )
        first = [] if order is None else _names(snapshot, chosen, order, "order")
        with time_share(Share.MAIN):
            run = Run(snapshot, chosen, options, first=first, depart=after_evicting)
            end, steps = run.cycle.snapshot, [each.step for each in run.placed.values()]
            plan, is_settled = better_plan(snapshot, run) if run.finished else (None, False)
            stranded = _explained(run, is_proved=is_settled and not plan)
            advice = _advice_for(snapshot, run, plan, options) if plan else None
        is_stuck = run.finished and not (advice or run.preemptions)
        waiting = waiting_sentence(snapshot, chosen, len(steps)) if is_stuck else ""
    names = {pod.name for pod in chosen}
    victims = [victim.pod for each in run.preemptions for victim in each.victims]
    own = [each for name, each in run.placed.items() if name in names]
    given = {
        "strategy": strategy,
        "resources": resources,
        "release": release,
        "preemption": None if preemption else False,
        "seed": options.seed or None,
        "order": first or None,
        "choices": options.choices or None,
    }
    answer = Simulation(
        question=call_text("simulate", pods=pods, **given),
        caveats=(*caveats_for(snapshot, chosen), *simulating.caveats(snapshot, run, options)),
        placements=simulating.reasoned_placements(own),
        devices=picks_frame(each.step for each in own),
        unplaced=[pod.name for pod in run.unplaced],
        preempted=simulating.victim_names(run),
        preemptions=simulating.preemptions_frame(run),
        nominations=frame_of(run.events, pod=str, node=str, event=str),
        scores=simulating.scores_frame(snapshot, own),
        avoidable=[pod.name for pod in advice.rescued] if advice else [],
        way_out=_way_out(advice) if advice else None,
        finished=run.finished,
        reasons=stranded.reasons,
        _cluster=cluster,
        _sentence=" ".join(filter(None, [simulating.sentence(run, advice, is_settled), added, waiting])),
        _advice=simulating.advice_blocks(advice) if advice else (),
        _stranded=stranded,
        _end=end,
        _arrivals=(placements_frame(steps), picks_frame(steps)),
    )
    return headlined(
        answer,
        cluster,
        timeout,
        pods=pods,
        placing=chosen,
        moving=victims,
        all_fit=not (run.unplaced or victims),
    )


def scoring_of(
    snapshot: Snapshot, strategy: Strategy | None, resources: Mapping[str, int] | None, release: str | None
) -> Scoring:
    if strategy not in (None, *get_args(Strategy)):
        raise InputError(f"There is no strategy {strategy!r}.{suggestion(str(strategy), get_args(Strategy))}")
    scoring = Scoring(strategy, release=None if release is None else _release(release))
    return scoring if resources is None else scoring._replace(resources=tuple(_weights(snapshot, resources)))


def _release(text: str) -> tuple[int, int]:
    found = re.match(r"v?1\.(\d{1,3})(?:$|[.+-])", text.strip()) if isinstance(text, str) else None
    if not found:
        raise InputError(f"Give the release as text, such as '1.34', not {text!r}.")
    if (1, int(found[1])) < _OLDEST_RELEASE:
        raise InputError(
            f"podfit knows the scores of release 1.{_OLDEST_RELEASE[1]} and later, not {text!r}."
        )
    return 1, int(found[1])


def _weights(snapshot: Snapshot, resources: Mapping[str, int]) -> Iterator[tuple[str, int]]:
    if not isinstance(resources, Mapping) or not resources:
        raise InputError(f"Give resources with weights, as in {{'cpu': 1, 'memory': 1}}, not {resources!r}.")
    known = {"cpu", "memory", *(name for node in snapshot.nodes for name in node.allocatable)} - {"pods"}
    for name, weight in resources.items():
        if name not in known:
            raise InputError(f"No node has a resource {name!r} to score.{suggestion(str(name), known)}")
        if isinstance(weight, bool) or weight not in range(1, 101):
            raise InputError(f"The weight of {name} must be a whole number from 1 to 100, not {weight!r}.")
        yield name, int(weight)


def _names(snapshot: Snapshot, chosen: Iterable[Pod], choice: PodChoice, option: str) -> list[str]:
    """Returns the pods that an option names, in the order given. A workload's pods are in queue order."""
    members = {pod.name: pod for pod in chosen}
    names = []
    for item in choices_in(choice, "pods"):
        is_one = isinstance(item, str) and item in members
        found = [item] if is_one else [pod.name for pod in queue_order(select_pods(snapshot, item))]
        if not (inside := [str(name) for name in found if name in members]):
            raise InputError(f"{option}= has {item!r}, which is not among the pods to be scheduled.")
        names += inside
    return list(dict.fromkeys(names))


def _choices(snapshot: Snapshot, chosen: Sequence[Pod], choices: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(choices, Mapping | None):
        raise InputError(f"Give choices as a dictionary from pods to nodes, not {choices!r}.")
    found: dict[str, str] = {}
    own = {pod.name for pod in chosen}
    for pods, where in (choices or {}).items():
        nodes = select_nodes(snapshot, where)
        if len(nodes) != 1:
            raise InputError(f"choices= sends {pods!r} to one node, and {where!r} means {len(nodes):,}.")
        names = [pods] if pods in own else _names(snapshot, chosen, pods, "choices")
        found |= dict.fromkeys(names, nodes[0].name)
    return found


def _explained(run: Run, *, is_proved: bool) -> Stranded:
    end = run.cycle.snapshot
    pods = [end.pods[pod.name] for pod in run.pods if pod.name in end.pods] if run.finished else []
    # A step with no node ends a nomination of the input. Those that the run has ended must not hold room.
    lost = [Step(pod, None) for pod in end.pending if pod.nominated and pod.name not in run.cycle.nominations]
    return explain_stranded(State(end), pods, Plan((*lost, *run.cycle.state.steps)), is_proved=is_proved)


def _advice_for(snapshot: Snapshot, run: Run, plan: Plan, options: Options) -> Advice:
    def rerun(order: Sequence[str], choices: Mapping[str, str], offset: int) -> Run:
        changed = replace(options, seed=options.seed + offset, choices=choices, scores_kept=0)
        return Run(snapshot, run.pods, changed, first=order, depart=after_evicting)

    return advise(snapshot, run, plan, rerun)


def _way_out(advice: Advice) -> WayOut:
    plan, _, order, choices, is_enough = advice
    return WayOut(order, choices, is_enough, placements_frame(plan.steps), picks_frame(plan.steps))
