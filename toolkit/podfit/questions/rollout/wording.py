"""Words for how rollouts end: the headline, each stall with its arithmetic, and the caveats."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import OutOfTimeError
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod
from podfit.model.words import listed, share, verb
from podfit.questions.rollout.outlook import Outcome, Outlook
from podfit.questions.rollout.search import Ending
from podfit.questions.rollout.stage import Rolling
from podfit.questions.rollout.starts import Starts
from podfit.questions.rollout.world import World
from podfit.views.blocks import Text
from podfit.views.explain.obstacles import needs_sentence, obstacles_of, why_not
from podfit.views.explain.stranded import workloads_in_words
from podfit.workloads.kueue.jobs import is_queued
from podfit.workloads.templates import same_template

UNFOLLOWED = "The time ran out before any rollout could be followed."
_MOST_EXPLAINED = 8
_STARTS: Mapping[Outcome, tuple[str, str]] = {
    "stalls": ("cannot start all its pods", "cannot start all their pods"),
    "may stall": ("might not start all its pods", "might not start all their pods"),
    "finishes": ("can start its pods", "can start their pods"),
}


class Standstill(NamedTuple):
    """A workload's pods at the end of one run."""

    updated: int
    old: int
    cause: str = ""
    is_inherited: bool = False
    """Whether all its running pods were replaced, and it lacks only room that it lacked before."""


def standstills(outlook: Outlook) -> list[Standstill | None]:
    """Replays a run for each workload, in which it stalls if it can. None means that the time ran out."""
    found: list[Standstill | None] = [None] * len(outlook.outcomes)
    with suppress(OutOfTimeError):
        world = World(outlook.stage) if outlook.endings else None
        for ending in outlook.endings if world else ():
            assert world
            with world.trying():
                for event in ending.events:
                    world.happen(event)
                for index, rolling in enumerate(outlook.stage.rolling):
                    if outlook.ending_of(index) is ending:
                        found[index] = _standstill(world, rolling, is_done=ending.done[index])
    return found


def _standstill(world: World, rolling: Rolling, *, is_done: bool) -> Standstill:
    controller = rolling.controller
    new = set(controller.new)
    old = sum(bool(world.node_of(pod)) for pod in {*rolling.existing, *controller.old} - new)
    sentences = (
        []
        if is_done
        else [controller.arithmetic(world), _obstacle(world, controller.blocker(world), controller.old)]
    )
    updated, placed = sum(map(world.is_ready, new)), sum(bool(pod.node) for pod in rolling.existing)
    # Pods of another shape, or rivals for the room, could make another run end worse than this one.
    is_inherited = not (old or world.backlog) and _keeps_shape(rolling) and placed <= updated
    is_inherited &= placed < len(rolling.existing)
    return Standstill(updated, old, " ".join(filter(None, sentences)), is_inherited)


def _keeps_shape(rolling: Rolling) -> bool:
    old, new = rolling.update.before.templates(), rolling.update.workload.templates()
    return old.keys() == new.keys() and all(same_template(old[at], new[at]) for at in new)


def _obstacle(world: World, pod: Pod | None, old: Sequence[Pod]) -> str:
    if pod is None or pod in world.unready:
        return ""
    if pod not in world.existing:
        refusal = world.refusal(pod)
        return refusal and f"The API server refuses the next pod: {refusal}."
    if world.node_of(pod) and (attached := world.attached_elsewhere(pod)):
        key, user = attached
        return (
            f"A new pod on `{world.node_of(pod)}` cannot mount the ReadWriteOnce claim `{key}`, which "
            f"`{user.name}` has attached to `{world.node_of(user) or user.node}`."
        )
    opening = f"{'That' if pod in old else 'The next new'} pod has no place."
    return f"{opening} {needs_sentence(pod, world.state, several=False)} {why_not(obstacles_of(pod, world.state))}"


def name_of(rolling: Rolling) -> str:
    return f"`{rolling.update.workload.key}`"


def trouble_sentences(outlook: Outlook, indexes: Sequence[int]) -> list[str]:
    """Says which of these workloads stall, may stall, or could not be decided."""
    stalled, chancy, open_ = (
        [name_of(outlook.stage.rolling[n]) for n in indexes if outlook.outcomes[n] == outcome]
        for outcome in ("stalls", "may stall", "unknown")
    )
    sentences = [f"{_rollouts(stalled)} {verb(len(stalled), 'stalls', 'stall')}."] if stalled else []
    if chancy and outlook.verdict == "infeasible" and "stalls" not in outlook.outcomes:
        sentences.append(
            f"At least one of the rollouts of {listed(chancy)} stalls, and the order of events decides which."
        )
    elif chancy and all(
        any(e.done[n] for e in outlook.endings) for n in indexes if outlook.outcomes[n] == "may stall"
    ):
        sentences.append(
            f"{_rollouts(chancy)} can stall: the scheduler's choices and the order of events decide."
        )
    elif chancy:
        sentences.append(
            f"{_rollouts(chancy)} can stall, and no choices of the scheduler were found that avoid it."
        )
    if open_ and outlook.endings:
        sentences.append(
            f"{_rollouts(open_)} finished in every run that was tried, but other choices of the scheduler are not "
            "ruled out."
        )
    elif open_:
        sentences.append(
            f"The time ran out before {_rollouts(open_).replace('The', 'the', 1)} could be followed."
        )
    return sentences


def unchecked_sentence(outlook: Outlook) -> str:
    names = [f"`{update.workload.key}`" for update in outlook.stage.unchecked]
    kinds = listed(dict.fromkeys(type(update.workload).__name__ for update in outlook.stage.unchecked))
    text = f"{_rollouts(names)} {verb(len(names), 'is', 'are')} unchecked: podfit does not know the steps of {kinds}."
    return text if names else ""


def headline(outlook: Outlook, starts: Starts) -> str:
    rolling = outlook.stage.rolling
    sentences = [*trouble_sentences(outlook, range(len(rolling))), unchecked_sentence(outlook)]
    sentences += [UNFOLLOWED] * (outlook.verdict == "unknown" and not rolling)
    at_the_end = list(_start_sentences(outlook, starts))
    sentences = [*sentences, *at_the_end] if starts.verdict == "feasible" else [*at_the_end, *sentences]
    stuck = {name for name, each in starts.by_name.items() if each.outcome != "finishes"}
    free = [n for n, each in enumerate(rolling) if full_name(each.update.workload) not in stuck]
    sentences.append(finishing_words(outlook, free))
    return " ".join(filter(None, sentences)) or "Nothing rolls out: no pod is added or replaced."


def finishing_words(outlook: Outlook, indexes: Sequence[int]) -> str:
    """Says which of these workloads get as far as they may, and whom they preempt."""
    finishing = [outlook.stage.rolling[n] for n in indexes if outlook.outcomes[n] == "finishes"]
    sentences = [
        f"{name_of(each)} keeps old pods, since {each.controller.withheld}."
        for each in finishing
        if each.controller.withheld
    ]
    if whole := [name_of(each) for each in finishing if not each.controller.withheld]:
        sentences.append(f"{_rollouts(whole)} {verb(len(whole), 'finishes', 'finish')}.")
    if victims := _victims(outlook):
        sentences.append(f"On the way, the scheduler can preempt {workloads_in_words(victims)}.")
    return " ".join(sentences)


def _start_sentences(outlook: Outlook, starts: Starts) -> Iterator[str]:
    """Leaves out the workloads that start and that the outlook speaks of."""
    updates = (*(each.update for each in outlook.stage.rolling), *outlook.stage.unchecked)
    told = {full_name(each.workload) for each in updates}
    if starts.verdict == "infeasible" and all(each.outcome != "stalls" for each in starts.by_name.values()):
        yield "The pods of the change do not all fit together."
    for outcome, clause in _STARTS.items():
        own = [
            f"`{each.workload.key}`"
            for name, each in starts.by_name.items()
            if each.outcome == outcome and not (outcome == "finishes" and name in told)
        ]
        yield from [f"{listed(own)} {verb(len(own), *clause)}."] if own else ()


def _rollouts(names: Sequence[str]) -> str:
    return f"The {verb(len(names), 'rollout', 'rollouts')} of {listed(names)}"


def _victims(outlook: Outlook) -> list[Pod]:
    own = {pod for each in outlook.stage.rolling for pod in (*each.controller.old, *each.controller.new)}

    def of(ending: Ending) -> list[Pod]:
        preemptions = (event for event in ending.events if event.step and event.step.pod in own)
        return [pod for event in preemptions for pod in event.delete if pod not in own]

    return max(map(of, outlook.endings), key=len, default=[])


def paragraphs(outlook: Outlook, ends: Sequence[Standstill | None], indexes: Sequence[int]) -> list[Text]:
    found = []
    for index in indexes:
        rolling, end = outlook.stage.rolling[index], ends[index]
        if end and end.cause:
            does = "stalls" if outlook.outcomes[index] == "stalls" else "can stall"
            pods = share(end.updated, len(rolling.controller.new), "new pod")
            lead = f"{rolling.update.workload.key} {does} with {pods} ready."
            found.append(Text(end.cause, lead))
    return found[:_MOST_EXPLAINED]


def caveats(outlook: Outlook) -> Iterator[Caveat]:
    rolling = [each for each in outlook.stage.rolling if each.controller.old]
    if names := [name_of(each) for each in rolling if each.update.same_templates is None]:
        yield Caveat(
            "rollout-assumed",
            f"The snapshot is too old to tell whether the template of {listed(names)} changes, so a rollout is "
            "assumed. Take a new snapshot.",
            Weight.REFUSAL,
        )
    if names := [
        name_of(each) for each in rolling if each.update.given.strategy != each.update.workload.strategy
    ]:
        yield Caveat(
            "strategy-kept",
            f"The manifest of {listed(names)} names no strategy, so the cluster's stays. If an earlier manifest set "
            "that one, it returns to the default instead.",
        )
    if names := [name_of(each) for each in outlook.stage.rolling if is_queued(each.update.workload)]:
        yield Caveat(
            "queued-rollout",
            f"Kueue must admit each new pod of {listed(names)}. Its quotas and flavors count only at the end.",
        )
    if names := [
        name_of(each) for each in rolling if any(g.enforced for pod in each.existing for g in pod.groups)
    ]:
        yield Caveat(
            "grouped-rollout",
            f"A scheduler holds the pods of {listed(names)} together. Their groups count only at the end.",
        )
    for each in rolling:
        yield from each.controller.caveats()
    if victims := _victims(outlook):
        text = f"podfit does not follow the successors of {workloads_in_words(victims, 'preempted pod')}."
        yield Caveat("rollout-preempts", text, Weight.DISRUPTION)
    if any(not pod.owners for pod in victims):
        lost = workloads_in_words([pod for pod in victims if not pod.owners])
        text = f"The rollout can preempt {lost}, which no controller will recreate."
        yield Caveat("rollout-preempts-ownerless", text, Weight.DISRUPTION)
