"""Values that the API server would refuse, where accepting one could change an answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from difflib import get_close_matches
from functools import cache, lru_cache, partial
from typing import Any

from podfit.devices.cel import compiled
from podfit.devices.cel_library import version
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import Quantity, is_extended, parse_quantity
from podfit.model.taints import NODE_EFFECTS
from podfit.read.fields import TELLTALES, read_fields
from podfit.workloads.replicas import check_share, named_once

Check = Callable[[Any], object]
_SET_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_NATIVE = ("cpu", "memory", "ephemeral-storage")


def check_amount(quantity: Quantity) -> None:
    if parse_quantity(quantity) < 0:
        raise InputError(f"{quantity} is negative.")


_known_amount = lru_cache(maxsize=65536)(check_amount)


def _inside(field: str, check: Check, value: object) -> None:
    """Checks a value, and puts `field` before the path in any error."""
    try:
        check(value)
    except InputError as error:
        error.field = joined(field, error.field)
        raise


def _amounts(amounts: Mapping[str, Quantity]) -> None:
    for name, amount in amounts.items():
        _inside(name, _known_amount, amount)


def is_resource_name(name: str) -> bool:
    return name in _NATIVE or "/" in name or name.startswith("hugepages-")


def _asked(amounts: Mapping[str, Quantity]) -> None:
    for name in amounts:
        if name not in _NATIVE and not is_resource_name(name):
            choices = ["nvidia.com/gpu"] if "gpu" in name.lower() else _NATIVE
            near = get_close_matches(name.lower(), choices, 1, 0.3)
            hint = (
                f"Did you mean {near[0]!r}?" if near else "An extended resource has a domain: example.com/x."
            )
            raise InputError(f"is not a resource that a pod can ask for. {hint}", field=name)


def check_whole(name: str, quantity: Quantity) -> None:
    if is_extended(name) and parse_quantity(quantity) % 1:
        raise InputError(
            f"{quantity} is a fraction, and an extended resource comes in whole units.", field=name
        )


def _extended(resources: api.Resources) -> None:
    for side, amounts in (("requests", resources.requests), ("limits", resources.limits)):
        for name in filter(is_extended, amounts):
            _inside(side, partial(check_whole, name), amounts[name])
            limit = resources.limits.get(name, amounts[name])
            if parse_quantity(limit) != parse_quantity(amounts[name]):
                problem = f"must equal its limit of {limit}, as for any extended resource."
                raise InputError(problem, field=f"{side}.{name}")


def _claims_used(spec: api.PodSpec) -> None:
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, container in enumerate(containers):
            for use in container.resources.claims:
                if use.name not in (names := [entry.name for entry in spec.resource_claims]):
                    hint = suggestion(use.name, names) if names else ""
                    raise InputError(
                        f"the pod's resourceClaims has no entry {use.name!r}.{hint}",
                        field=f"{field}[{index}].resources.claims",
                    )


def _offered(amounts: Mapping[str, Quantity]) -> None:
    for name in amounts:
        if name != "pods" and not is_resource_name(name):
            for near in get_close_matches(name.lower(), (*_NATIVE, "pods"), 1, 0.8):
                raise InputError(f"is not a resource. Did you mean {near!r}?", field=name)


def _one_of(*choices: str) -> Check:
    def check(value: str) -> None:
        if value not in choices:
            near = [choice for choice in choices if choice.lower() == value.lower()]
            hint = suggestion(near[0] if near else value, filter(None, choices))
            raise InputError(f"{value!r} is not allowed here.{hint}")

    return check


def _each(check: Check) -> Check:
    return lambda values: [check(value) for value in values]


def _between(least: int, most: int = 2**31 - 1) -> Check:
    def check(value: int) -> None:
        if not least <= value <= most:
            bound = f"at least {least:,}" if value < least else f"at most {most:,}"
            raise InputError(f"must be {bound}, not {value:,}.")

    return check


def _filled(value: Sequence[Any]) -> None:
    if not value:
        raise InputError("is missing or empty.")


def _trimmed(name: str) -> None:
    if name != name.strip():
        raise InputError(f"{name!r} begins or ends with a space.")


@lru_cache(maxsize=4096)
def _time(text: str) -> None:
    try:
        if datetime.fromisoformat(text).tzinfo:
            return
    except ValueError:
        pass
    raise InputError(f"{text!r} is not a time. Write it like 2026-01-31T09:00:00Z.")


def _conditions(conditions: Iterable[api.Condition]) -> None:
    for index, condition in enumerate(conditions):
        if condition.last_transition_time is not None:
            _inside(f"[{index}].lastTransitionTime", _time, condition.last_transition_time)


@lru_cache(maxsize=4096)
def _version(text: str) -> None:
    try:
        version(text)
    except ValueError:
        raise InputError(f"{text!r} is not a semantic version. Write it like 1.2.0.") from None


def _in_entries(field: str, check: Check) -> Check:
    """Returns a check of one field in each entry of a list, for a shared part that allows less in this list."""

    def check_entries(entries: Iterable[Any]) -> None:
        for index, entry in enumerate(entries):
            _inside(f"[{index}].{field}", check, getattr(entry, field))

    return check_entries


def _node_selector(labels: Mapping[str, str]) -> None:
    for key in labels:
        if key in TELLTALES and key.endswith("Name") and key != "nodeName":
            raise InputError("is indented too far: it belongs beside nodeSelector.", field=key)


def _pod_tolerations(tolerations: Iterable[api.Toleration]) -> None:
    for index, toleration in enumerate(tolerations):
        if not toleration.key and toleration.operator != "Exists":
            raise InputError("has no key, which only the operator Exists allows.", field=f"[{index}]")


def _template(template: api.PodTemplate) -> None:
    if not template.spec.containers:
        raise InputError("is missing.", field="spec")


def _toleration(toleration: api.Toleration) -> None:
    if toleration.value and toleration.operator == "Exists":
        raise InputError("must be empty with the operator Exists. Use Equal to match a value.", field="value")


def _requirement(requirement: api.Requirement) -> None:
    operator, given = requirement.operator, len(requirement.values)
    if operator in ("In", "NotIn") and not given:
        raise InputError(f"needs at least one value with the operator {operator}.", field="values")
    if operator in ("Gt", "Lt") and given != 1:
        raise InputError(f"needs exactly one value with the operator {operator}.", field="values")
    if operator in ("Exists", "DoesNotExist") and given:
        raise InputError(f"must be empty with the operator {operator}.", field="values")


def _exactly_one(part: type, *names: str) -> Check:
    attributes = [read_fields(part)[name].name for name in names]

    def check(value: Any) -> None:
        if sum(bool(getattr(value, attribute)) for attribute in attributes) != 1:
            raise InputError(f"needs exactly one of {', '.join(names)}.")

    return check


def _attribute(attribute: api.Attribute) -> None:
    if sum(getattr(attribute, name) is not None for name in api.Attribute.__struct_fields__) != 1:
        raise InputError("needs exactly one value, as in {string: H100}, {int: 8} or {version: 1.2.0}.")


def _constraints(claim: api.DeviceClaim) -> None:
    names = {request.name for request in claim.requests}
    names |= {f"{request.name}/{sub.name}" for request in claim.requests for sub in request.first_available}
    for index, constraint in enumerate(claim.constraints):
        for name in constraint.requests:
            if name not in names:
                raise InputError(
                    f"there is no request {name!r}.{suggestion(name, names)}",
                    field=f"constraints[{index}].requests",
                )


def _pod_claims(claims: Iterable[api.PodClaim]) -> None:
    for index, claim in enumerate(claims):
        if bool(claim.resource_claim_name) == bool(claim.resource_claim_template_name):
            raise InputError(
                "needs exactly one of resourceClaimName, resourceClaimTemplateName.", field=f"[{index}]"
            )


_PREEMPTION = _one_of("PreemptLowerPriority", "Never")
_ACCESS = _each(_one_of("ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"))
_MODE = _one_of("Filesystem", "Block")
_LIMITED = _one_of("Container", "Pod", "PersistentVolumeClaim")
_POLICY = _one_of("Honor", "Ignore")
_INT32, _INT64 = _between(-(2**31)), _between(-(2**63), 2**63 - 1)

_FIELDS: Mapping[type, Mapping[str, Check]] = {
    api.Metadata: {
        "name": _trimmed,
        "namespace": _trimmed,
        "creationTimestamp": _time,
        "deletionTimestamp": _time,
    },
    api.Requirement: {"key": _filled, "operator": _one_of(*_SET_OPERATORS, "Gt", "Lt")},
    api.LabelSelector: {"matchExpressions": _in_entries("operator", _one_of(*_SET_OPERATORS))},
    api.NodeSelectorTerm: {"matchFields": _in_entries("key", _one_of("metadata.name"))},
    api.Taint: {"key": _filled, "timeAdded": _time},
    api.Toleration: {
        "operator": _one_of("Equal", "Exists", "Gt", "Lt", ""),
        "effect": _one_of("", *NODE_EFFECTS, "None"),
        "tolerationSeconds": _INT64,
    },
    api.NodeSpec: {"taints": _in_entries("effect", _one_of(*NODE_EFFECTS))},
    api.NodeStatus: {"allocatable": _offered, "capacity": _offered},
    api.PriorityClass: {"value": _INT32, "preemptionPolicy": _PREEMPTION},
    api.LimitRangeItem: {"type": lambda name: "/" in name or _LIMITED(name)},
    api.BudgetSpec: {"minAvailable": check_share, "maxUnavailable": check_share},
    api.Resources: {"requests": _asked, "limits": _asked},
    api.Port: {"hostPort": _between(0, 65535), "protocol": _one_of("TCP", "UDP", "SCTP", "")},
    api.Container: {"restartPolicy": _one_of("", "Always", "OnFailure", "Never")},
    api.PreferredNodes: {"weight": _between(1, 100)},
    api.PreferredPods: {"weight": _between(1, 100)},
    api.PodAffinityTerm: {"topologyKey": _filled},
    api.SpreadConstraint: {
        "maxSkew": _between(1),
        "minDomains": _between(1),
        "topologyKey": _filled,
        "whenUnsatisfiable": _one_of("DoNotSchedule", "ScheduleAnyway"),
        "nodeAffinityPolicy": _POLICY,
        "nodeTaintsPolicy": _POLICY,
    },
    api.PodSpec: {
        "containers": _filled,
        "nodeSelector": _node_selector,
        "tolerations": _pod_tolerations,
        "resourceClaims": _pod_claims,
        "priority": _INT32,
        "preemptionPolicy": _PREEMPTION,
    },
    api.PodStatus: {
        "phase": _one_of("", "Pending", "Running", "Succeeded", "Failed", "Unknown"),
        "startTime": _time,
    },
    api.VolumeClaimSpec: {"accessModes": _ACCESS, "volumeMode": _MODE},
    api.VolumeSpec: {"accessModes": _ACCESS, "volumeMode": _MODE},
    api.StorageClass: {"volumeBindingMode": _one_of("Immediate", "WaitForFirstConsumer")},
    api.VolumeCount: {"count": _between(0)},
    api.Expression: {"expression": compiled},
    api.Attribute: {"version": _version, "versions": _each(_version), "int": _INT64, "ints": _each(_INT64)},
    api.ResourceSliceSpec: {"driver": _filled, "devices": named_once},
    api.DeviceNeed: {
        "deviceClassName": _filled,
        "allocationMode": _one_of("ExactCount", "All"),
        "count": _between(1),
    },
    api.DeviceRequest: {"firstAvailable": named_once},
    api.DeviceClaim: {"requests": named_once},
}

_WHOLE: Mapping[type, Check] = {
    api.Toleration: _toleration,
    api.Resources: _extended,
    api.PodSpec: _claims_used,
    api.PodTemplate: _template,
    api.Requirement: _requirement,
    api.Attribute: _attribute,
    api.DeviceClaim: _constraints,
    api.DeviceRequest: _exactly_one(api.DeviceRequest, "exactly", "firstAvailable"),
    api.DeviceConstraint: _exactly_one(api.DeviceConstraint, "matchAttribute", "distinctAttribute"),
    api.ResourceSliceSpec: _exactly_one(
        api.ResourceSliceSpec, "nodeName", "nodeSelector", "allNodes", "perDeviceNodeSelection"
    ),
}

_BY_TYPE: Mapping[Any, Check] = {
    tuple[api.Condition, ...]: _conditions,
    Quantity: _known_amount,
    Quantity | None: _known_amount,
    tuple[Quantity, ...]: _each(_known_amount),
    dict[str, Quantity]: _amounts,
    dict[str, Quantity] | None: _amounts,
}


def _as_check(allowed: range | tuple[str, ...] | Check) -> Check:
    """Returns the check for what a section of a workload kind allows in one field."""
    if isinstance(allowed, range):
        return _between(allowed.start, allowed.stop - 1)
    return _one_of(*allowed) if isinstance(allowed, tuple) else allowed


@cache
def checker(part: type) -> Callable[[Any], None] | None:
    """Returns the check of a part or of its strict twin. An error's field is relative to the part."""
    fields = read_fields(part)
    named = [(name, _BY_TYPE[field.type]) for name, field in fields.items() if field.type in _BY_TYPE]
    named += [entry for base in part.__mro__ for entry in _FIELDS.get(base, {}).items()]
    named += [
        (n, _as_check(each)) for base in part.__mro__ for n, each in vars(base).get("allowed", {}).items()
    ]
    # A default needs no check, unless the check is that the field is set.
    checks = [
        (name, fields[name].name, None if check is _filled else fields[name].default, check)
        for name, check in named
    ]
    whole = _WHOLE.get(part)

    def check_part(value: Any) -> None:
        for name, attribute, default, check in checks:
            if (given := getattr(value, attribute)) is not default:
                try:
                    check(given)
                except InputError as error:
                    error.field = joined(name, error.field)
                    raise
        if whole:
            whole(value)

    return check_part if checks or whole else None


def joined(path: str, rest: str | None) -> str:
    return f"{path}.{rest}" if path and rest and not rest.startswith("[") else f"{path}{rest or ''}"
