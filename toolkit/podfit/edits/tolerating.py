"""Adding tolerations to pods, workloads and their claims."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from podfit.devices.inventory import inventory
from podfit.edits import kubectl
from podfit.edits.arguments import one_or_list, whole_number
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.claim_edits import claims_used, edit_claims, templates_used
from podfit.edits.refusals import check_tolerations, fits_a_device
from podfit.edits.targets import Targets
from podfit.model import api
from podfit.model.clock import tick
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Snapshot
from podfit.model.spelling import check_key_and_value, parse_taint_pattern
from podfit.model.store import Store
from podfit.model.taints import CANONICAL_INTEGER, NODE_EFFECTS, tolerates
from podfit.model.words import are, listed
from podfit.workloads.lookup import PodChoice, choices_in

Tolerations = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]]
Tolerant = TypeVar("Tolerant", api.PodSpec, api.ExactRequest, api.SubRequest)

_FIELDS = tuple(field.encode_name for field in msgspec.structs.fields(api.Toleration))
_OPERATORS = ("Equal", "Exists", "Gt", "Lt")


def tolerate(
    snapshot: Snapshot, pods: PodChoice, taints: Tolerations, devices: bool | None, seconds: int | None
) -> Edit:
    targets, change = _tolerated(snapshot, pods, taints, devices, seconds)
    return snapshot.store.drop(targets.dropped).put(targets.changed.values()), change


def tolerate_on_nodes(snapshot: Snapshot, taints: Mapping[str, Sequence[str]]) -> tuple[Store, list[Change]]:
    """Makes one edit for each workload, all at once. None of the workloads may be below another."""
    changed: list[api.Object] = []
    changes = []
    for workload, own in taints.items():
        tick()
        targets, change = _tolerated(snapshot, workload, own, devices=False)
        changed += targets.changed.values()
        changes.append(change)
    return snapshot.store.put(changed), changes


def _tolerated(
    snapshot: Snapshot, pods: PodChoice, taints: Tolerations, devices: bool | None, seconds: int | None = None
) -> tuple[Targets, Change]:
    targets = Targets.of(snapshot, pods)
    given = [each if isinstance(each, str) else dict(each) for each in choices_in(taints, "tolerations")]
    if not given:
        raise InputError("Give at least one taint to tolerate.")
    if not isinstance(devices, bool | None):
        raise InputError(f"devices must be True, False or None, not {devices!r}.")
    seconds = None if seconds is None else whole_number(seconds, "seconds", 2**63 - 1)
    wanted = [_toleration(each, seconds) for each in given]
    has_claims = bool(templates_used(targets) or claims_used(targets))
    if devices and not has_claims:
        raise InputError(f"There is no claim to tolerate a device's taint in {targets.in_words}.")
    for_devices = [
        each for each in wanted if devices or (devices is None and has_claims and _on_device(snapshot, each))
    ]
    for_nodes = [
        each for each in wanted if not devices and (each not in for_devices or _on_node(snapshot, each))
    ]
    check_tolerations(snapshot, for_nodes, for_devices)
    _add_tolerations(targets, for_nodes, for_devices)
    places = [name for name, found in (("nodes", for_nodes), ("devices", for_devices)) if found]
    options = {key: value for key, value in (("devices", devices), ("seconds", seconds)) if value is not None}
    taints = listed(map(_in_words, wanted))
    return targets, targets.change(
        f"Let {targets.in_words} tolerate {taints} on {listed(places)}.",
        Call("tolerate", (one_or_list(targets.argument), one_or_list(given)), options),
        are(taints, len(wanted), f"tolerated by {targets.in_words}"),
    )


def accepts_tolerations(snapshot: Snapshot, name: str, *, on_devices: bool) -> bool:
    """Says whether Kubernetes lets a pod or workload tolerate more. A Job that has started may not."""
    try:
        _tolerated(snapshot, name, "podfit/any:NoSchedule", on_devices)
    except InputError:
        return False
    return True


def _add_tolerations(
    targets: Targets, for_nodes: Sequence[api.Toleration], for_devices: Sequence[api.Toleration]
) -> None:
    def in_claim(claim: api.DeviceClaim) -> api.DeviceClaim:
        requests = tuple(
            replace(
                request,
                exactly=request.exactly and _tolerating(request.exactly, for_devices),
                first_available=tuple(_tolerating(each, for_devices) for each in request.first_available),
            )
            for request in claim.requests
        )
        return replace(claim, requests=requests)

    def patch(spec: api.PodSpec, at: str) -> kubectl.JsonPatch:
        first, new = _additions(spec, for_nodes)
        leading = [
            {"op": "add", "path": f"{at}/tolerations/{n}", "value": each} for n, each in enumerate(first)
        ]
        return leading + kubectl.appended(f"{at}/tolerations", spec.tolerations, new)

    if for_devices:
        edit_claims(targets, in_claim, "tolerant")
    if for_nodes:
        evicting = any(each.effect in ("", "NoExecute") for each in for_nodes)
        targets.edit_tolerations(lambda spec: _tolerating(spec, for_nodes), patch, running=evicting)


def _tolerating(holder: Tolerant, wanted: Sequence[api.Toleration]) -> Tolerant:
    return replace(holder, tolerations=_merged(holder, wanted))


def _merged(
    holder: api.PodSpec | api.DeviceNeed, wanted: Sequence[api.Toleration]
) -> tuple[api.Toleration, ...]:
    first, last = _additions(holder, wanted)
    return (*first, *holder.tolerations, *last)


def _additions(
    holder: api.PodSpec | api.DeviceNeed, wanted: Sequence[api.Toleration]
) -> tuple[list[api.Toleration], list[api.Toleration]]:
    """Returns the tolerations to put first and last. A pod stays as long as its first matching one says."""
    existing, is_ordered = holder.tolerations, isinstance(holder, api.PodSpec)
    first = [each for each in dict.fromkeys(wanted) if is_ordered and _is_overruled(each, existing)]
    return first, [each for each in dict.fromkeys(wanted) if each not in (*first, *existing)]


def _is_overruled(new: api.Toleration, existing: Sequence[api.Toleration]) -> bool:
    return any(
        old.toleration_seconds != new.toleration_seconds
        and {old.effect, new.effect} <= {"", "NoExecute"}
        and (old.key == new.key or not (old.key and new.key))
        for old in takewhile(lambda old: old != new, existing)
    )


def _on_node(snapshot: Snapshot, toleration: api.Toleration) -> bool:
    return any(tolerates(toleration, each) for node in snapshot.nodes for each in node.taints)


def _on_device(snapshot: Snapshot, toleration: api.Toleration) -> bool:
    return fits_a_device(toleration) and any(
        tolerates(toleration, each) for device in inventory(snapshot).devices for each in device.taints
    )


def _toleration(given: str | Mapping[str, Any], seconds: int | None) -> api.Toleration:
    if isinstance(given, str):
        key, value, effect = parse_taint_pattern(given, NODE_EFFECTS)
        found = api.Toleration(key, "Exists" if value is None else "Equal", value or "", effect or "")
    else:
        found = _from_fields(given)
    if found.key:
        check_key_and_value(found.key, "" if found.operator in ("Gt", "Lt") else found.value, given)
    if seconds is not None:
        found = replace(found, toleration_seconds=seconds)
    if found.toleration_seconds is not None and found.effect != "NoExecute":
        raise InputError(f"Only a toleration of NoExecute can have a time limit, and {given!r} is not one.")
    return found


def _from_fields(given: Mapping[str, Any]) -> api.Toleration:
    for name in given:
        if name not in _FIELDS:
            raise InputError(f"A toleration has no field {name!r}.{suggestion(str(name), _FIELDS)}")
    try:
        found = msgspec.convert(given, api.Toleration)
    except msgspec.ValidationError as error:
        raise InputError(f"{given!r} is not a toleration: {error}.") from error
    for value, choices in ((found.operator, _OPERATORS), (found.effect or "NoSchedule", NODE_EFFECTS)):
        if value not in choices:
            raise InputError(f"A toleration cannot have {value!r}.{suggestion(value, choices)}")
    if found.value if found.operator == "Exists" else not found.key:
        raise InputError(f"In {given!r}, Exists takes no value and the other operators need a key.")
    if found.operator in ("Gt", "Lt") and not CANONICAL_INTEGER.fullmatch(found.value):
        raise InputError(f"In {given!r}, {found.operator} needs a whole number as its value.")
    return found


def _in_words(toleration: api.Toleration) -> str:
    sign = {"Gt": ">", "Lt": "<"}.get(toleration.operator, "=")
    value = f"{sign}{toleration.value}" if toleration.value else ""
    return f"{toleration.key or 'any taint'}{value}{':' if toleration.effect else ''}{toleration.effect}"
