"""Whether the room that a node has left is of use to any pod, and if not, why."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from podfit.devices.gpus import gpus_in
from podfit.devices.inventory import Device
from podfit.devices.needs import DeviceMatcher
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Node, Pod
from podfit.rules.filters import Filters
from podfit.views.nodes.scene import Scene


class Objection(NamedTuple):
    cause: str
    detail: str = ""
    """The whole of it, with this node's numbers."""


UNTESTED = Objection("it is not known whether a pod could use it")


class Holes:
    """Tests room with the scheduler's filters for the `waiting` pods, after the scene's placements."""

    def __init__(self, scene: Scene, waiting: Sequence[Pod]) -> None:
        self._scene, self._matcher = scene, scene.snapshot.derive(DeviceMatcher)
        known = [pod for pod in waiting if scene.snapshot.pods.get(pod.name) is pod and not pod.holds_room]
        samples = {self._filters.class_of(pod): pod for pod in reversed(known)}.values()
        self.samples = sorted(
            samples, key=lambda pod: (scene.gpus_asked(pod), pod.profile.requests.get("cpu", 0))
        )
        """One pod of each equivalence class, the smallest first."""
        stepped = {step.pod.name for step in scene.state.steps}
        self._doubtful = {
            node
            for name, node in scene.destinations.items()
            if name not in stepped and not scene.pod(name).holds_room
        }
        self._admits: dict[tuple[Pod, Node], bool] = {}
        self._objections: dict[tuple[Pod, Node], Objection] = {}
        self._left: dict[Node, Counter[str]] = {}

    @cached_property
    def _filters(self) -> Filters:
        return self._scene.snapshot.derive(Filters)

    def objection(self, node: Node, room: Device | str | None) -> Objection | None:
        """Says why no pod can use a GPU, given as a device or a resource, or with None the node's cpu and memory.

        It returns None if some pod can.
        """
        if node.name in self._doubtful:
            return UNTESTED
        if not self.samples:
            return None if room is None else self._too_small(node)
        try:
            askers = [pod for pod in self.samples if room is None or self._asks(pod, node, room)]
            if any(self._admit(pod, node) for pod in askers):
                return None
            return (
                self._objection(askers[0], node)
                if askers
                else Objection("no waiting pod asks for such a GPU")
            )
        except OutOfTimeError:
            return UNTESTED

    def _asks(self, pod: Pod, node: Node, room: Device | str) -> bool:
        if isinstance(room, str):
            return bool(pod.profile.requests.get(room))
        return any(
            self._matcher.verdict(each.selection, room) is True
            and self._scene.state.ledger.is_available(each, room)
            for want in self._matcher.wants(pod, node)
            for each in want.need.alternatives
        )

    def _admit(self, pod: Pod, node: Node) -> bool:
        if (pod, node) not in self._admits:
            tick()
            self._admits[pod, node] = self._filters.admit(pod, node, self._scene.state) is not None
        return self._admits[pod, node]

    def _objection(self, pod: Pod, node: Node) -> Objection:
        if (pod, node) not in self._objections:
            obstacles = self._filters.obstacles(pod, node, self._scene.state)
            detail = f"for {pod.name}, " + "; ".join(map(str, obstacles[:3]))
            # Of ranked alternatives, the one that comes nearest says the most.
            first = min(obstacles, key=lambda each: bool(each.request) and each.lasting)
            self._objections[pod, node] = Objection(first.cause, detail)
        return self._objections[pod, node]

    def _too_small(self, node: Node) -> Objection | None:
        """Where no pod waits, the measure is the sizes of the GPU pods that the cluster has."""
        if node not in self._left:
            self._left[node] = left = Counter(node.allocatable)
            for pod in self._scene.pods_on[node.name]:
                left.subtract(pod.profile.requests)
        left = self._left[node]
        # A claim's GPUs are not counted, so that none is wrongly called unusable.
        gpus = gpus_in(left) if gpus_in(node.allocatable) else float("inf")
        room = {"GPUs": gpus, "cpu": left["cpu"], "memory": left["memory"], "pod slots": left["pods"]}
        lacking: dict[str, None] = {}
        for size in self._sizes:
            short = [name for (name, has), asks in zip(room.items(), size, strict=True) if asks > max(0, has)]
            if not short:
                return None
            lacking[short[0]] = None
        words = " or ".join(name for name in room if name in lacking)
        return Objection(f"every GPU pod needs more {words} than the node has left") if lacking else None

    @cached_property
    def _sizes(self) -> list[tuple[int, ...]]:
        pods = {
            (p.profile, bool(p.claims)): p for p in self._scene.snapshot.pods.values() if p.state != "ended"
        }
        requests = [pod.profile.requests for pod in pods.values() if self._scene.gpus_asked(pod)]
        return sorted({(gpus_in(each), each.get("cpu", 0), each.get("memory", 0), 1) for each in requests})
