"""Where the pods that take the place of evicted ones can go."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from podfit.asking.aside import helpful, namesakes
from podfit.asking.backlog import Backlog
from podfit.asking.eviction_times import lasts, will_be_evicted
from podfit.model import api
from podfit.model.clock import OutOfTimeError, seconds_left, time_limit
from podfit.model.profile import Profile
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.state import State
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.replay import carried
from podfit.solve.core.scores import by_priority, weighed
from podfit.solve.heuristics.greedy import pack
from podfit.solve.search import Search

Need = TypeVar("Need", api.ExactRequest, api.SubRequest)

_FEW_PODS = 500


class Rehoming(NamedTuple):
    plan: Plan
    is_proved: bool


def rehome(snapshot: Snapshot, successors: Sequence[Pod], backlog: Backlog) -> Rehoming:
    """The pods that are pending and have a place come first, then the successors by priority.

    A toleration that runs out lets a pod back onto the taint that evicted it, so other places are tried first.
    """
    found = _best(snapshot, successors, backlog)
    steps = (found.plan.placed.get(pod) for pod in successors)
    if any(step and will_be_evicted(step) for step in steps):
        with suppress(OutOfTimeError):
            strict = _without_passing_tolerations(snapshot, set(successors))
            with time_limit(seconds_left() / 2):
                lasting = _best(strict, namesakes(strict, successors), backlog).plan
            again = _best(snapshot, successors, backlog, carried(lasting, snapshot))
            return again if again.is_proved or not found.is_proved else found
    return found


def _best(
    snapshot: Snapshot, successors: Sequence[Pod], backlog: Backlog, first: Plan | None = None
) -> Rehoming:
    kept, new = dict.fromkeys(namesakes(snapshot, backlog.plan.placed)), set(successors)
    optional = helpful(snapshot, backlog.pods, [*kept, *successors])
    pods = [*kept, *successors, *optional]
    try:
        problem = Problem(State(snapshot), pods, tag=lambda pod: (pod in kept, pod in new))
    except OutOfTimeError:
        return Rehoming(Plan(), is_proved=not successors)
    scores = [weighed(problem, kept.__contains__), *by_priority(problem, weighed(problem, new.__contains__))]
    search = Search(problem, scores)
    with suppress(OutOfTimeError):
        search.offer(pack(problem, scores, after=first or carried(backlog.plan, snapshot)))
        search.improve(len(scores), None if len(pods) <= _FEW_PODS else 2)
    return Rehoming(search.best, search.is_proved(len(scores)))


def _without_passing_tolerations(snapshot: Snapshot, pods: set[Pod]) -> Snapshot:
    profiles: dict[Profile, Profile] = {}
    for profile in {pod.profile for pod in pods}:
        kept = tuple(each for each in profile.spec.tolerations if each.toleration_seconds is None)
        profiles[profile] = dataclasses.replace(profile, spec=replace(profile.spec, tolerations=kept))
    changed = {pod.name: dataclasses.replace(pod, profile=profiles[pod.profile]) for pod in pods}
    keys = {key for pod in pods for key in pod.claims} & snapshot.claims.keys()
    claims = {key: _strict_claim(snapshot.claims[key]) for key in keys}
    return dataclasses.replace(
        snapshot, pods={**snapshot.pods, **changed}, claims={**snapshot.claims, **claims}
    )


def _strict_claim(claim: api.ResourceClaim) -> api.ResourceClaim:
    def strict(need: Need) -> Need:
        kept = [each for each in need.tolerations if lasts(each) or each.effect != "NoExecute"]
        narrowed = (replace(each, effect=each.effect or "NoSchedule") for each in kept)
        return replace(need, tolerations=tuple(narrowed))

    requests = tuple(
        replace(
            request,
            exactly=request.exactly and strict(request.exactly),
            first_available=tuple(map(strict, request.first_available)),
        )
        for request in claim.spec.devices.requests
    )
    return replace(claim, spec=api.ResourceClaimSpec(replace(claim.spec.devices, requests=requests)))
