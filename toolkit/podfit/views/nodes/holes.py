"""Whether the room that a node has left is of use to any pod, and if not, why."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from podfit.devices.inventory import Device
from podfit.devices.needs import DeviceMatcher
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Node, Pod
from podfit.model.taints import barring
from podfit.rules.filters import Filters
from podfit.views.nodes.scene import Scene


class Objection(NamedTuple):
    cause: str
    detail: str = ""
    """The whole of it, with this node's numbers."""


UNTESTED = Objection("it is not known whether a pod could use it")
_ONLY_REQUEST = re.compile(r"(are free for|match) `[^/`]+`$")
_OTHER_NEEDS = ("cpu", "memory", "pods")


def without_request(cause: str) -> str:
    """Drops the name of a request that has no alternatives. It is often just `gpu`, and a riddle in a heading."""
    return _ONLY_REQUEST.sub(r"\1 the pod", cause)


class Holes:
    """Tests room with the scheduler's filters for the `waiting` pods, after the scene's placements."""

    def __init__(self, scene: Scene, waiting: Sequence[Pod], idle_gpus: Callable[[Node], float]) -> None:
        self._idle_gpus = idle_gpus
        self._scene, self._matcher = scene, scene.snapshot.derive(DeviceMatcher)
        known = [pod for pod in waiting if scene.snapshot.pods.get(pod.name) is pod and not pod.holds_room]
        samples = {self._filters.class_of(pod): pod for pod in reversed(known)}.values()
        self._samples = sorted(
            samples, key=lambda pod: (scene.gpus_asked(pod), pod.profile.requests.get("cpu", 0))
        )
        """One pod of each equivalence class, the smallest first."""
        self._is_blind = bool(waiting) and not known
        """Whether none of the pods waits in this snapshot, so that the filters cannot test them."""
        stepped = {step.pod.name for step in scene.state.steps}
        self._doubtful = {
            node
            for name, node in scene.destinations.items()
            if name not in stepped and not scene.pod(name).holds_room
        }
        self._admits: dict[tuple[Pod, Node], bool] = {}
        self._objections: dict[tuple[Pod, Node], Objection] = {}
        self._shortages: dict[Node, Objection | None] = {}

    @cached_property
    def _filters(self) -> Filters:
        return self._scene.snapshot.derive(Filters)

    def objection(self, node: Node, room: Device | str | None) -> Objection | None:
        """Says why no pod can use a GPU, given as a device or a resource, or with None the node's cpu and memory.

        It returns None if some pod can.
        """
        if node.name in self._doubtful or self._is_blind:
            return UNTESTED
        if not self._samples:
            if room is not None and node not in self._shortages:
                self._shortages[node] = self._shortage(node)
            return self._shortages.get(node)
        try:
            askers = [pod for pod in self._samples if room is None or self._asks(pod, node, room)]
            if any(self._admit(pod, node) for pod in askers):
                return None
            return (
                self._objection(askers[0], node)
                if askers
                else Objection("the kind of GPU or slice suits no waiting pod")
            )
        except OutOfTimeError:
            return UNTESTED

    def _asks(self, pod: Pod, node: Node, room: Device | str) -> bool:
        if isinstance(room, str):
            return bool(pod.profile.requests.get(room))
        return any(
            self._matcher.verdict(each.selection, room) is True
            and not barring(room.taints, each.tolerations)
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
            self._objections[pod, node] = Objection(without_request(first.cause), detail)
        return self._objections[pod, node]

    def _shortage(self, node: Node) -> Objection | None:
        """Says why a node's free GPUs suit none of the cluster's GPU pods, which are the measure where no pod waits."""
        left = Counter(node.allocatable)
        for pod in self._scene.pods_on[node.name]:
            left.subtract(pod.profile.requests)
        gpus = self._idle_gpus(node)
        sizes = [size for size in self._sizes if size[0] <= gpus]
        if self._sizes and not sizes:
            return Objection("every GPU pod needs more GPUs than the node has left")
        has = [max(0, left[name]) for name in _OTHER_NEEDS]
        if not sizes or any(all(map(operator.le, size[1:], has)) for size in sizes):
            return None
        short = (name for n, name in enumerate(_OTHER_NEEDS) if any(size[n + 1] > has[n] for size in sizes))
        words = " or ".join(short).replace("pods", "room for pods")
        return Objection(f"the node has too little {words} left for any GPU pod")

    @cached_property
    def _sizes(self) -> set[tuple[float, ...]]:
        """Each GPU pod's fewest GPUs, and its other needs."""
        snapshot = self._scene.snapshot
        pods = {
            pod if pod.claims else pod.profile: pod for pod in snapshot.pods.values() if pod.state != "ended"
        }
        return {
            (gpus, *(pod.profile.requests.get(name, 0) for name in _OTHER_NEEDS))
            for pod in pods.values()
            if (gpus := self._scene.gpus_asked(pod))
        }
