"""Things that can be switched off and on again: taints, and the alternatives of a request.

No edit restores what another has dropped, so switching back takes the earlier edit out and replays the rest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from podfit.cluster.cluster import snapshot_of, without_taints
from podfit.devices.inventory import inventory
from podfit.edits.changes import Call
from podfit.edits.claim_edits import claims_used, templates_used
from podfit.edits.tainting import lift_one
from podfit.edits.targets import Targets
from podfit.model import api
from podfit.model.snapshot import Snapshot
from podfit.model.taints import Taint, taint_from
from podfit.widgets.choices import Choice, top_workloads
from podfit.widgets.history import WhatIf


class Ranking(NamedTuple):
    request: str
    on: list[str]
    """The alternatives that are tried, in order."""
    off: list[str]


def _taints(snapshot: Snapshot) -> list[Taint]:
    rules = sorted(snapshot.store.of(api.DeviceTaintRule).items())
    on_devices = (taint for device in inventory(snapshot).devices for taint in device.taints)
    return [
        *(taint for node in snapshot.nodes for taint in node.taints),
        *(taint_from("rule", name, rule.spec.taint) for name, rule in rules),
        *(taint for taint in on_devices if taint.origin == "device"),
    ]


def _timeless(taints: Iterable[Taint]) -> dict[Taint, Taint]:
    """Returns the taint without its time, so that one that was lifted and put back compares equal."""
    return {taint._replace(time_added=""): taint for taint in taints}


def taint_switches(what_if: WhatIf) -> dict[Taint, bool]:
    """Lists each taint that a remaining node or device has or once had, and whether it is on now."""
    snapshot = snapshot_of(what_if.cluster)
    seen = _timeless(taint for stage in what_if.stages for taint in snapshot_of(stage).derive(_taints))
    present = _timeless(snapshot.derive(_taints))
    targets = {*snapshot.node_by_name, *(device.id for device in inventory(snapshot).devices)}
    return {
        present.get(key, taint): key in present
        for key, taint in seen.items()
        if taint.origin == "rule" or taint.target in targets
    }


def with_taint(what_if: WhatIf, taint: Taint, *, on: bool) -> WhatIf:
    cluster = what_if.cluster
    if not on:
        return what_if.then(without_taints(cluster, [taint]))
    store = next(
        snapshot_of(s) for s in reversed(what_if.stages) if taint in snapshot_of(s).derive(_taints)
    ).store
    lifting, calls = lift_one(store, taint)[1].call, what_if.calls
    if lifting in calls:
        restored = what_if.without(len(calls) - 1 - calls[::-1].index(lifting))
        if taint._replace(time_added="") in _timeless(snapshot_of(restored.cluster).derive(_taints)):
            return restored
    if taint.origin == "rule":
        chosen = store.of(api.DeviceTaintRule)[taint.target].spec.device_selector or api.TaintSelector()
        where = {"driver": chosen.driver, "pool": chosen.pool, "device": chosen.device}
        return what_if.then(cluster.taint_devices(None, taint.spelling, name=taint.target, **where))
    if taint.origin == "cordon":
        return what_if.then(cluster.cordon(taint.target))
    put_back = cluster.taint if taint.origin == "node" else cluster.taint_devices
    return what_if.then(put_back(taint.target, taint.spelling))


def with_alternatives(snapshot: Snapshot) -> list[Choice]:
    """Returns the workloads, and the waiting pods with no known workload, that have a `firstAvailable` request."""
    tops = snapshot.derive(top_workloads)
    names = [
        name
        for name, each in tops.items()
        if any(pod_set.template.spec.resource_claims for pod_set in each.pod_sets(snapshot.store))
    ]
    names += [pod.name for pod in snapshot.waiting if pod.claims and tops.keys().isdisjoint(pod.owners)]
    offers = ((name, _offers(snapshot, name)) for name in names)
    return [Choice(name, "; ".join(map(", ".join, found.values()))) for name, found in offers if found]


def _offers(snapshot: Snapshot, name: str) -> dict[str, list[str]]:
    targets = Targets.of(snapshot, name)
    claims = [each.spec.spec for each in templates_used(targets)]
    claims += [each.spec for each in claims_used(targets) if not each.status.allocation]
    return {
        request.name: [option.name for option in request.first_available]
        for claim in reversed(claims)
        for request in claim.devices.requests
        if request.first_available
    }


def _reorderings(what_if: WhatIf, name: str, request: str) -> list[int]:
    return [
        index
        for index, call in enumerate(what_if.calls)
        if call.method == "set_alternatives"
        and call.args[:1] == (name,)
        and call.options == {"request": request}
    ]


def _original(what_if: WhatIf, name: str, request: str) -> list[str]:
    earlier = _reorderings(what_if, name, request)
    return _offers(snapshot_of((what_if.before(earlier[0]) if earlier else what_if).cluster), name)[request]


def rankings(what_if: WhatIf, name: str) -> list[Ranking]:
    return [
        Ranking(request, on, [each for each in _original(what_if, name, request) if each not in on])
        for request, on in _offers(snapshot_of(what_if.cluster), name).items()
    ]


def with_ranking(what_if: WhatIf, name: str, request: str, order: Sequence[str]) -> WhatIf:
    """Returns the what-if with one edit that ranks the request, or with none if the ranking is the original."""
    earlier = _reorderings(what_if, name, request)
    calls = [call for index, call in enumerate(what_if.calls) if index not in earlier]
    if list(order) != _original(what_if, name, request):
        call = Call("set_alternatives", (name, list(order)), {"request": request})
        calls.insert(earlier[0] if earlier else len(calls), call)
    return what_if.replayed(calls)
