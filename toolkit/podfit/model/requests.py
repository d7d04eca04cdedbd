"""What a pod asks of its node."""

from collections import Counter
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from podfit.model import api
from podfit.model.quantity import Quantity, in_millis, millis, scheduler_units

_Amounts = Mapping[str, Quantity]


def pod_requests(spec: api.PodSpec, status: api.PodStatus | None = None) -> dict[str, int]:
    """Returns the pod's non-zero requests in the scheduler's units, including one `pods` slot.

    A pod that is being resized holds the larger of what it asks for and what its `status` says it has.
    """
    total = aggregate(spec, container_requests)
    if status and (status.container_statuses or status.init_container_statuses):
        total = _with_resize(total, spec, status)
    if spec.resources:
        for name, amount in spec.resources.limits.items():
            if name not in total or name.startswith("hugepages-"):
                total[name] = millis(amount)
        for name, amount in spec.resources.requests.items():
            total[name] = millis(amount)
    total.update(in_millis(spec.overhead))
    return {name: scheduler_units(name, n) for name, n in sorted(total.items()) if n > 0} | {"pods": 1}


def container_requests(container: api.Container) -> _Amounts:
    """Returns a container's requests. A limit with no request is also the request."""
    return {**container.resources.limits, **container.resources.requests}


def with_resources(spec: api.PodSpec, resources: Callable[[api.Container], api.Resources]) -> api.PodSpec:
    """Returns the spec with other resources for each container, including its init containers."""
    containers, init_containers = (
        tuple(replace(each, resources=resources(each)) for each in own)
        for own in (spec.containers, spec.init_containers)
    )
    return replace(spec, containers=containers, init_containers=init_containers)


def node_allocatable(node: api.Node) -> dict[str, int]:
    amounts = node.status.allocatable or node.status.capacity
    return {name: scheduler_units(name, millis(amount)) for name, amount in amounts.items()}


def aggregate(spec: api.PodSpec, amounts: Callable[[api.Container], _Amounts]) -> Counter[str]:
    """Returns the peak: an init container with the sidecars before it, or all containers with all sidecars."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            running.update(in_millis(amounts(container)))
        else:
            peak |= running + Counter(in_millis(amounts(container)))
    for container in spec.containers:
        running.update(in_millis(amounts(container)))
    for name, amount in peak.items():
        running[name] = max(running[name], amount)
    return running


def _with_resize(asked: Counter[str], spec: api.PodSpec, status: api.PodStatus) -> Counter[str]:
    refused = resize_refused(status)
    reports = {s.name: s for s in status.container_statuses + status.init_container_statuses}

    def allocated(container: api.Container) -> _Amounts:
        report = reports.get(container.name)
        if report and report.allocated_resources is not None:
            return report.allocated_resources
        return {} if refused else container_requests(container)

    def in_effect(container: api.Container) -> _Amounts:
        report = reports.get(container.name)
        return (report and report.resources and report.resources.requests) or allocated(container)

    held = aggregate(spec, allocated) | aggregate(spec, in_effect)
    return held if refused else held | asked


def resize_refused(status: api.PodStatus) -> bool:
    return any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in status.conditions)
