"""A cluster in the middle of its rollouts. Events change it, and can be taken back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.snapshot import Node, Pod
from podfit.questions.rollout.stage import Stage
from podfit.rules.census import Census
from podfit.rules.filters import Filters
from podfit.rules.state import State, Step
from podfit.rules.volume_binding import VolumeBinding
from podfit.workloads.budgets import is_ready
from podfit.workloads.quota import GATED, Quotas


class Event(NamedTuple):
    """A step of a controller or of the scheduler."""

    create: Sequence[Pod] = ()
    delete: Sequence[Pod] = ()
    """Where there is a `step`, these are the pods that it preempts."""
    step: Step | None = None
    sizes: tuple[int, tuple[int, ...]] | None = None
    """A controller's index, and the new sizes of its children."""


class World:
    """The world is the `Progress` that controllers read. A deleted pod goes at once, and a placed one is ready."""

    def __init__(self, stage: Stage) -> None:
        self.snapshot = snapshot = stage.snapshot
        self.filters, self.matcher = snapshot.derive(Filters), snapshot.derive(DeviceMatcher)
        self.state = State(snapshot)
        self.state.nominees.clear()
        for key, (node, picks) in stage.allocations.items():
            self.state.ledger.allocate([key], picks, node)
        self.controllers = [each.controller for each in stage.rolling]
        self.sizes = [each.sizes for each in self.controllers]
        self.owner = {
            pod: index
            for index, each in enumerate(stage.rolling)
            for pod in (*each.existing, *each.controller.old, *each.controller.new)
        }
        """The index of each rolling pod's controller."""
        self.eligible = cache(self._eligible)
        self.loosened = cache(_without_spread)
        self.is_local = cache(self._is_local)
        self.backlog = self._competing(stage.backlog)
        self.movers = [*self.owner, *self.backlog]
        self.existing: dict[Pod, str | None] = {p: p.node for each in stage.rolling for p in each.existing}
        self.existing |= dict.fromkeys(self.backlog)
        self.occupants = [dict.fromkeys(pods) for pods in snapshot.residents]
        new = {pod for each in self.controllers for pod in each.new}
        self.unready = {pod for pod in self.owner if pod.node and pod not in new and not is_ready(pod)}
        self.exclusive = {pod: keys for pod in self.owner if (keys := self._attached_to_one_node(pod))}
        self._claim_users = defaultdict(list)
        for pod in self.movers:
            for key in pod.claims:
                self._claim_users[key].append(pod)
        self._lowest = min((pod.profile.priority for pod in snapshot.pods.values()), default=0)
        self._journal: list[Callable[[], object]] = []
        self._full: list[set[int]] = [set() for _ in snapshot.nodes]
        counted = (p for p in snapshot.pods.values() if p not in self.owner or p in self.existing)
        self.quotas = Quotas(snapshot.store, counted)
        for pod in self.quotas.new:
            self.quotas.book(pod.profile, self.made_for(pod), +1)

    def _competing(self, backlog: Sequence[Pod]) -> list[Pod]:
        used = {node for pod in self.samples(list(self.owner)) for node in self.eligible(pod)}
        classes = {
            self.filters.class_of(p) for p in self.samples(backlog) if used.intersection(self.eligible(p))
        }
        return [pod for pod in backlog if self.filters.class_of(pod) in classes]

    def samples(self, pods: Sequence[Pod]) -> list[Pod]:
        """Returns the first pod of each equivalence class."""
        return list({self.filters.class_of(pod): pod for pod in reversed(pods)}.values())[::-1]

    # What the controllers read.

    def node_of(self, pod: Pod) -> str | None:
        return self.existing.get(pod)

    def is_ready(self, pod: Pod) -> bool:
        if not self.existing.get(pod) or pod in self.unready:
            return False
        return pod not in self.exclusive or not self.attached_elsewhere(pod)

    def attached_elsewhere(self, pod: Pod) -> tuple[str, Pod] | None:
        """Returns a ReadWriteOnce claim that the pod cannot mount, and its user on another node."""
        for key in () if pod.node else self.exclusive.get(pod, ()):
            for other in self.snapshot.derive(Census).volume_users[key]:
                node = self.existing.get(other) if other in self.owner else other.node
                if node and node != self.existing.get(pod):
                    return key, other
        return None

    def _attached_to_one_node(self, pod: Pod) -> list[str]:
        """Returns the ReadWriteOnce claims that it shares. Users on two nodes show that the driver does not mind."""
        found = []
        for key in pod.volumes:
            claim, users = (
                self.snapshot.volume_claims.get(key),
                self.snapshot.derive(Census).volume_users[key],
            )
            is_shared = any(other.name != pod.name for other in users)
            if is_shared and claim and set(claim.spec.access_modes) == {"ReadWriteOnce"}:
                found += [key] if len({other.node for other in users if is_ready(other)}) < 2 else []
        return found

    # What the API server and the scheduler allow.

    def refusal(self, pod: Pod) -> str:
        """Returns why the API server would not create the pod now, or an empty string."""
        if pod.planned and pod.held_by and not pod.held_by.startswith(GATED):
            return pod.held_by
        return self.quotas.refusal(pod.profile, self.made_for(pod))

    def made_for(self, pod: Pod) -> list[api.Object]:
        """Returns the claims that come and go with the pod, and count towards a quota."""
        if not (pod.claims or pod.volumes):
            return []
        snapshot, stored = self.snapshot, self.snapshot.store.of(api.PersistentVolumeClaim)
        claims = (snapshot.claims[key] for key in pod.claims if key in snapshot.claims)
        volumes = (snapshot.volume_claims.get(key) for key in pod.volumes if key not in stored)
        return [*(claim for claim in claims if claim.metadata.controller), *filter(None, volumes)]

    def _eligible(self, pod: Pod) -> list[int]:
        tick()
        return list(np.flatnonzero(self.filters.eligible(pod, self.state)).tolist())

    def _is_local(self, pod: Pod) -> bool:
        """Says whether, spread aside, no event on another node changes the pod's fit on one node."""
        loose, snapshot = self.loosened(pod), self.snapshot
        if any(m.weigh(p) for m in self.filters.counts_elsewhere(loose) for p in self.samples(self.movers)):
            return False
        if pod.volumes and not snapshot.derive(VolumeBinding).has_exact_limits(pod):
            return False
        claims = filter(None, map(snapshot.volume_claims.get, pod.volumes))
        if any("ReadWriteOncePod" in claim.spec.access_modes for claim in claims):
            return False
        return not self.filters.allocates(pod) or (
            all(len(self._claim_users[key]) == 1 for key in pod.claims)
            and all(len(device.nodes) < 2 for device in self.matcher.inventory.devices)
        )

    def placements(self, pod: Pod, nodes: Sequence[int]) -> Iterator[Event]:
        """Yields the ways to place the pod on these nodes: as they are or, if there is none, by preemption."""
        pod_class, is_placed = self.filters.class_of(pod), False
        for index in nodes:
            if pod_class in self._full[index]:
                continue
            node = self.snapshot.nodes[index]
            if step := self.filters.admit(pod, node, self.state):
                is_placed = True
                yield Event(step=step)
            elif self.is_local(pod) and not self.filters.admit(self.loosened(pod), node, self.state):
                self._full[index].add(pod_class)
        for index in nodes if not is_placed and self.reach(pod) > self._lowest else ():
            if event := self._preemption(pod, self.snapshot.nodes[index]):
                yield event

    def reach(self, pod: Pod) -> float:
        """Returns the priority below which the pod preempts others."""
        return -np.inf if pod.profile.spec.preemption_policy == "Never" else pod.profile.priority

    def _preemption(self, pod: Pod, node: Node) -> Event | None:
        """Takes off all pods of lower priority, and reprieves each that can stay. That frees no device."""
        lower = [other for other in self.occupants[node.index] if other.profile.priority < self.reach(pod)]
        if not lower:
            return None
        with self.trying():
            for other in lower:
                self.count(other, node.index, -1)
            if not (step := self.filters.admit(pod, node, self.state)):
                return None
            victims = []
            for other in sorted(lower, key=lambda other: -other.profile.priority):
                self.count(other, node.index, +1)
                if not self.filters.admit(pod, node, self.state):
                    self.count(other, node.index, -1)
                    victims.append(other)
        return Event(delete=victims, step=step)

    # Changing it.

    def happen(self, event: Event) -> None:
        for pod in event.delete:
            self.delete(pod)
        for pod in event.create:
            if not self.refusal(pod):
                self.create(pod)
        if event.step:
            self.place(event.step)
        if event.sizes:
            index, sizes = event.sizes
            self._journal.append(partial(self.sizes.__setitem__, index, self.sizes[index]))
            self.sizes[index] = sizes

    def create(self, pod: Pod) -> None:
        self.existing[pod] = None
        self._journal.append(partial(self.existing.pop, pod))
        self.book(pod, +1)

    def place(self, step: Step) -> None:
        pod, node, picks = step
        assert node
        self._journal.append(
            partial(self.existing.__setitem__, pod, None)
            if pod in self.existing
            else partial(self.existing.pop, pod)
        )
        self.existing[pod] = node.name
        self._occupy(pod, node.index, +1)
        ledger = self.state.ledger
        for want in self.matcher.wants(pod, node) if picks else ():
            if want.claim not in ledger.allocations:
                ledger.allocate(
                    [want.claim], [pick for pick in picks if pick.claim == want.claim], node.index
                )
                self._journal.append(partial(ledger.release, want.claim))

    def delete(self, pod: Pod) -> None:
        name = pod.node
        if pod in self.existing:
            name = self.existing.pop(pod)
            self._journal.append(partial(self.existing.__setitem__, pod, name))
        # Another workload's controller replaces its pod at once, so that frees no quota.
        if pod in self.owner:
            self.book(pod, -1)
        if node := self.snapshot.node_by_name.get(name or ""):
            self._occupy(pod, node.index, -1)
            ledger = self.state.ledger
            for key in {*pod.claims, *(want.claim for want in self.matcher.wants(pod, node))}:
                if key in ledger.allocations and not any(map(self.node_of, self._claim_users.get(key, ()))):
                    index, picks = ledger.allocations[key]
                    self._journal.append(partial(ledger.allocate, [key], picks, index))
                    ledger.release(key)

    def picks_of(self, pod: Pod, node: Node) -> list[Pick]:
        keys = dict.fromkeys([*pod.claims, *(want.claim for want in self.matcher.wants(pod, node))])
        return [pick for key in keys for pick in self.state.ledger.allocations.get(key, (0, ()))[1]]

    def book(self, pod: Pod, sign: int) -> None:
        """Charges the quotas with the pod (+1), or refunds them (-1)."""
        if self.quotas.covers(pod.profile):
            book = partial(self.quotas.book, pod.profile, self.made_for(pod))
            book(sign)
            self._journal.append(partial(book, -sign))

    def count(self, pod: Pod, node: int, sign: int) -> None:
        """Makes the rules count the pod on the node (+1), or stop counting it (-1), and changes nothing else."""
        self.state.shift(pod, node, sign)
        self._journal.append(partial(self.state.shift, pod, node, -sign))

    def _occupy(self, pod: Pod, node: int, sign: int) -> None:
        def note(is_there: bool) -> None:
            if is_there:
                self.occupants[node][pod] = None
            else:
                del self.occupants[node][pod]
                self._full[node].clear()

        note(sign > 0)
        self._journal.append(partial(note, sign < 0))
        self.count(pod, node, sign)

    @property
    def mark(self) -> int:
        return len(self._journal)

    def go_back(self, mark: int) -> None:
        while len(self._journal) > mark:
            self._journal.pop()()

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Takes back all that happens in the block."""
        mark = self.mark
        try:
            yield
        finally:
            self.go_back(mark)


def _without_spread(pod: Pod) -> Pod:
    return replace(pod, profile=replace(pod.profile, spread=())) if pod.profile.spread else pod
