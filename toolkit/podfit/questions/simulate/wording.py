"""A simulation as frames and words."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from podfit.asking.scheduler_hints import lowest_priority
from podfit.devices.inventory import inventory
from podfit.edits.restarts import displaced, which_restarts
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import capitalised, counted, listed, quoted, share, verb
from podfit.rules.filters import Filters
from podfit.rules.scheduler_caveats import score_caveats
from podfit.scheduler.advice import Advice
from podfit.scheduler.cycle import Options, Placed
from podfit.scheduler.preemption import MIN_CANDIDATE_NODES
from podfit.scheduler.scoring.balanced_allocation import SCORES_THE_CHANGE
from podfit.scheduler.scoring.dynamic_resources import SCORES_RANKS
from podfit.scheduler.scoring.plugin import Scoring
from podfit.scheduler.scoring.plugins import SCORERS
from podfit.scheduler.simulation import MOST_PREEMPTIONS, Run, gang_of
from podfit.views.blocks import Block, Table, Text
from podfit.views.explain.stranded import workloads_in_words
from podfit.views.frames.cluster import frame_of
from podfit.views.frames.placements import picks_frame, placements_frame
from podfit.workloads.caveats.releases import minor_release

_PLUGINS = [scorer.column for scorer in SCORERS]
_ALWAYS_SCORED = 100
"""In a larger cluster, kube-scheduler stops filtering once it has found enough nodes."""
_NODES_SHOWN = 3


def reasoned_placements(placed: Sequence[Placed]) -> pl.DataFrame:
    why = pl.Series("why", [_why(each) for each in placed], dtype=pl.String)
    return placements_frame(each.step for each in placed).with_columns(why)


def _why(placed: Placed) -> str:
    if placed.why != "score":
        return placed.why
    if placed.feasible == 1:
        return "only node"
    return f"best of {placed.feasible:,}" if placed.ties == 1 else f"tie of {placed.ties:,}"


def scores_frame(snapshot: Snapshot, placed: Sequence[Placed]) -> pl.DataFrame:
    scored = {each.step.pod.name: each.scores for each in placed if each.scores is not None}
    table = np.concatenate([np.zeros((0, 1 + len(_PLUGINS)), dtype=np.int64), *scored.values()])
    owners = np.repeat(np.arange(len(scored)), [len(rows) for rows in scored.values()])
    return pl.DataFrame(
        {
            "pod": pl.Series(list(scored), dtype=pl.String).gather(owners),
            "node": pl.Series([node.name for node in snapshot.nodes], dtype=pl.String).gather(table[:, 0]),
            "chosen": np.diff(owners, prepend=-1) != 0,
            "total": table[:, 1:].sum(axis=1),
            **{name: table[:, column] for column, name in enumerate(_PLUGINS, 1)},
        }
    )


def deciding_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """Returns the best few nodes of each pod that had a choice, with the plugins whose scores differ."""
    best = scores.filter(pl.len().over("pod") > 1, pl.int_range(pl.len()).over("pod") < _NODES_SHOWN)
    differs = best.select(pl.col(_PLUGINS).n_unique().over("pod").max() > 1).row(0, named=True)
    return best.select("pod", "node", "total", *(name for name in _PLUGINS if differs[name]))


def victim_names(run: Run) -> list[str]:
    return list(dict.fromkeys(victim.pod.name for each in run.preemptions for victim in each.victims))


def preemptions_frame(run: Run) -> pl.DataFrame:
    def moves_to(name: str) -> str | None:
        node = run.placed[name].step.node if name in run.placed else None
        return node.name if node else None

    rows = (
        (pod.name, each.node.name, pod.profile.priority, each.pod.name, budgets, moves_to(pod.name))
        for each in run.preemptions
        for pod, budgets in each.victims
    )
    return frame_of(rows, pod=str, node=str, priority=int, by=str, budgets=list[str], moves_to=str)


def sentence(run: Run, advice: Advice | None, is_settled: bool) -> str:
    total, left = len(run.pods), len(run.unplaced)
    if not total:
        return "There is no pending pod to place."
    placed = share(total - left, total, "pending pod")
    if not run.finished:
        return f"The time ran out with {placed} placed. The rest may yet find a place."
    if total == 1:
        parts = [f"kube-scheduler would {'not ' * left}place the pending pod."]
    else:
        parts = [f"kube-scheduler would place {placed}."]
    if partial := _partial_clause(run):
        parts = [f"{parts[0][:-1]}; {partial}."]
    if preempting := list(_preemption_sentences(run)):
        parts = [f"{parts[0][:-1]}; {preempting[0]}", *preempting[1:]]
    if advice:
        parts.append(_better_sentence(run, advice))
    elif left and not is_settled:
        parts.append("Whether another order or other nodes would do better is not settled.")
    elif left and total > 1 and not run.preemptions:
        parts.append("No other order or choice of nodes does better.")
    return " ".join(parts)


def _partial_clause(run: Run) -> str:
    groups = run.cycle.snapshot.derive(Filters).groups
    if not (pods := sorted(run.started_in_part, key=lambda pod: pod.name)):
        return ""
    bound = groups.bound_after(run.cycle.state.steps)
    short = dict.fromkeys(next(s for s in pod.groups if not groups.has_started(s, bound)) for pod in pods)
    shares = (f"`{spec.title}` ({bound[spec]:,} of {len(groups.members[spec]):,} pods)" for spec in short)
    return f"with no gang scheduler it starts only part of {listed(shares, most=3)}, which holds room and does no work"


def _better_sentence(run: Run, advice: Advice) -> str:
    total, placed, rescued = len(run.pods), len(advice.plan.placed), advice.rescued
    amount = "it" if total == 1 else "them all" if placed == total else f"{placed:,}"
    room = f"room for {amount}{' with no preemption' * bool(run.preemptions)}"
    if not rescued:
        return f"There is {room}."
    if dropped := total - len(run.unplaced) + len(rescued) - placed:
        swap = f"{workloads_in_words(rescued)} that it strands in place of {counted(dropped, 'other')}"
        return f"There is {room}, with {swap}."
    return f"It strands {workloads_in_words(rescued)} needlessly: there is {room}."


def _preemption_sentences(run: Run) -> Iterator[str]:
    victims = {victim.pod.name: victim for each in run.preemptions for victim in each.victims}
    if not victims:
        return
    exceeded = sorted({f"`{name}`" for victim in victims.values() for name in victim.budgets})
    beyond = f", beyond the disruption {verb(len(exceeded), 'budget', 'budgets')} {listed(exceeded)}"
    own = [victim.pod for victim in victims.values()]
    ran = [pod for pod in map(run.snapshot.pods.get, victims) if pod and pod.node]
    yield f"it preempts {workloads_in_words(own)}{beyond * bool(exceeded)}{which_restarts(run.snapshot, ran)}."
    waiting = {pod.name for pod in run.cycle.snapshot.pending if pod.owners} - run.placed.keys()
    if homeless := len(waiting & {*victims, *(pod.name for pod in displaced(run.snapshot, ran))}):
        yield f"{counted(homeless, 'replacement')} {verb(homeless, 'stays', 'stay')} pending."


def advice_blocks(advice: Advice) -> tuple[Block, ...]:
    plan, _, order, choices, is_enough = advice
    names, actions = [f"`{name}`" for name in order], []
    if len(order) > 4:
        actions.append(f"create {counted(len(order), 'pod')} in the order below")
    elif order:
        actions.append(f"create {', then '.join(names)} before any other pod")
    if len(choices) > 4:
        actions.append(f"send {counted(len(choices), 'pod')} to the nodes below")
    elif choices:
        actions.append(f"send {listed(f'`{pod}` to `{node}`' for pod, node in choices.items())}")
    body = f"{', and '.join(actions) or 'leave the order and the nodes to the scheduler'}."
    blocks: list[Block] = [Text(capitalised(body) + _proviso(advice), "To avoid it.")]
    if max(len(order), len(choices)) > 4:
        places = {name: place for place, name in enumerate(order, 1)}
        rows = ((places.get(name), name, choices.get(name)) for name in dict.fromkeys([*order, *choices]))
        blocks.append(Table("The way out", frame_of(rows, order=int, pod=str, node=str)))
    devices = picks_frame(() if is_enough else plan.steps)
    return (*blocks, *([Table("Devices of the way out", devices)] if len(devices) else []))


def _proviso(advice: Advice) -> str:
    how = " A node selector or a nomination sends a pod to a node." * bool(advice.choices)
    if advice.is_enough:
        return f"{how} A simulation confirms that this is enough."
    if any(step.picks for step in advice.plan.steps):
        return f"{how} The scheduler takes the first devices that fit, so narrow the claims to those below."
    return f"{how} Every pod then passes the filters, but no simulation has confirmed it."


def caveats(snapshot: Snapshot, run: Run, options: Options) -> Iterator[Caveat]:
    if options.preemption and (gangs := _outranking_gangs(snapshot, run)):
        yield Caveat(
            "gang-preemption",
            f"A gang scheduler may preempt pods of lower priority for {listed(gangs, most=3)}. That is not simulated.",
            Weight.REFUSAL,
        )
    contested = [each for each in run.placed.values() if each.feasible > 1]
    if contested:
        yield from scoring_caveats(snapshot, options.scoring, [each.step.pod for each in contested])
    if ties := sum(each.ties > 1 for each in contested) + sum(each.ties > 1 for each in run.preemptions):
        yield Caveat(
            "random-choice",
            f"{counted(ties, 'choice')} of node {verb(ties, 'was a tie', 'were ties')}, which kube-scheduler "
            "breaks at random. Another `seed` shows another outcome.",
            Weight.DETAIL,
        )
    if run.preemptions and len(snapshot.nodes) > MIN_CANDIDATE_NODES:
        yield Caveat(
            "random-choice",
            "In a cluster of this size, preemption compares a random part of the nodes, here as in kube-scheduler.",
            Weight.DETAIL,
        )
    if run.gave_up:
        yield Caveat(
            "preemption-limit",
            f"{quoted(run.gave_up)} preempted {MOST_PREEMPTIONS} times and still found no "
            "place. The simulation stops there, and kube-scheduler would go on.",
            Weight.REFUSAL,
        )
    if options.preemption and (outranking := _outranking_device_holders(snapshot, run)):
        yield Caveat(
            "no-device-preemption",
            f"Pods of lower priority than {listed(outranking, most=3)} hold DRA devices. "
            "kube-scheduler does not preempt to free those.",
            Weight.DETAIL,
        )


def scoring_caveats(snapshot: Snapshot, scoring: Scoring, pods: Sequence[Pod]) -> Iterator[Caveat]:
    schedulers = {pod.profile.scheduler for pod in pods}
    names = sorted(f"the profile `{each.name}`" for each in schedulers if each.configuration)
    names += ["the default profile"] * (not names or len(names) < len(schedulers))
    whose = listed(names)
    yield Caveat(
        "default-scores",
        f"The scores are those of {whose}, without the points for images that a node already has "
        "and for its storage capacity.",
        Weight.DETAIL,
    )
    yield from score_caveats(pods)
    if len(snapshot.nodes) > _ALWAYS_SCORED and not all(each.scores_every_node for each in schedulers):
        yield Caveat(
            "default-scores",
            f"Every node is scored, as with `percentageOfNodesToScore: 100`. By default, beyond {_ALWAYS_SCORED} "
            "nodes kube-scheduler takes the best of a part of them.",
            Weight.DETAIL,
        )
    minor = minor_release(snapshot)
    if scoring.release is None and minor is not None and (1, minor) < SCORES_THE_CHANGE:
        ranks = " and ignores the rank of device alternatives" * ((1, minor) < SCORES_RANKS)
        yield Caveat(
            "older-scores",
            f"The nodes run Kubernetes 1.{minor}, which scores the balance of cpu and memory differently{ranks}. "
            f"podfit follows the newest release unless you pass `release='1.{minor}'`.",
            Weight.DETAIL,
        )


def _outranking_gangs(snapshot: Snapshot, run: Run) -> list[str]:
    """Names the unplaced gangs that have a higher priority than some pod on a node."""
    gangs = {f"`{gang.title}`": pod for pod in run.unplaced if (gang := gang_of(pod))}
    return [title for title, pod in gangs.items() if pod.profile.priority > snapshot.derive(lowest_priority)]


def _outranking_device_holders(snapshot: Snapshot, run: Run) -> list[str]:
    wanting = list(filter(snapshot.derive(Filters).devices.concerns, run.unplaced))
    held = {key for keys in inventory(snapshot).holders.values() for key in keys} if wanting else set()
    holders = (pod for pod in snapshot.pods.values() if pod.holds_room and held.intersection(pod.claims))
    lowest = min((pod.profile.priority for pod in holders), default=math.inf)
    return [f"`{pod.name}`" for pod in wanting if pod.profile.priority > lowest]
