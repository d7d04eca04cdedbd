"""Where the pods that take the place of evicted ones can go."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec.structs import replace

from podfit.asking.aside import helpful
from podfit.asking.backlog import Backlog
from podfit.asking.eviction_times import will_be_evicted
from podfit.model import api
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.profile import Profile
from podfit.model.snapshot import Pod, Snapshot
from podfit.solve.core.effort import Share, time_share
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried
from podfit.solve.displacement.oracle import Displacement, place_most

Need = TypeVar("Need", api.ExactRequest, api.SubRequest)

_FEW_PODS = 500


def place_successors(snapshot: Snapshot, successors: Sequence[Pod], backlog: Backlog) -> Displacement:
    """Keeps a place for the pending pods that had one, and then places the most successors by priority.

    A toleration that runs out lets a pod back onto the taint that evicted it, so other places are tried first.
    """
    # A pod that there was no time to try may have a place, which no successor should be promised.
    ahead = [*backlog.plan.placed, *(backlog.pods if backlog.is_timed_out else ())]
    optional = [] if backlog.is_timed_out else helpful(snapshot, backlog.pods, [*ahead, *successors])
    rounds = None if len(ahead) + len(successors) + len(optional) <= _FEW_PODS else 2

    def best(after: Snapshot, earlier: Plan) -> Displacement:
        start = Plan()
        with suppress(OutOfTimeError):
            start = carried(earlier, after)
        found = place_most(after, successors, ahead=ahead, optional=optional, start=start, rounds=rounds)
        is_open = backlog.is_timed_out and found.stranded
        return found._replace(verdict="unknown", optimal=False) if is_open else found

    found = best(snapshot, backlog.plan)
    if any(will_be_evicted(step) for step in map(found.plan.placed.get, successors) if step):
        with suppress(OutOfTimeError):
            strict = _without_expiring_tolerations(snapshot, set(successors))
            with time_share(Share.ATTEMPT):
                lasting = best(strict, backlog.plan).plan
            tick()
            again = best(snapshot, lasting)
            return again if again.optimal or not found.optimal else found
    return found


def _without_expiring_tolerations(snapshot: Snapshot, pods: set[Pod]) -> Snapshot:
    profiles: dict[Profile, Profile] = {}
    for profile in {pod.profile for pod in pods}:
        kept = tuple(each for each in profile.spec.tolerations if each.toleration_seconds is None)
        profiles[profile] = dataclasses.replace(profile, spec=replace(profile.spec, tolerations=kept))
    changed = {pod.name: dataclasses.replace(pod, profile=profiles[pod.profile]) for pod in pods}
    snapshot = dataclasses.replace(snapshot, pods={**snapshot.pods, **changed})
    return snapshot.with_requests((key for pod in pods for key in pod.claims), _strict_request)


def _strict_request(request: api.DeviceRequest) -> api.DeviceRequest:
    def strict(need: Need) -> Need:
        kept = [
            each for each in need.tolerations if each.effect != "NoExecute" or each.toleration_seconds is None
        ]
        narrowed = (replace(each, effect=each.effect or "NoSchedule") for each in kept)
        return replace(need, tolerations=tuple(narrowed))

    alternatives = tuple(map(strict, request.first_available))
    return replace(request, exactly=request.exactly and strict(request.exactly), first_available=alternatives)
