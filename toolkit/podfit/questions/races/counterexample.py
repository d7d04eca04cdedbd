"""A counterexample that the model checker found, in an operator's words and as a timeline."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from podfit.model.quantity import format_millis
from podfit.model.snapshot import Pod
from podfit.questions.races.terms import Action, Design, Race, Run, Situation
from podfit.views.blocks import Block, Picture, Table, Text
from podfit.views.charts import theme
from podfit.views.charts.plot import Plot
from podfit.views.charts.timeline import timeline_chart
from podfit.views.frames.cluster import frame_of
from podfit.workloads.autoscalers import do_not_disrupt

_ACTORS = dict.fromkeys(("choose", "publish", "pre-bind", "bind", "restart"), "scheduler") | {
    "evict": "taint eviction"
}
_PREBINDS = {
    "volumes": "asks for the pod's volumes on `{node}`, and waits for them",
    "devices": "records the pod's devices in its claims",
    "device conditions": "records the pod's devices in its claims, and waits until they are ready",
    "gang": "holds the pod's place on `{node}`, and waits until enough of its group have one",
}
_UPSTREAM = {"slow binding": "Kubernetes issue 125491", "late choice": "Karpenter issue 651"}


class Counterexample(NamedTuple):
    race: Race
    run: Run
    pod: Pod
    node: str
    situation: Situation
    design: Design
    taint: str
    """The controller's taint, as kubectl spells it."""

    @property
    def outcome(self) -> str:
        pod, node = f"`{self.pod.name}`", f"`{self.node}`"
        if self.run[-1].action == "evict":
            return f"{pod} can land on {node} and be evicted by the controller's taint"
        if self.done("bind", len(self.run)):
            return f"{node} can be removed under {pod}, which has just landed on it"
        return f"{node} can be deleted while {pod} is on its way to it"

    def done(self, action: Action, steps: int) -> bool:
        """Returns whether the action happens in the first `steps` steps."""
        return any(move.action == action for move in self.run[:steps])


def seconds(milliseconds: int) -> str:
    return f"{format_millis(milliseconds)} s"


def trace_frame(examples: Sequence[Counterexample]) -> pl.DataFrame:
    rows = [
        (step + 1, time / 1000, _actor(action), action, _what(s, step), s.race, s.pod.name, s.node)
        for s in examples
        for step, (action, time) in enumerate(s.run)
    ]
    frame = frame_of(
        rows, step=int, seconds=float, actor=str, action=str, what=str, race=str, pod=str, node=str
    )
    return frame.with_columns(pl.col("what").str.replace_all("`", "", literal=True))


def counterexample_blocks(example: Counterexample) -> list[Block]:
    cause = {
        "slow binding": "The pod is headed for the node before the controller picks it",
        "late choice": "The scheduler chooses the node after the controller has picked it",
    }[example.race]
    name = example.race.capitalize()
    return [
        Text(f"{cause} ({_UPSTREAM[example.race]}). {example.outcome}.", f"{name}."),
        Picture(f"{name}: timeline", partial(_timeline, example)),
        Table(
            f"{name}: the shortest trace", trace_frame([example]).select("step", "seconds", "actor", "what")
        ),
    ]


def _actor(action: Action) -> str:
    return _ACTORS.get(action, "controller")


def _what(example: Counterexample, step: int) -> str:
    pod, node = f"`{example.pod.name}`", f"`{example.node}`"
    action, is_bound = example.run[step].action, example.done("bind", step)
    mark = do_not_disrupt(example.pod.source)
    under = f" under {pod}" + (f", in spite of its annotation `{mark}`" if mark else "")
    return {
        "observe": f"picks {node} for removal{_blind_spot(example, step)}",
        "taint": f"taints {node} with `{example.taint}`",
        "validate": f"looks again and finds no reason to keep {node}{_blind_spot(example, step)}",
        "drain": f"drains {node}{under * is_bound}",
        "delete": f"deletes {node}" + (under if is_bound else f" while {pod} is on its way to it"),
        "evict": f"evicts {pod}, which does not tolerate `{example.taint}`",
        "choose": f"chooses {node} for {pod}{_in_spite_of_the_taint(example, step)}",
        "publish": f"nominates {pod} to {node}",
        "pre-bind": _PREBINDS.get(example.situation.prebind, "").format(node=example.node),
        "bind": f"binds {pod} to {node}",
        "restart": "restarts, and forgets its choice",
    }[action]


def _blind_spot(example: Counterexample, step: int) -> str:
    if example.done("bind", step):
        return ": its cache does not show the bound pod yet"
    if example.situation.nominee == "this pod" or example.done("publish", step):
        if example.design.heeds:
            return ": its cache does not show the nomination yet"
        return f": it does not heed the nomination of `{example.pod.name}`"
    return ": no pod or nomination shows the scheduler's choice" * example.done("choose", step)


def _in_spite_of_the_taint(example: Counterexample, step: int) -> str:
    situation, effect = example.situation, example.design.effect
    if not example.done("taint", step):
        return ", which has no taint yet" * bool(effect and example.done("observe", step))
    if effect in situation.tolerated:
        return ": the pod tolerates the taint"
    if effect == "PreferNoSchedule":
        if situation.nominee == "this pod" or example.done("publish", step):
            return ": a nominated node is taken without scoring"
        if example.done("pre-bind", step):
            return ": the pod's volumes or devices are there already"
        if not situation.has_fallback:
            return ": the taint is soft, and no other node is sure to have room and score higher"
    return ": its cache does not show the taint yet"


def _timeline(example: Counterexample) -> Plot:
    rows = [(*event, example.pod.name, example.node) for event in _events(example)]
    palette = {"controller": theme.ORANGE, "scheduler": theme.BLUE, "harm": theme.VERMILION}
    palette |= {"time": theme.FAINT, "state": theme.GREY}
    events = frame_of(rows, lane=str, start=float, end=float, label=str, kind=str, pod=str, node=str)
    return timeline_chart(events, unit="step", palette=palette)


def _events(example: Counterexample) -> Iterator[tuple[str, float, float, str, str]]:
    """Yields the timeline's bars. Steps are drawn equally wide, since most follow each other at once."""
    actions, last = [move.action for move in example.run], len(example.run)
    for step, (action, time) in enumerate(example.run, start=1):
        yield "time", step - 0.5, step + 0.5, f"at {seconds(time)}", "time"
        yield _actor(action), step - 0.5, step + 0.5, action, "harm" if step == last else _actor(action)
    pod = {"choose": "on its way", "bind": "bound"}
    node = {"observe": "candidate", "taint": "tainted", "drain": "draining"}
    nominated = "nominated" if example.situation.nominee == "this pod" else "pending"
    for lane, state, changes in ((example.pod.name, nominated, pod), (example.node, "ready", node)):
        start = 0.5
        for step, action in enumerate(actions, start=1):
            if changes.get(action, state) != state:
                if step - 0.5 > start:
                    yield lane, start, step - 0.5, state, "state"
                start, state = step - 0.5, changes[action]
        yield lane, start, last + 0.5, state, "state"
