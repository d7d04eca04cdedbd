"""What-ifs as small functions of a cluster, which travel to a worker without the cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.edits.changes import Changes
from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Snapshot
from podfit.views.nodes.pools import pool_of, zone_of
from podfit.workloads.lookup import NodeChoice, find_workload, select_nodes
from podfit.workloads.replicas import MOST_REPLICAS
from podfit.workloads.resolve import resolve

Step = Callable[[Cluster], Cluster]
WhatIfs = Mapping[str, Cluster | Step] | Iterable[Cluster | Step]


@dataclass(frozen=True)
class Loss:
    """Removes or drains the nodes that have one name, zone, pool or label value."""

    method: str
    by: str
    value: str
    is_failure: bool = False
    """Whether the nodes die, and so are still in the API for a while before they are removed."""

    def __call__(self, cluster: Cluster) -> Cluster:
        names = groups_of(snapshot_of(cluster), self.by).get(self.value)
        if not names:
            raise InputError(f"This scenario has no {self.by} {self.value!r}.")
        return cluster.drain(names) if self.method == "drain" else cluster.remove_nodes(names)


@dataclass(frozen=True)
class Scale:
    workload: str
    replicas: int

    def __call__(self, cluster: Cluster) -> Cluster:
        return cluster.scale(self.workload, self.replicas)


@dataclass(frozen=True, eq=False)
class Patch:
    """An edited cluster, as its difference from another one with the same baseline."""

    put: list[api.Object]
    dropped: list[api.Object]
    gaps: tuple[Caveat, ...]
    changes: Changes

    @classmethod
    def between(cls, cluster: Cluster, edited: Cluster) -> "Patch":
        before, after = snapshot_of(cluster).store, snapshot_of(edited).store
        kinds = [kind for kind in {**before.tables, **after.tables} if before.of(kind) is not after.of(kind)]
        return cls(
            [
                obj
                for kind in kinds
                for key, obj in after.of(kind).items()
                if before.of(kind).get(key) is not obj
            ],
            [obj for kind in kinds for key, obj in before.of(kind).items() if key not in after.of(kind)],
            after.gaps,
            edited.changes,
        )

    def __call__(self, cluster: Cluster) -> Cluster:
        store = replace(snapshot_of(cluster).store.drop(self.dropped).put(self.put), gaps=self.gaps)
        return Cluster(resolve(store, snapshot_of(cluster)), baseline_of(cluster), self.changes)


@dataclass(frozen=True, eq=False)
class Other:
    """A cluster that was loaded apart from the sweep's."""

    cluster: Cluster

    def __call__(self, _: Cluster) -> Cluster:
        return self.cluster


class Scenario(NamedTuple):
    parameters: tuple[Any, ...]
    steps: tuple[Step, ...]


class Family(NamedTuple):
    """One column of parameters, with the edit for each of its values."""

    column: str
    dtype: type
    members: list[tuple[Any, Step]]


def is_podfits(step: Step) -> bool:
    return isinstance(step, Loss | Scale | Patch | Other)


def edited(cluster: Cluster, steps: Iterable[Step]) -> Cluster:
    for step in steps:
        cluster = step(cluster)
        if not isinstance(cluster, Cluster):
            raise InputError(f"A what-if must return the edited cluster, not {type(cluster).__name__}.")
    return cluster


def combined(families: Iterable[Family]) -> list[Scenario]:
    """Returns every combination of the families' members. The last family varies fastest."""
    return [Scenario(*zip(*members, strict=True)) for members in product(*(f.members for f in families))]


def groups_of(snapshot: Snapshot, by: str) -> dict[str, list[str]]:
    """Returns the names of the nodes by zone, pool or label value. A node that has none is in no group."""
    groups: dict[str, list[str]] = defaultdict(list)
    for node in snapshot.nodes:
        if by == "node":
            value: str | None = node.name
        elif by == "zone":
            value = zone_of(node) or node.labels.get(by)
        else:
            value = node.labels.get(by, pool_of(node) if by == "pool" else None)
        if value is not None:
            groups[value].append(node.name)
    return dict(sorted(groups.items()))


def losses(snapshot: Snapshot, method: str, by: str, among: NodeChoice | None) -> Family:
    if not isinstance(by, str):
        raise InputError(
            f"Lose or drain each 'node', 'zone', 'pool' or label key, not {by!r}. `among` chooses the nodes."
        )
    groups = groups_of(snapshot, by)
    if not groups and by != "node":
        known = {"node", "pool", *(key for node in snapshot.nodes for key in node.labels)}
        hint = suggestion(by, known if by == "zone" else {"zone", *known})
        if by in snapshot.node_by_name:
            hint = f" For that one node, give 'node' and among={by!r}."
        raise InputError(f"No node has {'a zone' if by == 'zone' else f'the label {by!r}'}.{hint}")
    if among is not None:
        chosen = {node.name for node in select_nodes(snapshot, among)}
        groups = {value: names for value, names in groups.items() if not chosen.isdisjoint(names)}
    return Family(by, str, [(value, Loss(method, by, value, method != "drain")) for value in groups])


def sizes(replicas: Mapping[str, Iterable[int] | int]) -> list[Family]:
    if not isinstance(replicas, Mapping) or not all(isinstance(name, str) for name in replicas):
        raise InputError(f"Give replicas by workload, like {{'ml/train': [2, 4, 8]}}, not {replicas!r}.")
    families = []
    for name, given in replicas.items():
        several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        numbers = (whole_number(number, f"The replicas of {name}", MOST_REPLICAS) for number in several)
        families.append(Family(name, int, [(number, Scale(name, number)) for number in numbers]))
    return families


def check_workloads(snapshot: Snapshot, names: Iterable[str]) -> None:
    seen: dict[int, str] = {}
    for name in names:
        if (first := seen.setdefault(id(find_workload(snapshot, name)), name)) != name:
            raise InputError(f"{first!r} and {name!r} are the same workload.")


def own(cluster: Cluster, what_ifs: WhatIfs) -> Family:
    if isinstance(what_ifs, str) or not isinstance(what_ifs, Iterable):
        raise InputError("Give what_ifs by name, like {'drained': cluster.drain('node-1')}, or as a list.")
    named = what_ifs.items() if isinstance(what_ifs, Mapping) else ((_name(w), w) for w in what_ifs)
    return Family("scenario", str, [(str(name), _step(cluster, name, what_if)) for name, what_if in named])


def _name(what_if: object) -> str:
    if isinstance(what_if, Cluster):
        return ".".join(str(change.call) for change in what_if.changes) or "unchanged"
    return getattr(what_if, "__name__", type(what_if).__name__)


def _step(cluster: Cluster, name: str, what_if: Cluster | Step) -> Step:
    if not isinstance(what_if, Cluster):
        if not callable(what_if):
            raise InputError(f"The what-if {name!r} must be a cluster, or a function that edits one.")
        return what_if
    if baseline_of(what_if) is not baseline_of(cluster):
        return Other(what_if)
    earlier, last = what_if.changes[:-1], what_if.changes[-1:]
    if last and list(map(id, earlier)) == list(map(id, cluster.changes)):
        # As a Loss, it can share its row with others.
        call = last[0].call
        if (
            call.method in ("drain", "remove_nodes")
            and str(call.args[0]) in snapshot_of(cluster).node_by_name
        ):
            return Loss(call.method, "node", call.args[0])
    return Patch.between(cluster, what_if)
