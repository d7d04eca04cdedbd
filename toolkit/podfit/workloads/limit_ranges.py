"""The defaults that a LimitRange gives a new pod, and the pods that it refuses."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from podfit.model import api
from podfit.model.quantity import Quantity, in_millis, millis
from podfit.model.requests import aggregate, container_requests, with_resources

_Millis = Mapping[str, int]
_POD_LEVEL = ("cpu", "memory")


def with_defaults(spec: api.PodSpec, item: api.LimitRangeItem) -> api.PodSpec:
    if item.type != "Container":
        return spec
    limits = item.max | item.default
    requests = item.min | limits | item.default_request

    def filled(container: api.Container) -> api.Resources:
        own = container.resources
        return replace(
            own, requests={**requests, **container_requests(container)}, limits=limits | own.limits
        )

    # The API server settles the pod's own requests before its containers get their defaults.
    pod_level = spec.resources and replace(spec.resources, requests=_pod_level_requests(spec))
    return replace(with_resources(spec, filled), resources=pod_level)


def breach(spec: api.PodSpec, item: api.LimitRangeItem) -> str:
    """Returns what the LimitRange has against a pod that has its defaults, or an empty string."""
    return next(_breaches(spec, item), "")


def claim_breach(claim: api.PersistentVolumeClaim, item: api.LimitRangeItem) -> str:
    """Returns what the LimitRange has against a new volume claim, or an empty string."""
    if item.type != "PersistentVolumeClaim":
        return ""
    asked = in_millis(claim.spec.resources.requests)
    # A claim has no limits, so `max` applies to its request and no ratio applies.
    return next(_out_of_range(replace(item, max_limit_request_ratio={}), asked, asked), "")


def _breaches(spec: api.PodSpec, item: api.LimitRangeItem) -> Iterator[str]:
    own_requests = in_millis(_pod_level_requests(spec))
    own_limits = in_millis(spec.resources.limits if spec.resources else {})
    together = aggregate(spec, container_requests)
    if item.type == "Pod":
        limits = aggregate(spec, lambda container: container.resources.limits)
        yield from _out_of_range(item, {**together, **own_requests}, {**limits, **own_limits})
    if item.type != "Container":
        return
    for container in spec.init_containers + spec.containers:
        asked, most = in_millis(container_requests(container)), in_millis(container.resources.limits)
        yield from _out_of_range(item, asked, most)
        for name, default in sorted((item.max | item.default).items()):
            if asked.get(name, 0) > most.get(name, 0):
                yield f"sets a default limit of {default} {name}, which is below its request"
            if container in spec.containers and name in own_limits and most[name] > own_limits[name]:
                yield f"sets a default limit of {default} {name}, which is above that of the whole pod"
    for name in sorted({*item.min, *item.max, *item.default, *item.default_request} & own_requests.keys()):
        if together[name] > own_requests[name]:
            yield f"sets default requests for {name} that add up to more than that of the whole pod"


def _out_of_range(item: api.LimitRangeItem, requests: _Millis, limits: _Millis) -> Iterator[str]:
    whom = "a volume claim" if item.type == "PersistentVolumeClaim" else f"a {item.type.lower()}"
    for name, most in sorted(item.max.items()):
        if name not in limits:
            yield f"requires of {whom} a limit on {name}"
        elif max(requests.get(name, 0), limits[name]) > millis(most):
            yield f"allows {whom} at most {most} {name}"
    for name, least in sorted(item.min.items()):
        if name not in requests or min(requests[name], limits.get(name, requests[name])) < millis(least):
            yield f"requires of {whom} at least {least} {name}"
    for name, ratio in sorted(item.max_limit_request_ratio.items()):
        asked, limit = requests.get(name, 0), limits.get(name, 0)
        if not (asked and limit) or 1000 * limit > millis(ratio) * asked:
            yield f"requires of {whom} a limit on {name} of at most {ratio} times its request"


def _pod_level_requests(spec: api.PodSpec) -> dict[str, Quantity]:
    """Returns the pod's own requests. Where it has limits, a missing one is its containers', or else the limit."""
    if not (spec.resources and spec.resources.limits):
        return spec.resources.requests if spec.resources else {}
    together = aggregate(spec, container_requests)
    implied = {name: f"{together[name]}m" for name in _POD_LEVEL if name in together}
    return {**spec.resources.limits, **implied, **spec.resources.requests}
