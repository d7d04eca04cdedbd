"""Evicting pods to make room for others, behind a taint that keeps their successors from coming straight back."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, starmap
from typing import NamedTuple

from msgspec.structs import replace

from podfit.edits import evicting, kubectl
from podfit.edits.displace import stored
from podfit.edits.tainting import with_taints
from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store

MARK = "podfit/making-room"
_EFFECT = "NoSchedule"


class Clearing(NamedTuple):
    waiting: Sequence[Pod]
    """The pods that the room is for."""
    homes: Mapping[str, str]
    """Each waiting pod's node, by the pod's name."""
    are_alike: bool
    """Whether the waiting pods can change places. If not, each tolerates the mark on its own node alone."""
    vacated: Sequence[str]
    """The other nodes that a pod leaves for good."""
    evicted: Sequence[Pod]
    """In the order of their eviction."""

    def _marks(self) -> dict[str, list[str]]:
        """Returns the nodes for each value of the mark."""
        kept = sorted(set(self.homes.values()))
        own = {f"kept-{number}": [node] for number, node in enumerate(kept, 1)}
        marks = ({"kept": kept} if self.are_alike else own) | {"vacated": list(self.vacated)}
        return {value: nodes for value, nodes in marks.items() if nodes}

    def _passes(self) -> Iterator[tuple[Pod, api.Toleration]]:
        values = {node: value for value, nodes in self._marks().items() for node in nodes}
        for pod in (pod for pod in self.waiting if not pod.planned):
            yield pod, api.Toleration(MARK, value=values[self.homes[pod.name]], effect=_EFFECT)

    def marked(self, snapshot: Snapshot) -> Store:
        """Returns the objects as they are while the marks are on."""
        store = snapshot.store
        for value, nodes in self._marks().items():
            store = with_taints(store, nodes, [api.Taint(MARK, _EFFECT, value)])
        sources = ((stored(snapshot, snapshot.pods[pod.name]), own) for pod, own in self._passes())
        return store.put(
            replace(pod, spec=replace(pod.spec, tolerations=(*pod.spec.tolerations, own)))
            for pod, own in sources
        )

    def marking(self) -> Iterator[str]:
        """Yields the first commands, which put the marks on."""
        for value, nodes in self._marks().items():
            yield kubectl.command(
                "taint", "nodes", *nodes, f"{MARK}={value}:{_EFFECT}", flags=["--overwrite"]
            )
        yield from starmap(_tolerating, self._passes())

    def commands(self, early: Sequence[Pod]) -> Iterator[str]:
        """Yields the other commands. The marks stay on until the `early` pods, or their successors, have a node."""
        existing = [pod for pod in self.evicted if not pod.planned]
        yield from map(evicting.evict, existing)
        yield from map(evicting.wait_until_gone, existing)
        yield from (_wait_for_node(pod) for pod in early if not (pod.node or pod.planned))
        yield from _wait_for_successors([pod for pod in early if pod.node])
        yield kubectl.command("taint", "nodes", *chain(*self._marks().values()), f"{MARK}:{_EFFECT}-")


def _tolerating(pod: Pod, toleration: api.Toleration) -> str:
    if pod.source.spec.tolerations:
        return kubectl.patch(pod.source, [{"op": "add", "path": "/spec/tolerations/-", "value": toleration}])
    # The API server refuses this if it would drop a toleration that the pod has gained.
    return kubectl.patch(pod.source, {"spec": {"tolerations": [toleration]}})


def _wait_for_node(pod: Pod) -> str:
    flags = ("--for=jsonpath={.spec.nodeName}", f"--timeout={evicting.PATIENCE}s")
    return kubectl.about("wait", pod.source, *flags)


def _wait_for_successors(pods: Sequence[Pod]) -> Iterator[str]:
    """Yields commands that wait until these pods' controllers have no pod without a node."""
    owners: dict[str, dict[str, None]] = defaultdict(dict)
    for pod in pods:
        if controller := pod.source.metadata.controller:
            owners[pod.profile.namespace][controller.name] = None
    if owners:
        # Some controllers make a successor only once the old pod has gone.
        yield "sleep 2"
    for namespace, names in owners.items():
        output = (
            'jsonpath={range .items[*]}{.metadata.ownerReferences[?(@.controller==true)].name}{"\\n"}{end}'
        )
        flags = ("-n", namespace, "--field-selector=spec.nodeName=,status.phase=Pending", "-o", output)
        search = shlex.join(["grep", "-qxF", *(word for name in names for word in ("-e", name))])
        test = f'found=$({kubectl.command("get", "pods", flags=flags)}) && ! printf %s "$found" | {search}'
        yield evicting.wait_until(test, f"the successors in {namespace} to get nodes")
