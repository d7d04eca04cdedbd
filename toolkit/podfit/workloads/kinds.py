"""What the five kinds of workload have in common."""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import TypeVar

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.quantity import millis
from podfit.model.requests import container_requests
from podfit.model.store import Store

AnyWorkload = api.Deployment | api.ReplicaSet | api.StatefulSet | api.DaemonSet | api.Job
WORKLOAD_KINDS: tuple[type[AnyWorkload], ...] = (
    api.Deployment,
    api.ReplicaSet,
    api.StatefulSet,
    api.DaemonSet,
    api.Job,
)
HASH_LABEL = "pod-template-hash"
MOST_REPLICAS = 150_000
"""The most pods that Kubernetes supports in one cluster."""

Same = TypeVar("Same", bound=AnyWorkload)


def workloads_of(store: Store) -> Iterator[AnyWorkload]:
    for kind in WORKLOAD_KINDS:
        yield from store.of(kind).values()


def replicas_asked(workload: api.Deployment | api.ReplicaSet | api.StatefulSet) -> int:
    return 1 if workload.spec.replicas is None else workload.spec.replicas


def with_template(workload: Same, template: api.PodTemplate) -> Same:
    return replace(workload, spec=replace(workload.spec, template=template))


def share_of(amount: int | str, total: int, owner: api.Object) -> int:
    """A number, or a percentage of `total` rounded up."""
    if isinstance(amount, int):
        return amount
    if not re.fullmatch(r"[0-9]{1,9}%", amount):
        raise InputError(f"{amount!r} is neither a number nor a percentage such as 25%.", obj=title(owner))
    return math.ceil(Fraction(int(amount[:-1]) * total, 100))


def same_template(one: api.PodTemplate, other: api.PodTemplate) -> bool:
    """Whether two templates make pods that schedule alike, however their quantities are spelt."""
    return _essence(one) == _essence(other)


def _essence(template: api.PodTemplate) -> object:
    spec = template.spec
    containers = [
        (
            {name: millis(amount) for name, amount in container_requests(container).items()},
            [port for port in container.ports if port.host_port or spec.host_network],
            container.restart_policy,
        )
        for container in (*spec.init_containers, *spec.containers)
    ]
    labels = {key: value for key, value in template.metadata.labels.items() if key != HASH_LABEL}
    return labels, containers, replace(spec, containers=(), init_containers=())
