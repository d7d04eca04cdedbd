"""Manifests held in memory."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import yaml

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.read.merge import applied


def read_objects(
    objects: Iterable[Mapping[str, Any]] | Mapping[str, Any], *, strict_kinds: bool = False
) -> Store:
    return applied(Store(), _structs([objects] if isinstance(objects, Mapping) else objects))


def read_text(text: str, *, strict_kinds: bool = False) -> Store:
    return read_objects(filter(None, yaml.load_all(text, _Loader)))


class _Loader(yaml.CSafeLoader):
    pass


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k: _without_nulls(v) for k, v in value.items() if v is not None}
    return [_without_nulls(v) for v in value] if isinstance(value, list | tuple) else value


def _structs(objects: Iterable[Mapping[str, Any]], default: str = "") -> Iterable[api.Object]:
    for obj in objects:
        name = obj.get("kind", default)
        if "items" in obj:
            yield from _structs(obj["items"] or (), name.removesuffix("List"))
        elif kind := getattr(api, name, None):
            data = _without_nulls(obj)
            if kind.namespaced:
                data["metadata"].setdefault("namespace", "default")
            try:
                yield msgspec.convert(data, kind)
            except msgspec.ValidationError as error:
                raise InputError(str(error)) from None
