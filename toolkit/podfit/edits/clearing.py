"""Evicting pods to make room for others, behind a taint that keeps their successors from coming straight back."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from podfit.edits import evicting, kubectl
from podfit.edits.displace import stored
from podfit.edits.tainting import with_taints
from podfit.model import api
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store

MARK = "podfit/making-room"
_KEPT, _VACATED = (api.Taint(MARK, "NoSchedule", value) for value in ("kept", "vacated"))
_PASS = api.Toleration(MARK, value=_KEPT.value, effect=_KEPT.effect)


class Clearing(NamedTuple):
    waiting: Sequence[Pod]
    """The pods that the room is for. They tolerate the mark on the nodes that are `kept`."""
    kept: Sequence[str]
    vacated: Sequence[str]
    """The other nodes that a pod leaves for good."""
    evicted: Sequence[Pod]
    """In the order of their eviction."""

    def marked(self, snapshot: Snapshot) -> Store:
        """Returns the objects as they are while the marks are on."""
        store = with_taints(with_taints(snapshot.store, self.kept, [_KEPT]), self.vacated, [_VACATED])
        sources = (stored(snapshot, snapshot.pods[pod.name]) for pod in self.waiting if not pod.planned)
        return store.put(
            replace(pod, spec=replace(pod.spec, tolerations=(*pod.spec.tolerations, _PASS)))
            for pod in sources
        )

    def commands(self, early: Sequence[Pod]) -> Iterator[str]:
        """Yields the commands. The marks stay on until the `early` pods, or their successors, have a node."""
        for nodes, taint in ((self.kept, _KEPT), (self.vacated, _VACATED)):
            if nodes:
                spelling = f"{MARK}={taint.value}:{taint.effect}"
                yield kubectl.command("taint", "nodes", *nodes, spelling, flags=["--overwrite"])
        yield from (_tolerating(pod) for pod in self.waiting if not pod.planned)
        existing = [pod for pod in self.evicted if not pod.planned]
        yield from map(evicting.evict, existing)
        yield from map(evicting.wait_until_gone, existing)
        yield from (_wait_for_node(pod) for pod in early if not (pod.node or pod.planned))
        yield from _wait_for_successors([pod for pod in early if pod.node])
        yield kubectl.command("taint", "nodes", *self.kept, *self.vacated, f"{MARK}:{_KEPT.effect}-")


def _tolerating(pod: Pod) -> str:
    if pod.source.spec.tolerations:
        return kubectl.patch(pod.source, [{"op": "add", "path": "/spec/tolerations/-", "value": _PASS}])
    # The API server refuses this if it would drop a toleration that the pod has gained.
    return kubectl.patch(pod.source, {"spec": {"tolerations": [_PASS]}})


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
