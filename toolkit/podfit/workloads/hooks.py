"""Helm hooks are in a chart's rendered manifests, but Helm makes each only at its own events."""

from collections.abc import Collection, Iterable

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.naming import title
from podfit.model.words import listed

HOOK = "helm.sh/hook"


def hook_events(obj: api.Object) -> list[str]:
    """Returns the events at which Helm will make the object. One that exists already has none."""
    written = "" if obj.metadata.uid else obj.metadata.annotations.get(HOOK, "")
    return [event for part in written.split(",") if (event := part.strip().lower())]


def runs_at(obj: api.Object, actions: Collection[str]) -> bool:
    """Says whether the object is made during one of these actions, such as `install`."""
    events = hook_events(obj)
    return not events or any(event.partition("-")[2] in actions for event in events)


def left_out(hooks: Collection[api.Object]) -> list[Caveat]:
    text = f"Helm hooks that do not run now are left out: {_named(hooks)}."
    return [Caveat("helm-hook-left-out", text, Weight.DETAIL)] if hooks else []


def counted_in(hooks: Collection[api.Object]) -> list[Caveat]:
    text = (
        "Helm hooks count as if they ran at the rollout's end. They end sooner, and a `pre-` hook runs before "
        f"the change frees or takes any room: {_named(hooks)}."
    )
    return [Caveat("helm-hook-counted", text)] if hooks else []


def _named(hooks: Iterable[api.Object]) -> str:
    return listed((f"{title(hook)} ({', '.join(hook_events(hook))})" for hook in hooks), most=8)
