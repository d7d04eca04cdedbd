"""How podfit names an object, and finds a name that is still free."""

from collections.abc import Container
from itertools import count

from podfit.model import api


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def is_custom(api_version: str) -> bool:
    """Says whether the API group is one that an operator brings, and not one of Kubernetes' own."""
    group = api_group(api_version)
    return "." in group and not group.endswith(".k8s.io")


def kind_name(kind: type[api.Object]) -> str:
    """Returns the kind as kubectl takes it: in lower case, with its API group if another kind has its name."""
    group = f".{api_group(kind.default_api_version)}" if getattr(kind, "shares_name", False) else ""
    return kind.__name__.lower() + group


def resource_name(kind: type[api.Object]) -> str:
    """Returns the kind for a command. A custom one has its API group, since other operators may have its name."""
    version = kind.default_api_version
    return f"{kind.__name__.lower()}.{api_group(version)}" if is_custom(version) else kind_name(kind)


def full_name(obj: api.Object) -> str:
    """Returns `namespace/kind/name` with the kind in lower case, or `kind/name` for a cluster-wide object."""
    name = f"{kind_name(type(obj))}/{obj.metadata.name}"
    return f"{obj.metadata.namespace}/{name}" if obj.namespaced else name


def short_name(name: str) -> str:
    """Returns `namespace/kind/name` without its kind, as sentences have it."""
    namespace, _, rest = name.split("/", 2)
    return f"{namespace}/{rest}"


def title(obj: api.Object) -> str:
    """Returns `Kind namespace/name`, as errors and gaps name an object."""
    return f"{type(obj).__name__} {obj.key}"


def unused(stem: str, taken: Container[str]) -> str:
    """Returns `stem`, or else the first of `stem-2`, `stem-3` and so on that is not taken."""
    if stem not in taken:
        return stem
    return next(name for n in count(2) if (name := f"{stem}-{n}") not in taken)


def reference_to(obj: api.Object) -> api.OwnerReference:
    version = obj.api_version or obj.default_api_version
    return api.OwnerReference(type(obj).__name__, obj.metadata.name, version, obj.metadata.uid, True)
