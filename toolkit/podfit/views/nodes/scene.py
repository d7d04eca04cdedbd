"""A cluster with what an answer does to it, which is all that a map shows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from podfit.devices.inventory import inventory
from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.views.nodes.cards import Cards, cards_per_unit


@dataclass(frozen=True, eq=False)
class Scene:
    snapshot: Snapshot
    placements: pl.DataFrame | None = None
    """`pod` and `node`, in order, for the pods that are newly placed. Some may already be bound there."""
    devices: pl.DataFrame | None = None
    """The devices of those pods. Without it, each gets the first that fit."""
    unplaced: Sequence[str] = ()
    before: Snapshot | None = None
    """The cluster before the change. It tells which nodes are new or removed, or have a taint lifted."""
    departures: Mapping[str, str] = field(default_factory=dict)
    """The node that each pod leaves."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """A word or two on what happens to a node, such as `wave 2`."""
    word: str = "unplaced"
    """What the pods with no node are called."""
    _asked: dict[Pod, float] = field(default_factory=dict, init=False)

    @cached_property
    def nodes(self) -> list[Node]:
        """The snapshot's nodes, and those that were removed."""
        return list({**(self.before or self.snapshot).node_by_name, **self.snapshot.node_by_name}.values())

    def note(self, node: Node) -> str:
        if node.name not in self.snapshot.node_by_name:
            return "removed"
        if self.before is None or node.name in self.notes:
            return self.notes.get(node.name, "")
        if node.name not in self.before.node_by_name:
            return "new"
        return "taint lifted" if _taints(self.before, node.name) - _taints(self.snapshot, node.name) else ""

    def pod(self, name: str) -> Pod:
        return self.snapshot.pods.get(name) or (self.before or self.snapshot).pods[name]

    @cached_property
    def destinations(self) -> dict[str, str]:
        rows = () if self.placements is None else self.placements.select("pod", "node").iter_rows()
        return {pod: node for pod, node in rows if node and pod in self.snapshot.pods}

    @cached_property
    def pods_on(self) -> Mapping[str, list[Pod]]:
        """The pods that each node has in the end."""
        found: dict[str, list[Pod]] = defaultdict(list)
        for node, residents in zip(self.snapshot.nodes, self.snapshot.residents, strict=True):
            found[node.name] = [
                pod
                for pod in residents
                if pod.name not in self.destinations and pod.name not in self.departures
            ]
        for name, destination in self.destinations.items():
            found[destination].append(self.pod(name))
        return found

    @cached_property
    def leaving(self) -> Mapping[str, list[Pod]]:
        """The pods that leave each node, as they were before."""
        earlier = (self.before or self.snapshot).pods
        pods = (earlier.get(name) or self.pod(name) for name in self.departures)
        return by_key(pods, lambda pod: self.departures[pod.name])

    @cached_property
    def state(self) -> State:
        """The snapshot with the placements made. It lacks the step of a pod whose devices are not known."""
        state = State(self.snapshot)
        rows = () if self.devices is None else self.devices.iter_rows(named=True)
        given = by_key(rows, lambda row: row["pod"])
        for name, destination in self.destinations.items():
            pod, node = self.pod(name), self.snapshot.node_by_name.get(destination)
            if node and not pod.holds_room and (step := self._step(pod, node, given.get(name, []), state)):
                state.take(step)
        return state

    def _step(self, pod: Pod, node: Node, rows: Sequence[Mapping[str, str]], state: State) -> Step | None:
        matcher = self.snapshot.derive(DeviceMatcher)
        wants = [want for want in matcher.wants(pod, node) if want.claim not in state.ledger.allocations]
        if not wants:
            return Step(pod, node)
        alternatives = {(want.claim, each.name): each for want in wants for each in want.need.alternatives}
        devices = {device.id: device for device in matcher.inventory.on_node[node.index]}
        keys = [(row["claim"], row["request"], "{driver}/{pool}/{device}".format_map(row)) for row in rows]
        if keys and all(key[:2] in alternatives and key[2] in devices for key in keys):
            return Step(pod, node, tuple(Pick(c, alternatives[c, name], devices[d]) for c, name, d in keys))
        picks = self.snapshot.derive(Filters).devices.allocator(pod, node, state).first_fit()
        return None if picks is None else Step(pod, node, picks)

    def gpus_asked(self, pod: Pod) -> float:
        """Returns the fewest GPUs that would serve the pod."""
        if pod not in self._asked:
            is_current = self.snapshot.pods.get(pod.name) is pod
            home = self.snapshot if is_current else self.before or self.snapshot
            self._asked[pod] = home.derive(Cards).asked_by(pod)
        return self._asked[pod]

    def has_gpus(self, node: Node) -> bool:
        if any(n and cards_per_unit(name) for name, n in node.allocatable.items()):
            return True
        return node.name in self.home_of(node).derive(Cards).on_node

    def home_of(self, node: Node) -> Snapshot:
        """Returns the snapshot that has the node."""
        return self.snapshot if node.name in self.snapshot.node_by_name else self.before or self.snapshot


def _taints(snapshot: Snapshot, name: str) -> set[tuple[str, str]]:
    """Returns the blocking taints of a node and of its devices."""
    node = snapshot.node_by_name[name]
    devices = inventory(snapshot).on_node[node.index]
    taints = (*node.taints, *(taint for device in devices for taint in device.taints))
    return {(taint.target, taint.key) for taint in taints if taint.blocks}
