"""Nodes, zones and devices as things to lose: whom a NoExecute taint on each evicts, and the edit that adds it."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from msgspec.structs import replace

from podfit.asking.eviction_times import Timetable
from podfit.cluster.cluster import Cluster, with_changes
from podfit.devices.needs import DeviceMatcher
from podfit.edits import tainting
from podfit.edits.changes import Call, Change
from podfit.edits.device_taints import _as_data, _chosen, rules_for, supposed_taint
from podfit.edits.displace import evict
from podfit.edits.restarts import displaced, which_restarts
from podfit.model import api
from podfit.model.clock import paced
from podfit.model.errors import InputError, suggestion
from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.spelling import parse_taint
from podfit.model.store import Store
from podfit.model.taints import NODE_EFFECTS, Taint, taint_from, tolerates
from podfit.model.words import counted
from podfit.questions.taints_to_break.targets import Target
from podfit.solve.core.problem import with_mates
from podfit.views.nodes.pools import zone_of
from podfit.workloads.lookup import NodeChoice, select_nodes
from podfit.workloads.resolve import resolve

DEFAULT_TAINT = "podfit/lost:NoExecute"
_UNITS = ("node", "zone", "device")


class Losses:
    """`by` is "node", "zone", "device", or a node label such as a rack's."""

    def __init__(self, snapshot: Snapshot, by: str, candidates: NodeChoice | None, taint: str) -> None:
        self._snapshot, self.by = snapshot, _unit(snapshot, by)
        self._entries = [_entry(taint)]
        self.taint = taint_from("node", "", self._entries[0])
        if self.by == "device":
            devices = _chosen(snapshot, _as_data(candidates), api.TaintSelector())
            unique = {device.id: device for device in reversed(devices)}
            self.targets = [Target(device.id, (), device, ()) for device in reversed(unique.values())]
        else:
            nodes = snapshot.nodes if candidates is None else select_nodes(snapshot, candidates)
            self.targets = self._groups(nodes)

    def find_evictions(self) -> list[Pod]:
        """Gives each target the pods that its loss evicts, and returns them all."""
        self.targets = self._with_evictions(self.targets)
        evicted = list(dict.fromkeys(pod for target in self.targets for pod in target.evicts))
        placeable = paced(with_mates(self._snapshot, evicted))
        if any(each.toleration_seconds is not None for pod in placeable for each in self.tolerations(pod)):
            # Or a pod that tolerates the taint for a while would be placed back on it, and evicted again.
            self._entries.append(replace(self._entries[0], effect="NoSchedule"))
        return evicted

    def tolerations(self, pod: Pod) -> list[api.Toleration]:
        """Lists the tolerations of the taint that the pod has, or that its claims have where devices are lost."""
        found: Sequence[api.Toleration] = pod.profile.spec.tolerations
        if self.by == "device":
            claims = filter(None, map(self._snapshot.claims.get, pod.claims))
            needs = (self._snapshot.derive(DeviceMatcher).need(claim.spec) for claim in claims)
            found = [each for need in needs for choice in need.alternatives for each in choice.tolerations]
        return [each for each in found if tolerates(each, self.taint)]

    def after(self, targets: Sequence[Target]) -> Snapshot:
        """Returns the snapshot with the taints on and the evicted pods waiting."""
        store = evict(self._snapshot, (pod for target in targets for pod in target.evicts))
        return resolve(self._tainted(store, targets), self._snapshot)

    def edited(self, cluster: Cluster, targets: Sequence[Target]) -> tuple[Cluster, list[Taint]]:
        """Returns the same as a cluster with its edits on record, and the NoExecute taints that they add."""
        names = [node.name for target in targets for node in target.nodes]
        if names:
            changes = [tainting.taint(self._snapshot, names, list(map(_spelling, self._entries)))[1]]
            added = [taint_from("node", name, self._entries[0]) for name in names]
        else:
            rules = self._rules(targets)
            changes = [
                supposed_taint(self._snapshot, [each.name for each in targets], some) for some in rules
            ]
            added = [taint_from("rule", rule.key, rule.spec.taint) for rule in rules[0]]
        pods = dict.fromkeys(pod for target in targets for pod in target.evicts)
        eviction = Change(
            sentence=f"The taint evicts {counted(len(pods), 'pod')}{which_restarts(self._snapshot, pods)}.",
            call=Call("delete", tuple(pod.name.replace("/", "/pod/", 1) for pod in pods)),
        )
        store = self._tainted(evict(self._snapshot, pods), targets)
        return with_changes(
            cluster, store, *(dataclasses.replace(each, notes=()) for each in changes), eviction
        ), added

    def _groups(self, nodes: Sequence[Node]) -> list[Target]:
        def name_of(node: Node) -> str:
            return {"node": node.name, "zone": zone_of(node)}.get(self.by, node.labels.get(self.by, ""))

        groups = by_key(filter(name_of, nodes), name_of)
        if nodes and not groups:
            raise InputError(f"None of these nodes has a label for its {self.by}.")
        return [Target(name, tuple(groups[name]), None, ()) for name in sorted(groups)]

    def _rules(self, targets: Sequence[Target]) -> list[list[api.DeviceTaintRule]]:
        """Returns a list for each effect, with one rule for each device."""
        devices = (target.device for target in targets if target.device)
        selectors = [api.TaintSelector(device.driver, device.pool, device.name) for device in devices]
        rules: list[list[api.DeviceTaintRule]] = []
        for entry in self._entries:
            rules.append(rules_for(self._snapshot, entry, selectors, besides=chain(*rules)))
        return rules

    def _tainted(self, store: Store, targets: Sequence[Target]) -> Store:
        if self.by == "device":
            return store.put(chain(*self._rules(targets)))
        return tainting.with_taints(
            store, (node.name for each in targets for node in each.nodes), self._entries
        )

    def _with_evictions(self, targets: Sequence[Target]) -> list[Target]:
        tainted = resolve(self._tainted(self._snapshot.store, targets), self._snapshot)
        timetable, evicts = Timetable(tainted, None), defaultdict[str | None, dict[Pod, None]](dict)
        for pod in paced(pod for pods in self._snapshot.residents for pod in pods):
            for cause in timetable.causes(tainted.pods[pod.name]):
                if cause.taint.spelling == self.taint.spelling:
                    evicts[cause.device or pod.node][pod] = None
        return [
            target._replace(
                evicts=tuple(displaced(self._snapshot, (pod for place in places for pod in evicts[place])))
            )
            for target in paced(targets)
            for places in [[node.name for node in target.nodes] or [target.name]]
        ]


def _unit(snapshot: Snapshot, by: str) -> str:
    labels = {label for node in snapshot.nodes for label in node.labels}
    if isinstance(by, str) and by.removesuffix("s") in _UNITS:
        return by.removesuffix("s")
    if not isinstance(by, str) or by not in labels:
        hint = suggestion(str(by), {*_UNITS, *labels})
        raise InputError(f"by= takes 'node', 'zone', 'device' or a label of nodes, not {by!r}.{hint}")
    return by


def _spelling(entry: api.Taint) -> str:
    return taint_from("node", "", entry).spelling


def _entry(taint: str) -> api.Taint:
    if not isinstance(taint, str):
        raise InputError(f"Give the taint as text, like {DEFAULT_TAINT!r}, not {taint!r}.")
    entry = parse_taint(taint if ":" in taint else f"{taint}:NoExecute", NODE_EFFECTS)
    if entry.effect != "NoExecute":
        raise InputError(f"Only a NoExecute taint evicts pods, and {taint!r} is not one.")
    return entry
