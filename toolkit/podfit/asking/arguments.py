"""What every question does with its arguments, and the caveats that every answer carries."""

from collections.abc import Sequence
from typing import Any, get_args

from podfit.asking import hazards
from podfit.model.caveats import Caveat, arranged
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.solve.search import Method


def method_of(method: Method) -> Method:
    if method not in get_args(Method):
        raise InputError(f"There is no method {method!r}.{suggestion(str(method), get_args(Method))}")
    return method


def call_text(name: str, *arguments: object, **options: Any) -> str:
    """Returns the call as text, for `Answer.question`. Options that are None are left out."""
    parts = [*map(repr, arguments), *(f"{k}={v!r}" for k, v in options.items() if v is not None)]
    return f"{name}({', '.join(parts)})"


def caveats_for(snapshot: Snapshot, pods: Sequence[Pod]) -> tuple[Caveat, ...]:
    """Returns the caveats of an answer about placing these pods. `headlined` drops those that cannot change it."""
    found = list(snapshot.gaps)
    filters = snapshot.derive(Filters)
    samples = {(pod.workload, pod.volumes, filters.class_of(pod)): pod for pod in reversed(pods)}
    found += filters.caveats(reversed(samples.values()))
    found += [*hazards.held(pods), *hazards.short_stays(snapshot, samples.values())]
    return arranged([*found, *snapshot.derive(hazards.about_residents)])
