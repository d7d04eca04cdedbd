"""VolumeBinding and VolumeZone: where a pod's volumes are, or can be made."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from podfit.model.caching import cached_method
from podfit.model.caveats import Caveat, Weight
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.words import counted
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Mask, Measure
from podfit.rules.conditions import Limit, domain_limits
from podfit.rules.encoding import Turn
from podfit.rules.rule import ClaimRule, Column, Elsewhere, Obstacle, distinct_columns
from podfit.rules.spare_volumes import VolumeSet, entries_for, most_entries, new_users
from podfit.rules.state import State
from podfit.rules.volume_claims import MAY_RUN_OUT, Binding, Bindings


class VolumeBinding(ClaimRule):
    name = "VolumeBinding"
    ignores_names = True

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._bindings = snapshot.derive(Bindings)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.volumes)

    def signature(self, pod: Pod) -> Hashable:
        return tuple(
            (
                binding.nodes.tobytes(),
                binding.choices,
                binding.choices and entries_for(pod, key),
                (binding.follows or binding.choices) and self._bindings.is_shared(key) and key,
            )
            for key, binding in self._of(pod)
        )

    def obstacles(self, pod: Pod, node: Node, state: State) -> Iterator[Obstacle]:
        for key, binding in self._of(pod):
            if not binding.nodes[node.index]:
                yield Obstacle(binding.rule, binding.cause, lasting=True)
            elif binding.follows:
                users = self._users_of(key)
                here = state.tally(users, binding.follows).at(node.index)
                if state.tally(users, self.census.everywhere).at(node.index) > here:
                    yield Obstacle(self.name, f"the volume for `{key}` follows another pod that uses it")
        shortages = {
            s.storage_class: o
            for s in self._volume_sets_of(pod)
            if (o := self._shortage(s, pod, node, state))
        }
        yield from shortages.values()

    def _shortage(self, supply: VolumeSet, pod: Pod, node: Node, state: State) -> Obstacle | None:
        domain = supply.topology.domain_of[node.index]
        if domain < 0:
            return None
        wanted, taken = supply.takers.weigh(pod), state.tally(supply.takers, supply.topology).at(node.index)
        for users, volumes in supply.shared.items():
            if state.tally(users, supply.topology).at(node.index):
                taken += volumes
            else:
                wanted += volumes * users.weigh(pod)
        left = supply.stock.item(domain) - taken
        if wanted <= left:
            return None
        cause = f"too few volumes of the class `{supply.storage_class}` are available"
        return Obstacle(self.name, cause, f"it needs {wanted}, with {counted(left, 'suitable volume')} left")

    def formula(self, turn: Turn, node: Node) -> smt.Bool:
        if not all(binding.nodes[node.index] for _, binding in self._of(turn.pod)):
            return False
        conditions: list[smt.Bool] = []
        for key, binding in self._of(turn.pod):
            if binding.follows:
                users = self._users_of(key)
                here = turn.count(users, binding.follows, binding.follows.domain_of[node.index])
                conditions.append(smt.at_most(turn.count(users, self.census.everywhere, 0), here))
        for supply in self._volume_sets_of(turn.pod):
            where = supply.topology, supply.topology.domain_of[node.index]
            taken = [turn.count(supply.takers, *where), supply.takers.weigh(turn.pod)]
            taken += [
                volumes * u.weigh(turn.pod) or smt.choose(smt.positive(turn.count(u, *where)), volumes)
                for u, volumes in supply.shared.items()
            ]
            conditions.append(smt.at_most(smt.total(taken), supply.stock.item(where[1])))
        return smt.all_of(conditions)

    def depends_on(self, pod: Pod) -> Elsewhere:
        return Elsewhere.NOTHING if self.has_exact_limits(pod) else Elsewhere.DEPARTURES

    def has_exact_limits(self, pod: Pod) -> bool:
        follows = any(binding.follows and self._bindings.is_shared(key) for key, binding in self._of(pod))
        return not (follows or self._volume_sets_of(pod))

    def eligible(self, pod: Pod, state: State) -> Mask:
        return np.asarray(np.all([binding.nodes for _, binding in self._of(pod)], axis=0))

    def limits(self, batch: Batch) -> Iterable[Limit]:
        for supply in self._bindings.volume_sets:
            if demand := batch.weights(supply.takers):
                rooms = np.maximum(supply.stock - batch.start.tally(supply.takers, supply.topology).counts, 0)
                yield from domain_limits(supply.takers.name, demand, supply.topology, rooms)

    def node_symmetry(self, batch: Batch) -> Iterable[Column]:
        for supply in self._bindings.volume_sets:
            yield supply.topology.symmetry(supply.stock)
            for measure in (supply.takers, *supply.shared):
                yield supply.topology.symmetry(batch.start.tally(measure, supply.topology).counts)
        for key, follows in {(key, b.follows) for pod in batch.pods for key, b in self._of(pod) if b.follows}:
            yield follows.symmetry(batch.start.tally(self._users_of(key), follows).counts)

    def node_signatures(self, batch: Batch) -> Iterable[Column]:
        pods = list(filter(self.concerns, batch.pods))
        yield from distinct_columns(self.eligible(pod, batch.start) for pod in pods)
        yield from () if all(map(self.has_exact_limits, pods)) else super().node_signatures(batch)

    def caveats(self, pods: Sequence[Pod]) -> Iterable[Caveat]:
        for pod in pods:
            yield from (binding.caveat for _, binding in self._of(pod) if binding.caveat)
            yield from (
                MAY_RUN_OUT.format(s.storage_class) for s in self._volume_sets_of(pod) if not s.is_exact
            )
            shared = (key for key, binding in self._of(pod) if binding.choices and binding.follows)
            for key in (key for key in shared if entries_for(pod, key) < most_entries(self.census, key)):
                yield Caveat(
                    "volumes-may-run-out",
                    f"Another pod lists the unbound claim `{key}` more than once, so podfit looks for a volume "
                    f"for each of those entries. `{pod.workload or pod.name}` needs fewer if it comes first.",
                    Weight.REFUSAL,
                )

    def _of(self, pod: Pod) -> Iterator[tuple[str, Binding]]:
        return ((key, binding) for key in dict.fromkeys(pod.volumes) for binding in self._bindings.of(key))

    def _volume_sets_of(self, pod: Pod) -> list[VolumeSet]:
        return [supply for supply in self._bindings.volume_sets if supply.concerns(pod)]

    @cached_method
    def _users_of(self, key: str) -> Measure:
        return new_users(self.census, key)
