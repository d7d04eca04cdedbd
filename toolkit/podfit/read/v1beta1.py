"""The shape of the DRA kinds in resource.k8s.io/v1beta1, which differs from that of every later version."""

from collections.abc import Callable, Mapping
from typing import Any

from podfit.model import api

V1BETA1 = "resource.k8s.io/v1beta1"

Data = Mapping[str, Any]


def from_v1beta1(kind: type[api.Object], data: Data) -> Data:
    """Returns the object in the later shape: a device's fields leave `basic`, and a request's enter `exactly`."""
    return _reshaped(kind, data, lambda device: _unwrapped(device, "basic"), _with_exactly)


def to_v1beta1(kind: type[api.Object], data: Data) -> Data:
    return _reshaped(kind, data, lambda device: _wrapped(device, "basic"), lambda r: _unwrapped(r, "exactly"))


def _reshaped(
    kind: type[api.Object], data: Data, device: Callable[[Data], Data], request: Callable[[Data], Data]
) -> Data:
    paths: dict[type[api.Object], tuple[str, ...]] = {
        api.ResourceSlice: ("spec", "devices"),
        api.ResourceClaim: ("spec", "devices", "requests"),
        api.ResourceClaimTemplate: ("spec", "spec", "devices", "requests"),
    }
    change = device if kind is api.ResourceSlice else request

    def changed(value: Any, path: tuple[str, ...]) -> Any:
        if path and isinstance(value, Mapping) and path[0] in value:
            return {**value, path[0]: changed(value[path[0]], path[1:])}
        if not path and isinstance(value, list | tuple):
            return [change(each) if isinstance(each, Mapping) else each for each in value]
        return value

    return changed(data, paths[kind]) if kind in paths else data


def _unwrapped(data: Data, key: str) -> Data:
    inner = data.get(key) or {}
    return {k: v for k, v in data.items() if k != key} | dict(inner) if isinstance(inner, Mapping) else data


def _wrapped(data: Data, key: str) -> Data:
    inner = {k: v for k, v in data.items() if k != "name"}
    return {k: v for k, v in data.items() if k == "name"} | {key: inner}


def _with_exactly(request: Data) -> Data:
    if request.get("firstAvailable") or "exactly" in request:
        # The API server writes an empty deviceClassName beside the alternatives.
        return {key: value for key, value in request.items() if value}
    return _wrapped(request, "exactly")
