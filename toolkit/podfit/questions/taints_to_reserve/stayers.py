"""One problem for every reservation that evicts: each pod that may leave has a successor, and a stayer too.

A stayer is a waiting copy of the pod that can go only to the pod's own node. It takes the room that the pod holds,
and the rules count it, so placing it first is the same as leaving the pod where it is.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Pod, Snapshot
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.displacement.stand_ins import StandIns

_TOLERATES_ALL = (api.Toleration(operator="Exists"),)


class Stayers:
    """`emptied` is `before` with all the `movers` evicted."""

    def __init__(self, before: Snapshot, emptied: Snapshot, movers: Sequence[Pod]) -> None:
        self._stand_ins = stand_ins = StandIns(before, emptied, movers)
        self.keys = {f"{pod.name} staying": pod for pod in stand_ins.of}
        """Maps the name of each stayer to its running pod."""
        filters = emptied.derive(Filters)
        self.are_exact = len(self.keys) == len(movers) and not (
            stand_ins.inexact
            or any(pod.groups for pair in stand_ins.successors.items() for pod in pair)
            or any(pod.profile.ticket or filters.may_abort(pod) for pod in emptied.waiting)
        )
        """Whether all that evicting a mover changes is its own room, its own devices and what the rules count."""

    def added_to(self, snapshot: Snapshot, loosened: Callable[[Snapshot], Snapshot]) -> Snapshot | None:
        """Returns a snapshot of the emptied cluster with the stayers, as `loosened`, or None if one cannot stay.

        A pod need not meet its own rules to go on running. A stayer that does not goes without them and its devices.
        """
        excused: set[str] = set()
        while True:
            extended = loosened(self._extended(snapshot, excused))
            failing = set(self._failing(extended))
            if failing <= excused:
                return None if failing else extended
            excused |= failing

    def _extended(self, snapshot: Snapshot, excused: Container[str]) -> Snapshot:
        own, stayers = self._stand_ins.snapshot, {}
        for name, pod in self.keys.items():
            stayer, profile = self._stand_ins.of[pod], pod.profile
            spec = structs.replace(profile.spec, tolerations=_TOLERATES_ALL)
            if name in excused:
                stayer = replace(stayer, claims=())
                profile = replace(profile, node_selector=(), anti_affinity=(), spread=())
                spec = structs.replace(spec, node_selector={}, affinity=api.Affinity())
            stayers[name] = replace(stayer, name=name, profile=replace(profile, spec=spec))
        claims = {key: own.claims[key] for pod in stayers.values() for key in pod.claims if key in own.claims}
        return replace(
            snapshot,
            store=own.store,
            pods={**snapshot.pods, **stayers},
            claims={**claims, **snapshot.claims},
            volume_claims={**own.volume_claims, **snapshot.volume_claims},
        )

    def _failing(self, snapshot: Snapshot) -> Iterator[str]:
        """Yields the stayers that do not pass the filters at home with the very devices that their pods hold."""
        state = State(snapshot)
        for name, pod in self.keys.items():
            tick()
            if step := self._stand_ins.in_place(pod, snapshot.pods[name], state):
                state.take(step)
            else:
                yield name
