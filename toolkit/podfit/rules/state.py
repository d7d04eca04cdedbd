"""A snapshot, plus the pods that have been placed on it so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, Protocol, TypeVar, cast

from podfit.devices.ledger import Ledger, Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint
from podfit.rules.census import Ints, Label, Measure, Topology


class Step(NamedTuple):
    """A pod's turn. With no node, the pod fitted nowhere and lost its nomination."""

    pod: Pod
    node: Node | None
    picks: tuple[Pick, ...] = ()


class Follower(Protocol):
    """A rule's own account of the placed pods, kept up to date by the state."""

    def add(self, pod: Pod, node: int, count: int) -> None: ...


AnyFollower = TypeVar("AnyFollower", bound=Follower)


class Tally:
    """One measure's sums over one topology, kept up to date by the state."""

    __slots__ = ("_least", "counts", "measure", "topology")

    def __init__(self, measure: Measure, topology: Topology) -> None:
        self.measure, self.topology = measure, topology
        self.counts: Ints = topology.sums(measure.resident)
        self._least: int | None = None

    def at(self, node: int) -> int:
        """Returns the sum in this node's domain, or 0 for a node in none."""
        domain = self.topology.domain_of[node]
        return int(self.counts.item(domain)) if domain >= 0 else 0

    def least(self) -> int:
        if self._least is None:
            self._least = int(self.counts.min()) if len(self.counts) else 0
        return self._least

    def add(self, node: int, weight: int) -> None:
        domain = self.topology.domain_of[node]
        if domain >= 0:
            self.counts[domain] += weight
            self._least = None


class _Shifted:
    """Pods that every measure weighs alike: how many of them each node has gained, and the tallies that count them."""

    __slots__ = ("gained", "is_nominee", "pod", "tallies")

    def __init__(self, pod: Pod, is_nominee: bool) -> None:
        self.pod, self.is_nominee = pod, is_nominee
        self.gained: dict[int, int] = defaultdict(int)
        self.tallies: list[tuple[Tally, int]] = []

    def join(self, tally: Tally) -> None:
        if weight := (tally.measure.weigh_nominee if self.is_nominee else tally.measure.weigh)(self.pod):
            self.tallies.append((tally, weight))
            for node, count in self.gained.items():
                tally.add(node, count * weight)


class State:
    """A state tests none of the steps that it takes: `Filters` says which are allowed."""

    def __init__(self, snapshot: Snapshot, lifted: frozenset[Taint] = frozenset()) -> None:
        self.snapshot = snapshot
        self.lifted = lifted
        """Taints to treat as gone."""
        self.steps: list[Step] = []
        self._matcher = snapshot.derive(DeviceMatcher)
        self.ledger = Ledger(self._matcher.inventory)
        self.nominees: dict[int, list[Pod]] = {}
        """For each node, the pods whose nominations hold room on it."""
        self._changes: list[tuple[Pod, int, int, bool]] = []
        self._undo: list[tuple[list[str], bool]] = []
        self._tallies: dict[tuple[Measure, Topology], Tally] = {}
        self._followers: dict[type, Follower] = {}
        self._shifted: dict[Hashable, _Shifted] = {}
        # Most tallies count one workload, so they are matched with pods by label. None stands for any pod.
        self._shifted_by_label: dict[Label | None, list[_Shifted]] = defaultdict(list)
        self._tallies_by_label: dict[Label | None, list[Tally]] = defaultdict(list)
        for pod in snapshot.pending:
            if pod.nominated:
                self.nominate(pod, snapshot.node_by_name.get(pod.nominated))

    def after(self, steps: Sequence[Step] = (), lifted: frozenset[Taint] | None = None) -> "State":
        """Returns a new state with this one's steps, and then these."""
        state = State(self.snapshot, self.lifted if lifted is None else lifted)
        for step in (*self.steps, *steps):
            state.take(step)
        return state

    def tally(self, measure: Measure, topology: Topology) -> Tally:
        tally = self._tallies.get((measure, topology))
        if tally is None:
            tally = self._tallies[measure, topology] = Tally(measure, topology)
            for label in measure.labels or (None,):
                self._tallies_by_label[label].append(tally)
                for shifted in self._shifted_by_label.get(label, ()):
                    shifted.join(tally)
        return tally

    def follower(self, follower_type: type[AnyFollower], make: Callable[[], AnyFollower]) -> AnyFollower:
        if follower_type not in self._followers:
            self._followers[follower_type] = follower = make()
            for pod, node, sign, _ in self._changes:
                follower.add(pod, node, sign)
        return cast("AnyFollower", self._followers[follower_type])

    def take(self, step: Step) -> None:
        pod, node = step.pod, step.node
        claims = []
        if node is not None:
            self.shift(pod, node.index, +1)
            if wants := self._matcher.wants(pod, node):
                claims = [want.claim for want in wants if want.claim not in self.ledger.allocations]
                self.ledger.allocate(claims, step.picks, node.index)
        self._undo.append((claims, bool(pod.nominated) and self.withdraw(pod)))
        self.steps.append(step)

    def undo(self) -> None:
        """Takes back the last step."""
        (pod, node, _), (claims, was_nominated) = self.steps.pop(), self._undo.pop()
        if node is not None:
            self.shift(pod, node.index, -1)
        for claim in claims:
            self.ledger.release(claim)
        if was_nominated:
            self.nominate(pod, self.snapshot.node_by_name.get(pod.nominated or ""))

    def shift(self, pod: Pod, node: int, sign: int, *, is_nominee: bool = False) -> None:
        """Counts a pod on a node (+1), or stops counting it (-1). Devices are left as they are."""
        if self._changes and self._changes[-1] == (pod, node, -sign, is_nominee):
            self._changes.pop()
        else:
            self._changes.append((pod, node, sign, is_nominee))
        shifted = self._shifted_like(pod, is_nominee)
        shifted.gained[node] += sign
        for tally, weight in shifted.tallies:
            tally.add(node, sign * weight)
        for follower in self._followers.values():
            follower.add(pod, node, sign)

    def nominate(self, pod: Pod, node: Node | None) -> None:
        if node is not None:
            self.nominees.setdefault(node.index, []).append(pod)

    def withdraw(self, pod: Pod) -> bool:
        """Clears a pod's nomination, and says whether it had one."""
        for pods in self.nominees.values():
            if pod in pods:
                pods.remove(pod)
                return True
        return False

    def _shifted_like(self, pod: Pod, is_nominee: bool) -> _Shifted:
        key = (
            (pod, is_nominee)
            if pod.volumes or pod.claims
            else (pod.profile, pod.state, pod.groups, is_nominee)
        )
        shifted = self._shifted.get(key)
        if shifted is None:
            shifted = self._shifted[key] = _Shifted(pod, is_nominee)
            for label in (None, *pod.profile.labels.items()):
                self._shifted_by_label[label].append(shifted)
                for tally in self._tallies_by_label.get(label, ()):
                    shifted.join(tally)
        return shifted
