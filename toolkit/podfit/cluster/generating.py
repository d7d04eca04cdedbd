"""Synthetic clusters for studies."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from podfit.cluster.cluster import Cluster, from_store
from podfit.edits.arguments import whole_number
from podfit.edits.growing import MOST_NODES
from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import reference_to
from podfit.model.selectors import only_node
from podfit.model.store import Store
from podfit.workloads.kinds.deployment import Deployment, DeploymentSpec
from podfit.workloads.replicas import MOST_REPLICAS

_DRIVER = "gpu.example.com"
_NAMESPACE = "default"
_HOSTNAME = "kubernetes.io/hostname"
_ZONE = "topology.kubernetes.io/zone"
_POD_SLOTS = 110
_GIB_A_CORE = 4


class _Pool(NamedTuple):
    name: str
    cores: int
    gpus: int = 0
    gpu_memory: str = ""


class _App(NamedTuple):
    name: str
    cores: int
    models: tuple[str, ...] = ()
    """The pools whose GPUs it accepts, best first."""
    gpus: int = 0
    rule: str = ""


_CPU_POOLS = (_Pool("general", 16), _Pool("compute", 32))
_GPU_POOLS = (_Pool("h100", 64, 8, "80Gi"), _Pool("a100", 64, 8, "40Gi"), _Pool("l4", 32, 4, "24Gi"))
_CPU_APPS = (
    _App("web", 1, rule="spread"),
    _App("api", 2),
    _App("cache", 2, rule="apart"),
    _App("worker", 4),
    _App("batch", 8),
    _App("cron", 1),
)
_GPU_APPS = (
    _App("serve", 4, ("l4", "a100"), 1),
    _App("notebook", 6, ("a100", "h100", "l4"), 1),
    _App("finetune", 12, ("h100", "a100"), 2),
    _App("train", 24, ("h100", "a100"), 4),
)


@dataclass
class _Machine:
    name: str
    pool: _Pool
    zone: str
    cores_used: int = 0
    gpus_used: int = 0
    apps: Counter[str] = field(default_factory=Counter)

    def takes(self, app: _App) -> bool:
        return (
            self.cores_used + app.cores <= self.pool.cores
            and self.gpus_used + app.gpus <= self.pool.gpus
            and (not app.gpus or self.pool.name in app.models)
            and not (app.rule == "apart" and self.apps[app.name])
        )


def generate(
    seed: int = 0,
    *,
    nodes: int = 20,
    zones: int = 3,
    gpu_share: float = 0.4,
    utilisation: float = 0.6,
    pending: int = 10,
    tainted: float = 0.0,
) -> Cluster:
    """A synthetic cluster, the same for the same arguments.

    `gpu_share` of the nodes have GPUs, as DRA devices. Running pods of ten Deployments take `utilisation` of
    the cores and of the GPUs, and `pending` more replicas wait. `tainted` is the share of nodes, and of
    GPUs, that have a NoSchedule taint.

    >>> cluster = pf.generate(seed=1, nodes=12, pending=3)
    >>> len(cluster.nodes), len(cluster.pods.filter(state="pending"))
    (12, 3)
    """
    seed = whole_number(seed, "seed", 2**128)
    nodes, zones = whole_number(nodes, "nodes", MOST_NODES), whole_number(zones, "zones", 26)
    pending = whole_number(pending, "pending", MOST_REPLICAS)
    if not (nodes and zones):
        raise InputError("A cluster needs at least one node and one zone.")
    for name, share in (("gpu_share", gpu_share), ("utilisation", utilisation), ("tainted", tainted)):
        if not isinstance(share, int | float) or not 0 <= share <= 1:
            raise InputError(f"{name} must be a share from 0 to 1, not {share!r}.")
    dice = random.Random(seed)
    machines = list(_machines(nodes, zones, round(nodes * gpu_share)))
    placed = _pack(machines, utilisation, dice)
    apps = _CPU_APPS + (_GPU_APPS if machines[-1].pool.gpus else ())
    replicas = Counter(app for app, _, _ in placed) + Counter(dice.choices(apps, k=pending))
    deployments = {app: _deployment(app, replicas[app]) for app in apps}
    templates = {app: _claim_template(app) for app in apps if app.gpus}
    objects: list[api.Object] = [
        *_hardware(machines, tainted, dice),
        *deployments.values(),
        *templates.values(),
    ]
    for number, (app, machine, first_gpu) in enumerate(placed):
        pod = _pod(deployments[app], f"{app.name}-{number}", machine)
        objects.append(pod)
        if app.gpus:
            objects.append(_claim(pod, templates[app], machine, range(first_gpu, first_gpu + app.gpus)))
    return from_store(Store(sources=(f"a synthetic cluster of seed {seed}",)).put(objects))


def _machines(nodes: int, zones: int, with_gpus: int) -> Iterator[_Machine]:
    sizes: Counter[_Pool] = Counter()
    for pools, number in ((_CPU_POOLS, nodes - with_gpus), (_GPU_POOLS, with_gpus)):
        sizes.update(pools[n % len(pools)] for n in range(number))
    made = 0
    for pool, size in sizes.items():
        for n in range(size):
            yield _Machine(
                f"{pool.name}-{n:0{len(str(size - 1))}}", pool, f"zone-{chr(ord('a') + made % zones)}"
            )
            made += 1


def _pack(machines: list[_Machine], share: float, dice: random.Random) -> list[tuple[_App, _Machine, int]]:
    """Returns each running pod with its node and its first GPU. Every pod passes the filters at its turn."""
    placed = []
    spread = dict.fromkeys((machine.zone for machine in machines), 0)
    cores = math.floor(share * sum(machine.pool.cores for machine in machines))
    gpus = math.floor(share * sum(machine.pool.gpus for machine in machines))
    for apps in (_GPU_APPS, _CPU_APPS):
        # A node is listed once for every few cores, so that large nodes fill as fast as small ones.
        candidates = [machine for machine in machines for _ in range(machine.pool.cores // 16)]
        while candidates:
            place = dice.randrange(len(candidates))
            machine = candidates[place]
            skewed = spread[machine.zone] > min(spread.values())
            fitting = [
                app
                for app in apps
                if app.cores <= cores
                and app.gpus <= gpus
                and machine.takes(app)
                and not (app.rule == "spread" and skewed)
            ]
            if not fitting:
                candidates[place] = candidates[-1]
                candidates.pop()
                continue
            app = dice.choice(fitting)
            placed.append((app, machine, machine.gpus_used))
            cores, gpus = cores - app.cores, gpus - app.gpus
            machine.cores_used += app.cores
            machine.gpus_used += app.gpus
            machine.apps[app.name] += 1
            spread[machine.zone] += app.rule == "spread"
    return placed


def _metadata(name: str) -> api.Metadata:
    return api.Metadata(name, _NAMESPACE)


def _selectors(expression: str) -> tuple[api.DeviceSelector, ...]:
    return (api.DeviceSelector(api.Expression(expression)),)


def _hardware(machines: list[_Machine], tainted: float, dice: random.Random) -> Iterator[api.Object]:
    version = api.ResourceObject.default_api_version
    spec = api.DeviceClassSpec(_selectors(f'device.driver == "{_DRIVER}"'))
    yield api.DeviceClass(api_version=version, metadata=api.Metadata("gpu"), spec=spec)

    def taints(key: str) -> tuple[api.Taint, ...]:
        return (api.Taint(f"example.com/{key}", "NoSchedule"),) if dice.random() < tainted else ()

    for machine in machines:
        name, pool = machine.name, machine.pool
        room: dict[str, str | int | float] = {
            "cpu": str(pool.cores),
            "memory": f"{pool.cores * _GIB_A_CORE}Gi",
            "pods": str(_POD_SLOTS),
        }
        yield api.Node(
            api_version="v1",
            metadata=api.Metadata(name, labels={_HOSTNAME: name, _ZONE: machine.zone, "pool": pool.name}),
            spec=api.NodeSpec(taints("maintenance")),
            status=api.NodeStatus(room, room),
        )
        if pool.gpus:
            model, memory = (
                {"model": api.Attribute(pool.name.upper())},
                {"memory": api.Capacity(pool.gpu_memory)},
            )
            devices = tuple(api.Device(f"gpu-{n}", model, memory, taints("repair")) for n in range(pool.gpus))
            piece = api.ResourceSliceSpec(_DRIVER, api.Pool(name, 1), name, devices=devices)
            yield api.ResourceSlice(api_version=version, metadata=api.Metadata(f"{name}-gpus"), spec=piece)


def _deployment(app: _App, replicas: int) -> Deployment:
    labels = {"app": app.name}
    selector = api.LabelSelector(labels)
    requests = api.Resources({"cpu": str(app.cores), "memory": f"{app.cores * _GIB_A_CORE}Gi"})
    spec = api.PodSpec((api.Container("main", requests),))
    if app.gpus:
        spec = replace(spec, resource_claims=(api.PodClaim("gpus", resource_claim_template_name=app.name),))
    if app.rule == "spread":
        constraint = api.SpreadConstraint(1, _ZONE, "DoNotSchedule", selector)
        spec = replace(spec, topology_spread_constraints=(constraint,))
    if app.rule == "apart":
        apart = api.PodAffinity((api.PodAffinityTerm(_HOSTNAME, selector),))
        spec = replace(spec, affinity=api.Affinity(pod_anti_affinity=apart))
    template = api.PodTemplate(api.Metadata(labels=labels), spec)
    return Deployment(
        api_version="apps/v1",
        metadata=_metadata(app.name),
        spec=DeploymentSpec(template, selector, replicas),
    )


def _claim_template(app: _App) -> api.ResourceClaimTemplate:
    options = tuple(
        api.SubRequest(
            "gpu",
            _selectors(f'device.attributes["{_DRIVER}"].model == "{model.upper()}"'),
            count=app.gpus,
            name=model,
        )
        for model in app.models
    )
    claim = api.ResourceClaimSpec(api.DeviceClaim((api.DeviceRequest("gpu", first_available=options),)))
    return api.ResourceClaimTemplate(
        api_version=api.ResourceObject.default_api_version,
        metadata=_metadata(app.name),
        spec=api.ResourceClaimTemplateSpec(claim),
    )


def _pod(owner: Deployment, name: str, machine: _Machine) -> api.Pod:
    template = owner.spec.template
    claims = tuple(api.PodClaim(each.name, f"{name}-{each.name}") for each in template.spec.resource_claims)
    return api.Pod(
        api_version="v1",
        metadata=api.Metadata(
            name, _NAMESPACE, labels=template.metadata.labels, owner_references=(reference_to(owner),)
        ),
        spec=replace(template.spec, node_name=machine.name),
        status=api.PodStatus("Running", resource_claim_statuses=claims),
    )


def _claim(
    pod: api.Pod, template: api.ResourceClaimTemplate, machine: _Machine, gpus: range
) -> api.ResourceClaim:
    name = pod.metadata.name
    results = tuple(
        api.AllocatedDevice(f"gpu/{machine.pool.name}", _DRIVER, machine.name, f"gpu-{n}") for n in gpus
    )
    allocation = api.Allocation(api.AllocatedDevices(results), only_node(machine.name))
    return api.ResourceClaim(
        api_version=template.api_version,
        metadata=_metadata(f"{name}-gpus"),
        spec=template.spec.spec,
        status=api.ResourceClaimStatus(allocation, (api.Consumer(name, "pods"),)),
    )
