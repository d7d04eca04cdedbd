"""What Karpenter would launch, after `pkg/controllers/provisioning/scheduling` of kubernetes-sigs/karpenter.

It takes pods by CPU and then memory, the largest first. Each tries today's nodes, then the claims so far, the
emptiest first, and then a new claim. A claim keeps every type that still holds its pods, and launches the cheapest.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.questions.nodes_to_add.patterns import Market
from podfit.questions.nodes_to_add.relaxation import Relaxation
from podfit.questions.nodes_to_add.scenarios import Shop
from podfit.rules.census import Ints, Mask
from podfit.rules.state import State, Step

Homes = dict[str, str]
"""A node's name for each pod's name."""


@dataclass(eq=False)
class _Claim:
    offers: Mask
    counts: Ints
    """For each class."""
    is_launched: bool = False
    pods: list[str] = field(default_factory=list)


def follow_karpenter(
    shop: Shop, market: Market, relaxations: Sequence[Relaxation]
) -> tuple[Counter[int], list[Homes]] | None:
    """Returns the nodes and each scenario's placement, or None if a pod is left. Launched nodes stay for the next."""
    launched, placements = Counter[int](), []
    for relaxation in relaxations:
        scheduler = _Scheduler(shop, market, relaxation, launched)
        if not scheduler.solve():
            return None
        used = Counter[int]()
        for claim in scheduler.claims:
            offer = relaxation.offers[claim.offers.argmax()]
            used[offer] += 1
            scheduler.homes |= dict.fromkeys(claim.pods, shop.names(offer, used[offer])[-1])
        launched |= used
        placements.append(scheduler.homes)
    return launched, placements


class _Scheduler:
    def __init__(self, shop: Shop, market: Market, relaxation: Relaxation, launched: Counter[int]) -> None:
        self._shop, self._relaxation, self._state = shop, relaxation, State(relaxation.offered)
        offers = np.array(relaxation.offers, dtype=np.int64)
        self.homes: Homes = {}
        self.claims = [
            _Claim(offers == offer, np.zeros_like(relaxation.sizes), is_launched=True)
            for offer in launched.elements()
            if offer in relaxation.offers
        ]
        self._uses = [np.array(use, dtype=object)[offers] for use, _ in market.limits]
        self._rooms = [room - sum(use[offer] for offer in launched.elements()) for use, room in market.limits]
        pools = [shop.offers[offer].pool for offer in relaxation.offers]
        ranks = [(pool.spec.weight, pool.key) if pool else (-1, "") for pool in pools]
        self._pools = [
            np.array([rank == each for rank in ranks]) for each in sorted(set(ranks), reverse=True)
        ]
        self._old = [deque(np.flatnonzero(most).tolist()) for most in relaxation.old.most]
        self._full: dict[int, set[_Claim]] = defaultdict(set)

    def solve(self) -> bool:
        """Whether every pod gets a node. One that fails is queued again, for as long as others make progress."""
        queue = [(pod, number) for number, members in enumerate(self._relaxation.classes) for pod in members]
        queue.sort(key=lambda each: [-each[0].profile.requests.get(r, 0) for r in ("cpu", "memory")])
        # Karpenter keeps room on each node for the DaemonSet pods that it still lacks.
        queue.sort(key=lambda each: not each[0].is_daemon)
        while queue:
            if len(left := [each for each in queue if not self._add(*each)]) == len(queue):
                return False
            queue = left
        return True

    def _add(self, pod: Pod, pod_class: int) -> bool:
        tick()
        relaxation, state = self._relaxation, self._state
        rules = [rule for rule in relaxation.filters.concerning(pod) if rule.counts_elsewhere(pod)]
        masks = [mask for rule in rules if (mask := rule.open_now(pod, state)) is not None]
        is_open = np.all([relaxation.most[pod_class] > 0, *masks], axis=0)
        for node in [index for index in self._old[pod_class] if is_open[index]]:
            if step := relaxation.filters.admit(pod, relaxation.offered.nodes[node], state):
                state.take(step)
                self.homes[pod.name] = relaxation.offered.nodes[node].name
                return True
            self._old[pod_class].remove(node)
        is_open = is_open[relaxation.nodes]
        claims = (claim for claim in self.claims if claim not in self._full[pod_class])
        for claim in sorted(claims, key=lambda claim: (not claim.is_launched, len(claim.pods))):
            if self._join(claim, pod, pod_class, is_open):
                return True
        for use, room in zip(self._uses, self._rooms, strict=True):
            is_open &= use <= max(room, 0)
        for offers in self._pools:
            if self._join(
                claim := _Claim(offers & is_open, np.zeros_like(relaxation.sizes)), pod, pod_class, is_open
            ):
                self.claims.append(claim)
                self._rooms = [
                    n - use[claim.offers].max() for use, n in zip(self._uses, self._rooms, strict=True)
                ]
                return True
        return False

    def _join(self, claim: _Claim, pod: Pod, pod_class: int, is_open: Mask) -> bool:
        relaxation, (demand, room, most) = self._relaxation, self._relaxation.knapsacks
        load = claim.counts @ demand + demand[pod_class]
        offers = claim.offers & (most[:, pod_class] > claim.counts[pod_class]) & (room >= load).all(axis=1)
        if not offers.any():
            self._full[pod_class].add(claim)
        if not (offers := offers & is_open).any():
            return False
        for topology in relaxation.filters.topologies(pod):
            domains, peers = topology.domains[relaxation.nodes], relaxation.filters.counts_elsewhere(pod)
            counts = np.append(self._state.tally(peers[0], topology).counts, 0)[domains] if peers else domains
            offers &= domains == domains[offers][counts[offers].argmin()]
        claim.offers, self.homes[pod.name] = offers, ""
        claim.counts[pod_class] += 1
        claim.pods.append(pod.name)
        # The pod counts on the offer's second node, in its zone, and leaves the first as empty as a new claim.
        name = self._shop.names(relaxation.offers[offers.argmax()], relaxation.copies)[-1]
        self._state.take(Step(pod, relaxation.offered.node_by_name[name]))
        return True
