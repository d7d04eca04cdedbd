"""What a rule is, and the three common sorts of rule."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from enum import Flag, auto
from functools import cached_property
from math import inf
from typing import ClassVar, NamedTuple

import numpy as np

from podfit.model.caveats import Caveat
from podfit.model.profile import Profile
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, barring
from podfit.rules.batch import Batch
from podfit.rules.census import Census, Ints, Mask, Measure, Topology
from podfit.rules.conditions import Balance, Exclusion, Gathering, Limit, Partitioned, Skew
from podfit.rules.encoding import Joint, Turn
from podfit.rules.removal import Removal
from podfit.rules.smt import Bool
from podfit.rules.state import State

Column = Sequence[Hashable]
"""One value for each node."""


class Elsewhere(Flag):
    """Changes to other nodes that a rule's verdict on one node can depend on."""

    NOTHING = 0
    DEPARTURES = auto()
    """The pod may pass once other pods or nodes are gone."""
    ARRIVALS = auto()
    """The pod may pass once other pods have been placed."""
    TAINTS = auto()
    """The verdict may change either way with whether a node has any taint that the pod does not tolerate."""
    SELECTION = auto()
    """Narrowing the pod's node affinity may change the verdict on the nodes that it still selects."""
    ANYTHING = DEPARTURES | ARRIVALS | TAINTS | SELECTION


class Obstacle(NamedTuple):
    """One reason why a pod cannot go to one node now."""

    rule: str
    cause: str
    """A clause that is the same for every node with this trouble."""
    detail: str = ""
    """This node's numbers."""
    shortfall: float = 0
    """Orders the nodes with one cause: the nearest miss has the least."""
    taints: tuple[Taint, ...] = ()
    lasting: bool = False
    """Whether it would stay on an empty, untainted node."""
    aborts: bool = False
    """Whether it is an error, on which kube-scheduler gives up on every node."""
    request: str = ""
    """The device request, where this is about one of its alternatives."""

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}" if self.detail else self.cause


class Rule(ABC):
    """A filter of kube-scheduler.

    A rule must implement the four abstract methods. The defaults of the others assume the worst: that the rule
    reads everything on every node. Overriding them makes searches faster, and leaves their answers the same.
    """

    name: ClassVar[str]
    """Upstream's name for the plugin."""
    limits_suffice: bool = False
    """Whether `candidates` and `limits` say all that `formula` does, nominations aside."""
    masks_suffice: ClassVar[bool] = False
    """Whether `eligible` and `open_now` say all that `obstacles` does, nominations aside."""
    ignores_names: bool = False
    """Whether the rule reads a name or a node label only where some object refers to it. `sweep` relies on that."""
    ignores_empty_nodes: ClassVar[bool] = False
    """Whether adding a node with no pods leaves the verdicts on all other nodes as they are."""
    allocates: ClassVar[bool] = False
    """Whether the rule also gives a pod its `Step.picks`. `Filters.allocation_formula` has the variables for that."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.census = snapshot.derive(Census)

    @abstractmethod
    def concerns(self, pod: Pod) -> bool:
        """Says whether the rule could ever stop this pod. It is asked to test no other pod."""

    @abstractmethod
    def signature(self, pod: Pod) -> Hashable:
        """Returns a value that two pods share only if the rule tests them alike and counts them alike."""

    @abstractmethod
    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        """Yields each reason why the pod cannot go to the node now. This is the plain test."""

    @abstractmethod
    def formula(self, turn: Turn, node: Node) -> Bool:
        """Returns a term that is true exactly when `obstacles` would yield nothing."""

    def jointly(self, joint: Joint) -> None:
        """Writes the part of the formula in which several pods share one choice. No nominated pod may need it."""
        return

    def has_exact_limits(self, pod: Pod) -> bool:
        """Says whether `candidates` and `limits` decide for this pod, as long as no taint is switched."""
        return self.limits_suffice

    def passes(self, pod: Pod, node: Node, state: State) -> bool:
        return next(self.obstacles(pod, node, state), None) is None

    # A scheduler profile can turn a filter off. Its pods are then not tested, and still count against others.

    def skips(self, profile: Profile) -> bool:
        return self.name in profile.scheduler.disabled_filters

    @cached_property
    def order_among_profiles(self) -> Sequence[Measure]:
        """What a tested pod watches where others are not tested: it may fit before those, and not after them."""
        return [self.census.every_pod] if any(map(self.skips, self.census.profiles)) else ()

    def demand(self, batch: Batch, measure: Measure) -> dict[int, int]:
        """Returns the weights of the classes that are tested. The others can come last and exceed any limit."""
        weights = batch.weights(measure).items()
        return {index: n for index, n in weights if not self.skips(batch.classes[index][0].profile)}

    # What the rule reads beyond one node, and its relaxation.

    def depends_on(self, pod: Pod) -> Elsewhere:
        """Returns the changes to other nodes that can alter the verdict for this pod."""
        return Elsewhere.ANYTHING

    def counts_elsewhere(self, pod: Pod) -> Sequence[Measure]:
        """Returns the pods on other nodes that the verdict reads. It is empty only if it reads no other node."""
        return [self.census.every_pod] if self.depends_on(pod) else ()

    def watches(self, pod: Pod) -> Sequence[Measure]:
        """Returns the pods whose order matters to this one.

        With none, the rule must hold for the pod at its turn exactly when it would hold if the pod came last.
        """
        return [self.census.every_pod]

    def displaces(self, rival: Pod, pod: Pod) -> float:
        """Returns the most pods like `pod` that the rule can keep off a node because one `rival` is there."""
        return inf

    def taints_read(self, pod: Pod) -> Iterable[Sequence[Taint]]:
        """Yields one list for each node whose taints `depends_on` means. The verdict reads whether any is left."""
        nodes = self.snapshot.nodes if Elsewhere.TAINTS in self.depends_on(pod) else ()
        return (barring(node.taints, pod.profile.spec.tolerations) for node in nodes if node.taints)

    def holds_once_tainted(self, pod: Pod, remaining: Collection[Pod]) -> bool:
        """Says whether a pass is still a pass once other nodes are tainted, with only `remaining` left on them."""
        return Elsewhere.TAINTS not in self.depends_on(pod)

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile | None:
        """Returns the pod's profile without the constraints that these changes could loosen.

        None means that the rule has no such relaxation, so bounds leave the whole rule out.
        """
        return None

    # Where a pod might go. None stands for every node.

    def eligible(self, pod: Pod, state: State) -> Mask | None:
        """Returns the nodes where the pod might pass, whichever pods come or go."""
        return None

    def candidates(self, pod: Pod, batch: Batch) -> Mask | None:
        """Returns the nodes where the pod might pass at some turn of this batch."""
        return self.eligible(pod, batch.start)

    def open_now(self, pod: Pod, state: State) -> Mask | None:
        """Returns the nodes where the pod might pass at present."""
        return None

    def clear_nodes(self, pod: Pod, state: State) -> Mask:
        """Returns nodes where `obstacles` is sure to yield nothing at present. It need not return them all."""
        clear = np.full(len(self.snapshot.nodes), self.masks_suffice)
        for mask in (self.eligible(pod, state), self.open_now(pod, state)) if self.masks_suffice else ():
            if mask is not None:
                clear &= mask
        return clear

    # Conditions that every true placement meets, from which bounds are proved.

    def limits(self, batch: Batch) -> Iterable[Limit]:
        return ()

    def balances(self, batch: Batch) -> Iterable[Balance]:
        return ()

    def skews(self, pod: Pod) -> Iterable[Skew]:
        return ()

    def gatherings(self, batch: Batch) -> Iterable[Gathering]:
        return ()

    def exclusions(self, batch: Batch) -> Iterable[Exclusion]:
        return ()

    def partitions(self, batch: Batch) -> Iterable[Partitioned]:
        return ()

    def afterwards(self, last: Turn, node: Node) -> Bool:
        """Returns what still holds for a pod that watches others, once all are placed. `count` includes the pod."""
        return True

    def after_removal(self, removal: Removal) -> Iterable[Bool]:
        """Yields what holds once nodes are removed and their pods placed again, beyond what `relaxed` keeps."""
        return ()

    # Symmetry.

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        """Yields columns such that nodes which agree in them, in `batch.most` and in limits can swap new pods."""
        return () if self.limits_suffice else [range(len(self.snapshot.nodes))]

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        """Yields columns with all that the rule reads of a node for these pods, apart from the pods on it."""
        return [range(len(self.snapshot.nodes))]

    def resident_signature(self, pod: Pod) -> Hashable:
        """Returns a value that two running pods share only if the rule counts them alike."""
        return self.signature(pod)

    def needs_own_variables(self, pod: Pod) -> bool:
        """Says whether the exact encoding cannot treat equal pods like this one as a mere count on each node."""
        return False

    # Preferences, hints for heuristics, and wording.

    def has_preference(self, pod: Pod) -> bool:
        """Says whether the pod likes some of the places where it passes better than others."""
        return False

    def preference_costs(self, pod: Pod, batch: Batch) -> Ints:
        """For a pod with a preference, returns the least cost of going to each node. The best cost is 0."""
        return self.census.zeros()

    def topologies(self, pod: Pod) -> Sequence[Topology]:
        """Returns the groupings of nodes, such as zones, in which the pod's own constraints count pods."""
        return ()

    def followers(self, pod: Pod, state: State, copies: Ints) -> Ints | None:
        """Where the pod's node will confine its replicas, returns how many of them each node leaves room for."""
        return None

    def needs(self, pod: Pod) -> str:
        """Says what the pod asks for, in words that follow "It needs"."""
        return ""

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        return ()


class ClaimRule(Rule):
    """A rule about claims, volumes or devices. It reads other nodes only for the pods that compete for those.

    It needs no relaxation, because a search that evicts a pod gives the successor its own copy of each claim.
    """

    ignores_empty_nodes = True

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.DEPARTURES

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return inf if rival.volumes or self.concerns(rival) else 0

    def counts_elsewhere(self, pod: Pod) -> Sequence[Measure]:
        return ()

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return ()

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        return pod.profile

    def resident_signature(self, pod: Pod) -> Hashable:
        return None


class LocalRule(Rule):
    """A rule that reads only the node and its pods. A further pod, taint or label never opens the node."""

    ignores_empty_nodes = True

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.NOTHING

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return ()

    def relaxed(self, pod: Pod, changes: Elsewhere) -> Profile:
        return pod.profile


class StaticRule(LocalRule):
    """A local rule that counts no pods, so that `eligible` is its whole verdict."""

    masks_suffice = True

    @abstractmethod
    def eligible(self, pod: Pod, state: State) -> Mask: ...

    def candidates(self, pod: Pod, batch: Batch) -> Mask:
        return self.eligible(pod, batch.start)

    def has_exact_limits(self, pod: Pod) -> bool:
        return True

    def displaces(self, rival: Pod, pod: Pod) -> float:
        return 0

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        return distinct_columns(self.candidates(pod, batch) for pod in batch.pods if self.concerns(pod))

    def resident_signature(self, pod: Pod) -> Hashable:
        return None


def distinct_columns(masks: Iterable[Mask]) -> list[Column]:
    return [mask.tolist() for mask in {mask.tobytes(): mask for mask in masks}.values()]
