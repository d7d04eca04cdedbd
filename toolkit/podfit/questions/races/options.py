"""Checks on the options of `races`, and the nodes that a controller may pick."""

from collections.abc import Sequence
from numbers import Real
from typing import Literal

from podfit.edits.arguments import whole_number
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Snapshot
from podfit.model.spelling import parse_taint
from podfit.model.taints import NODE_EFFECTS
from podfit.questions.races.terms import Design, Effect, Timing
from podfit.workloads.autoscalers import do_not_disrupt
from podfit.workloads.budgets import budgets

When = Literal["before", "after"]

_MOST_SECONDS = 86_400
_MOST_RESTARTS = 3


def design_of(effect: Effect | None, when: When, publish: bool, heed: bool) -> Design:
    if effect is not None and effect not in NODE_EFFECTS:
        hint = "Write None, without quotes, for no taint." if str(effect).lower() == "none" else ""
        raise InputError(
            f"There is no taint_effect {effect!r}. {hint or suggestion(str(effect), NODE_EFFECTS).strip()}"
        )
    if when not in ("before", "after"):
        raise InputError(f"taint_when must be 'before' or 'after' (validation), not {when!r}.")
    for name, value in (("publish_nominations", publish), ("heed_nominations", heed)):
        if not isinstance(value, bool):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    return Design(effect, effect is not None and when == "before", publish, heed)


def key_and_value(taint_key: str) -> tuple[str, str]:
    if not isinstance(taint_key, str) or ":" in taint_key:
        raise InputError(
            f"taint_key must be `key` or `key=value`, not {taint_key!r}. Give the effect as taint_effect."
        )
    taint = parse_taint(f"{taint_key}:NoSchedule", NODE_EFFECTS)
    return taint.key, taint.value


def timing_of(
    cache_lag: float | None,
    validation_delay: float,
    write_time: float,
    prebind_time: float | None,
    restarts: int,
) -> Timing:
    return Timing(
        None if cache_lag is None else _milliseconds(cache_lag, "cache_lag"),
        _milliseconds(validation_delay, "validation_delay"),
        _milliseconds(write_time, "write_time"),
        None if prebind_time is None else _milliseconds(prebind_time, "prebind_time"),
        whole_number(restarts, "restarts", _MOST_RESTARTS),
    )


def _milliseconds(given: object, name: str) -> int:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) <= _MOST_SECONDS:
        hint = " Give None for no limit." * (name in ("cache_lag", "prebind_time"))
        raise InputError(
            f"{name} must be a number of seconds from 0 to {_MOST_SECONDS:,}, not {given!r}.{hint}"
        )
    return round(float(given) * 1000)


def kept_nodes(snapshot: Snapshot, nodes: Sequence[Node]) -> dict[str, str]:
    """Returns the nodes that no controller would pick, each with the reason."""
    spent = {pod: budget.name for budget in budgets(snapshot) if not budget.allowed for pod in budget.guarded}
    kept = {}
    for node in nodes:
        pods = [pod for pod in snapshot.residents[node.index] if pod.state == "running"]
        reasons = [
            f"it has the annotation {mark}" for mark in [do_not_disrupt(node.source, snapshot)] if mark
        ]
        reasons += [
            f"{pod.name} has the annotation {mark}"
            for pod in pods
            if (mark := do_not_disrupt(pod.source, snapshot))
        ]
        reasons += [
            f"the disruption budget {spent[pod.name]} allows no eviction of {pod.name}"
            for pod in pods
            if pod.name in spent and not (pod.is_daemon or pod.is_mirror)
        ]
        if reasons:
            kept[node.name] = reasons[0]
    return kept
