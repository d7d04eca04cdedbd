"""VolumeRestrictions: a ReadWriteOncePod claim has one user in the whole cluster."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Measure
from podfit.rules.conditions import Limit
from podfit.rules.encoding import Turn
from podfit.rules.rule import ClaimRule, Obstacle
from podfit.rules.state import State


class VolumeRestrictions(ClaimRule):
    name = "VolumeRestrictions"
    ignores_names = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.limits_suffice = not self.order_among_profiles

    def concerns(self, pod: Pod) -> bool:
        return bool(self._contested(pod)) and not self.skips(pod.profile)

    def signature(self, pod: Pod) -> Hashable:
        return self._contested(pod)

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for key in self._contested(pod):
            if state.tally(self._users(key), self.census.everywhere).at(node.index):
                yield Obstacle(self.name, f"another pod uses the ReadWriteOncePod claim `{key}`")

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        counts = (
            turn.count(self._users(key), self.census.everywhere, 0) for key in self._contested(turn.pod)
        )
        return smt.all_of(smt.at_most(count, 0) for count in counts)

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for key in sorted({key for pod in batch.pods for key in self._contested(pod)}):
            users = self._users(key)
            room = int(not batch.start.tally(users, self.census.everywhere).counts.any())
            yield Limit(users.name, self.demand(batch, users), np.arange(len(self.snapshot.nodes)), room)

    def watches(self, pod: Pod) -> Sequence[Measure]:
        return self.order_among_profiles

    def _contested(self, pod: Pod) -> tuple[str, ...]:
        return tuple(
            key
            for key in pod.volumes
            if len(self.census.volume_users[key]) > 1
            and (claim := self.snapshot.volume_claims.get(key))
            and "ReadWriteOncePod" in claim.spec.access_modes
        )

    @cached_method
    def _users(self, key: str) -> Measure:
        name, among = f"users of {key}", self.census.volume_users[key]
        # kube-scheduler skips this filter if the claim is unused, before it adds the nominated pods.
        return self.census.by_pod(name, lambda pod: int(key in pod.volumes), among, counts_nominees=False)
