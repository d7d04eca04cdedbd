"""What topology spread adds to the proofs by counting. With any other rule that reads other nodes they give up."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from podfit.model.profile import Spread
from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.room import Room, Row, by_node
from podfit.rules.census import Census, Ints
from podfit.rules.node_affinity import NodeAffinity


class SpreadRoom:
    """The spread constraints of one new pod."""

    def __init__(self, room: Room, pod: Pod) -> None:
        self._room, self._world, self._pod = room, room.world, pod
        census, every = room.world.snapshot.derive(Census), pod.profile.spread
        self._on_nodes = [s for s in every if len(every) > 1 and census.topology(s.topology_key).is_per_node]
        """A constraint over single nodes counts as a limit on each node, unless it is the only one."""
        self.over_domains = [each for each in every if each not in self._on_nodes]

    def is_countable(self, strangers: Iterable[Pod]) -> bool:
        """Says whether one constraint at most spans domains, and none counts these other pods that come or go."""
        every = self._pod.profile.spread
        return len(self.over_domains) < 2 and not (
            every and any(self._is_peer(s, p) for p in strangers for s in every)
        )

    def within_skew(self, row: Row, old: Sequence[Pod], node: Node) -> Row:
        """Cuts the row down to what the node can take whatever the other nodes have, which is the skew."""
        world = self._world
        for spread in self._on_nodes:
            is_peer = partial(self._is_peer, spread)
            room = spread.max_skew - sum(is_peer(p) for p in world.occupants[node.index] if p not in old)
            room *= spread.topology_key in node.labels
            row = [min(count, max(0, room - n * any(map(is_peer, old)))) for n, count in enumerate(row)]
        return row

    def has_room(
        self, new: Sequence[Pod], old: Sequence[Pod], held: int, least: Callable[[Iterable[int], int], Ints]
    ) -> bool:
        """Says whether the constraint over domains always leaves a place for the next pod.

        A pod waits only if every domain is full, or is a whole skew above the lowest, which is then full.
        """
        world, pod = self._world, new[0]
        snapshot, (spread,) = world.snapshot, self.over_domains
        census = snapshot.derive(Census)
        peers = census.matching("peers", [spread.pods])
        if not peers.weigh(pod):
            return False
        counted = snapshot.derive(NodeAffinity).eligible(pod, world.state) | (not spread.honours_affinity)
        for other in pod.profile.spread:
            counted &= census.topology(other.topology_key).covers
        topology, old_on = census.topology(spread.topology_key), by_node(old)
        others = world.state.tally(peers, census.each_node).counts.copy()
        for each in old:
            if node := snapshot.node_by_name.get(each.node or ""):
                others[node.index] -= peers.weigh(each)
        if any(peers.weigh(p) and self._room.may_be_preempted(p) for pods in world.occupants for p in pods):
            return False
        fullest, fixed = [], 0
        for members in topology.members:
            if nodes := [node for node in members if counted[node]]:
                here = [each for node in nodes for each in old_on[snapshot.nodes[node].name]]
                credit = np.arange(len(here) + 1) * all(map(peers.weigh, here))
                fullest.append(int((least(nodes, len(here)) + credit).min() + others[nodes].sum()))
                fixed += int(others[nodes].sum())
        floor = min(fullest) if len(fullest) >= spread.min_domains else 0
        most = fixed + max(
            len(new) - 1, held if any(peers.weigh(p) for p in world.owner if p in self._room.old) else 0
        )
        return sum(min(count, floor + spread.max_skew) for count in fullest) > most

    def _is_peer(self, spread: Spread, pod: Pod) -> bool:
        return self._world.snapshot.query_matches(spread.pods, pod.profile)
