"""Taints on nodes and devices, and the tolerations that match them."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from podfit.model import api
from podfit.model.selectors import compares

CORDON_KEY = "node.kubernetes.io/unschedulable"
BLOCKING_EFFECTS = ("NoSchedule", "NoExecute")
NODE_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
DEVICE_EFFECTS = ("NoSchedule", "NoExecute", "None")
LIFECYCLE_KEYS = (
    "node.kubernetes.io/*",
    "node.cloudprovider.kubernetes.io/*",
    "karpenter.sh/*",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "*.cluster-autoscaler.kubernetes.io/*",
)
"""Patterns for the keys that a controller owns. A cordon is not among them, whatever its key."""

CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(NamedTuple):
    """One taint that can be lifted: an entry on a node or a device, a cordon, or a DeviceTaintRule."""

    origin: Literal["node", "cordon", "device", "rule"]
    target: str
    """A node's name, a device's `driver/pool/name`, or a DeviceTaintRule's name."""
    key: str
    value: str
    effect: str
    time_added: str = ""

    @property
    def blocks(self) -> bool:
        return self.effect in BLOCKING_EFFECTS

    @property
    def spelling(self) -> str:
        """The taint as kubectl writes it."""
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


def taint_from(origin: Literal["node", "device", "rule"], target: str, entry: api.Taint) -> Taint:
    return Taint(origin, target, entry.key, entry.value, entry.effect, entry.time_added or "")


def is_cordon(entry: api.Taint) -> bool:
    return entry.key == CORDON_KEY and entry.effect == "NoSchedule"


def cordon_of(node: str, time_added: str = "") -> Taint:
    return Taint("cordon", node, CORDON_KEY, "", "NoSchedule", time_added)


def node_taints(node: api.Node) -> tuple[Taint, ...]:
    """Returns a node's taints. `spec.unschedulable` and the taint that mirrors it count as one cordon."""
    name, entries = node.metadata.name, node.spec.taints
    taints = tuple(taint_from("node", name, entry) for entry in entries if not is_cordon(entry))
    listed = next(filter(is_cordon, entries), None)
    if not (listed or node.spec.unschedulable):
        return taints
    return (*taints, cordon_of(name, (listed and listed.time_added) or ""))


def tolerates(toleration: api.Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        canonical = all(map(CANONICAL_INTEGER.fullmatch, (taint.value, toleration.value)))
        return canonical and compares(taint.value, toleration.operator, toleration.value)
    return toleration.operator == "Exists" or toleration.value == taint.value


def tolerated(tolerations: Iterable[api.Toleration], taint: Taint) -> bool:
    return any(tolerates(toleration, taint) for toleration in tolerations)


def barring(taints: Iterable[Taint], tolerations: tuple[api.Toleration, ...]) -> tuple[Taint, ...]:
    """Returns the NoSchedule and NoExecute taints that these tolerations do not match."""
    return tuple(taint for taint in taints if taint.blocks and not tolerated(tolerations, taint))


def is_lifecycle(taint: Taint) -> bool:
    return taint.origin != "cordon" and any(fnmatchcase(taint.key, pattern) for pattern in LIFECYCLE_KEYS)
