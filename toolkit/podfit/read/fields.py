"""The fields of the Kubernetes API that podfit's structs leave out, and where the others belong."""

import types
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, get_args, get_origin

import msgspec

from podfit.model import api
from podfit.read.schema import fields_in_schema
from podfit.workloads.caveats.input import NAMESPACE_DEFAULTS
from podfit.workloads.groups.finding import ANNOTATIONS

_DISKS = "awsElasticBlockStore azureDisk cinder gcePersistentDisk portworxVolume vsphereVolume"

_UNREAD: Mapping[type, str] = {api.Object: "kind status", api.Metadata: "clusterName"}
"""Fields that the schema lacks, but that older servers wrote or that manifests often have."""

_UNMODELLED: Mapping[type, str] = {
    api.PodStatus: "nodeAllocatableResourceClaimStatuses",
    api.NodeSpec: "podPreemptionPolicy",
    api.Volume: f"iscsi rbd {_DISKS}",
    api.VolumeSpec: _DISKS,
    api.Device: "nodeAllocatableResourceMappings nodeAllocatableResources",
    api.CounterUse: "compatibilityGroups",
    api.DeviceNeed: "derivedAttributes",
}
"""Fields that can change where a pod fits, so that each is a caveat. The schema's other fields cannot."""

OPEN = (api.Condition, api.PathSource)
"""These parts may have any other field."""

_QUIET = (
    api.BudgetStatus,
    api.ContainerStatus,
    api.CSISource,
    api.NodeInfo,
    api.Phase,
    api.ServiceSpec,
)
"""In these parts, a field from a later release would not concern scheduling, and so is no caveat."""

FREE_FORM = frozenset(
    {
        "config",
        "managedFields",
        "metadata",
        "options",
        "parameters",
        "volumeAttributes",
        "ephemeralContainers",
    }
)
"""These unread fields may hold any key."""

TELLTALES = frozenset(
    {
        *(
            "affinity",
            "nodeAffinity",
            "podAffinity",
            "podAntiAffinity",
            "nodeSelector",
            "tolerations",
            "taints",
        ),
        *("topologySpreadConstraints", "resourceClaims", "resources", "requests", "limits", "initContainers"),
        *("priorityClassName", "runtimeClassName", "schedulerName", "schedulingGates", "parallelism"),
        *("completions", "constraints", "hostNetwork", "nodeName", "ports", "restartPolicy", "volumes"),
    }
)
"""No unread field holds these scheduling fields, so one that is found there was indented too far."""

OWN_TELLTALES = {"resizePolicy": {"restartPolicy"}}
"""These unread fields do hold a field with the name of a telltale."""

_ANNOTATION_PREFIXES = (
    *ANNOTATIONS,
    *NAMESPACE_DEFAULTS,
    "cluster-autoscaler.kubernetes.io/",
    "controller.kubernetes.io/pod-deletion-cost",
    "helm.sh/hook",
    "karpenter.sh/",
    "kubernetes.io/config.mirror",
    "podfit/",
    "pv.kubernetes.io/bind-completed",
    "resource.kubernetes.io/",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
)


def read_annotations(annotations: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the annotations that bear on scheduling. The others can hold anything, even secrets."""
    return {key: value for key, value in annotations.items() if key.startswith(_ANNOTATION_PREFIXES)}


@cache
def read_fields(part: type) -> Mapping[str, msgspec.structs.FieldInfo]:
    """Returns the struct's fields, by their names in a manifest."""
    return {field.encode_name: field for field in msgspec.structs.fields(part)}


@cache
def unread_fields(part: type) -> frozenset[str]:
    """Returns the fields that exist, and that cannot change where a pod fits."""
    in_schema = () if part in OPEN else map(fields_in_schema, part.__mro__)
    return (
        _inherited(_UNREAD, "unread", part)
        .union(_inherited({}, "opaque", part), *in_schema)
        .difference(read_fields(part), unmodelled_fields(part))
    )


@cache
def unmodelled_fields(part: type) -> frozenset[str]:
    return _inherited(_UNMODELLED, "unmodelled", part)


def _inherited(table: Mapping[type, str], attribute: str, part: type) -> frozenset[str]:
    """Returns the names that the table, or a workload kind's own attribute, gives for the part and its bases."""
    rows = (table.get(base) or vars(base).get(attribute, "") for base in part.__mro__)
    return frozenset(name for row in rows for name in row.split())


def is_quiet(part: type) -> bool:
    return part in _QUIET or getattr(part, "quiet", False)


def may_hold_anything(part: type, name: str) -> bool:
    is_free = name in FREE_FORM or name in _inherited({}, "opaque", part)
    return is_free or name == "status" or is_quiet(part) or part.__name__.endswith("Status")


def is_part(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, api.Part)


def is_union(annotation: Any) -> bool:
    return get_origin(annotation) is types.UnionType


@cache
def homes(kind: type) -> Mapping[str, tuple[str, ...]]:
    """Returns, for each field's name, the paths in this kind where it may stand, such as `spec.containers[]`."""
    found: dict[str, tuple[str, ...]] = {}
    for path, part in _parts(kind, ""):
        for name in (*read_fields(part), *unread_fields(part)):
            found[name] = (*found.get(name, ()), path)
    return found


def _parts(annotation: Any, path: str) -> Iterator[tuple[str, type]]:
    if is_part(annotation):
        yield path, annotation
        for name, field in read_fields(annotation).items():
            yield from _parts(field.type, f"{path}.{name}".lstrip("."))
    for inner in get_args(annotation):
        yield from _parts(inner, path if is_union(annotation) else f"{path}[]")
