"""The kinds that podfit reads, and the API versions in which it reads them."""

import unicodedata
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import api_group, is_custom
from podfit.model.words import listed
from podfit.workloads.add_ons import AddOn
from podfit.workloads.groups.finding import GROUP_KINDS
from podfit.workloads.kinds import KINDS
from podfit.workloads.kueue.objects import KUEUE_KINDS
from podfit.workloads.node_pools import NodePool

_OTHER_KINDS: Mapping[type[api.Object], str] = {
    api.Node: "nodes",
    api.Namespace: "namespaces",
    api.Pod: "pods",
    api.Service: "services",
    api.PersistentVolume: "persistentvolumes",
    api.PersistentVolumeClaim: "persistentvolumeclaims",
    api.LimitRange: "limitranges",
    api.ResourceQuota: "resourcequotas",
    api.PodDisruptionBudget: "poddisruptionbudgets",
    api.PriorityClass: "priorityclasses",
    api.RuntimeClass: "runtimeclasses",
    api.StorageClass: "storageclasses",
    api.CSINode: "csinodes",
    api.DeviceClass: "deviceclasses",
    api.ResourceSlice: "resourceslices",
    api.ResourceClaim: "resourceclaims",
    api.ResourceClaimTemplate: "resourceclaimtemplates",
    api.DeviceTaintRule: "devicetaintrules",
}
ADD_ONS: tuple[type[AddOn], ...] = (
    *GROUP_KINDS,
    *KUEUE_KINDS,
    NodePool,
    *(each for kind in KINDS for each in kind.companions),
)
_DRA_VERSIONS = ("v1", "v1beta2", "v1beta1")


class TypeMeta(NamedTuple):
    kind: str = ""
    api_version: str = ""


def plurals() -> dict[type[api.Object], str]:
    """Returns every kind that podfit reads, with the name under which an API server lists it."""
    return {
        **_OTHER_KINDS,
        **{kind: kind.plural for kind in KINDS},
        **{kind: kind.plural for kind in ADD_ONS},
    }


def is_built_in(kind: type[api.Object]) -> bool:
    """Says whether the kind is part of Kubernetes by default. Most clusters lack any one other kind."""
    return not (is_custom(kind.default_api_version) or issubclass(kind, AddOn))


def versions_of(kind: type[api.Object]) -> tuple[str, ...]:
    """Returns the versions in which an API server may serve the kind, newest first."""
    if kind is api.DeviceTaintRule:
        return (*_DRA_VERSIONS, "v1alpha3")
    if issubclass(kind, api.ResourceObject):
        return _DRA_VERSIONS
    return (kind.default_api_version.rpartition("/")[2], *getattr(kind, "older_versions", ()))


def kind_named(name: str, api_version: str) -> type[api.Object] | None:
    """Returns None for a kind that podfit does not read, such as a custom resource that is also called Job."""
    return _kind_among(name, api_version, *KINDS)


@lru_cache(maxsize=1024)
def _kind_among(name: str, api_version: str, *workloads: type[api.Object]) -> type[api.Object] | None:
    group, _, version = api_version.rpartition("/")
    known = (*_OTHER_KINDS, *workloads, *ADD_ONS)
    in_group = [kind for kind in known if not version or api_group(kind.default_api_version) == group]
    kind = next((kind for kind in (*in_group, *known) if kind.__name__ == name), None)
    if kind is None:
        peers = (each.__name__ for each in in_group if is_built_in(each))
        if near := _nearest(name, peers, 0.8):
            raise InputError(f"there is no kind {name!r}. Did you mean {near!r}?", field="kind")
        return None
    own = api_group(kind.default_api_version)
    if api_version and group != own:
        if "." in group and not _nearest(group, [own], 0.9):
            return None
        raise InputError(f"a {name} is in {kind.default_api_version}, not {api_version}.", field="apiVersion")
    if version and issubclass(kind, api.ResourceObject) and version not in versions_of(kind):
        versions = listed(versions_of(kind), joiner="or")
        raise InputError(f"podfit reads a {name} in {versions}, not {version}.", field="apiVersion")
    return kind


def kind_of_resource(plural: str, group: str | None = None) -> type[api.Object] | None:
    """Returns the kind that a name such as `pods` stands for, within one API group if that is given."""
    named = (kind for kind, own in plurals().items() if own == plural)
    return next((kind for kind in named if group in (None, api_group(kind.default_api_version))), None)


def _nearest(given: str, choices: Iterable[str], cutoff: float) -> str | None:
    folded = {choice.lower(): choice for choice in choices}
    plain = unicodedata.normalize("NFKC", given).lower()
    return next((folded[near] for near in get_close_matches(plain, folded, 1, cutoff)), None)
