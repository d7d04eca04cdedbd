"""Placement problems in a form that owes nothing to podfit, so that peers can read them and plans be validated."""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support import build

EXTENDED = "nvidia.com/gpu"
REPAIR = "example.com/repair:NoSchedule"
SLOTS = 110


class Machine(NamedTuple):
    name: str
    room: tuple
    """Millicores, MiB and GPUs."""
    model: str = ""
    zone: str = ""
    tainted_gpus: frozenset = frozenset()


class Task(NamedTuple):
    name: str
    needs: tuple
    models: tuple = ()
    app: str = ""
    avoids: frozenset = frozenset()
    """Apps with which it shares no node."""
    spreads: bool = False
    """Over zones, with a skew of 1."""
    on: str = ""
    """Where it runs already."""


class Instance(NamedTuple):
    machines: list
    tasks: list
    as_devices: bool = False
    """Whether GPUs are DRA devices, and a task's models its ranked alternatives."""

    @property
    def pending(self):
        return [task for task in self.tasks if not task.on]

    def counting_gpus(self):
        """The same for solvers that count GPUs and name none. It is exact, since a node's GPUs are all alike."""
        machines = [m._replace(room=(*m.room[:2], m.room[2] - len(m.tainted_gpus))) for m in self.machines]
        return Instance([machine._replace(tainted_gpus=frozenset()) for machine in machines], self.tasks)

    def manifests(self):
        objects = [self._node(machine) for machine in self.machines]
        if self.as_devices:
            objects += [build.device_class(), *(_slice(m) for m in self.machines if m.room[2])]
            objects += {_claim_name(t): _claim_template(t) for t in self.tasks if t.needs[2]}.values()
        return objects + [self._pod(task) for task in self.tasks]

    def _node(self, machine):
        cpu, memory, gpus = machine.room
        extra = {EXTENDED: str(gpus)} if gpus and not self.as_devices else None
        labels = {"model": machine.model} if machine.model else None
        return build.node(machine.name, f"{cpu}m", f"{memory}Mi", machine.zone, labels, extra=extra)

    def _pod(self, task):
        (cpu, memory, gpus), spec, affinity = task.needs, {}, {}
        if gpus:
            spec = {"templates": [_claim_name(task)]} if self.as_devices else {"extra": {EXTENDED: str(gpus)}}
        if task.models and not self.as_devices:
            term = {"matchExpressions": [_among("model", task.models)]}
            affinity["nodeAffinity"] = {_REQUIRED: {"nodeSelectorTerms": [term]}}
        if task.avoids:
            selector = {"matchExpressions": [_among("app", sorted(task.avoids))]}
            affinity["podAntiAffinity"] = {
                _REQUIRED: [{"labelSelector": selector, "topologyKey": build.HOST}]
            }
        if task.spreads:
            spec["topologySpreadConstraints"] = [build.spread(task.app)]
        labels = {"app": task.app} if task.app else None
        return build.pod(
            task.name, f"{cpu}m", task.on, labels, memory=f"{memory}Mi", affinity=affinity, **spec
        )

    def validate(self, placements, devices=()):
        """Raises unless the pairs of task and machine can be bound in this order, with these triples' GPUs."""
        machines, waiting = {m.name: m for m in self.machines}, {t.name: t for t in self.pending}
        hosted, in_zone = defaultdict(list), defaultdict(Counter)
        zones, gpus_of = {machine.zone for machine in self.machines}, defaultdict(set)
        for task in self.tasks:
            if task.on:
                hosted[task.on].append(task)
                in_zone[task.app][machines[task.on].zone] += 1
        assert len({(pool, gpu) for _, pool, gpu in devices}) == len(devices), "a GPU is given twice"
        for name, pool, gpu in devices:
            gpus_of[name].add((pool, gpu))
        for name, place in placements:
            task, machine, others = waiting.pop(name), machines[place], hosted[place]
            used = [sum(amounts) for amounts in zip(task.needs, *(o.needs for o in others), strict=True)]
            assert all(map(int.__le__, used, machine.room)), f"{place} is overfull"
            assert len(others) < SLOTS, f"{place} has no slot"
            assert not task.models or machine.model in task.models, f"{name} has the wrong model"
            assert not any(o.app in task.avoids or task.app in o.avoids for o in others), (
                f"{name} has a rival"
            )
            counts = in_zone[task.app]
            assert not task.spreads or counts[machine.zone] == min(counts[z] for z in zones), f"{name} skews"
            usable = {(place, f"gpu-{n}") for n in range(machine.room[2]) if n not in machine.tainted_gpus}
            assert not self.as_devices or len(gpus_of[name] & usable) == task.needs[2], f"{name} lacks GPUs"
            others.append(task)
            counts[machine.zone] += 1


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def _among(key, values):
    return {"key": key, "operator": "In", "values": list(values)}


def _slice(machine):
    gpus = [
        build.device(f"gpu-{n}", machine.model, [REPAIR] * (n in machine.tainted_gpus))
        for n in range(machine.room[2])
    ]
    return build.resource_slice(machine.name, gpus)


def _claim_name(task):
    return "-".join(("gpus", str(task.needs[2]), *task.models)).lower()


def _claim_template(task):
    choices = {model.lower(): build.need(task.needs[2], model) for model in task.models}
    request = build.first_available(**choices) if choices else build.exactly("gpu", task.needs[2])
    return build.claim_template(_claim_name(task), request)
