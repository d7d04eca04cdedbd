"""The quick way in: msgspec decodes an object that has nothing wrong or unusual, and refuses any other.

Each struct of the model has a strict twin here that also lists the fields that podfit leaves out.
"""

import operator
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any, Literal, get_args, get_origin

import msgspec

from podfit.model import api
from podfit.read import fields
from podfit.read.checks import checker

Tolerated = frozenset[tuple[type, str]]
"""These fields, each given with its part, have their caveat already."""

_NO_TELLTALES: list[Any] = [(name, None, None) for name in sorted(fields.TELLTALES)]
_Unread: Any = msgspec.defstruct("Unread", _NO_TELLTALES, gc=False)
_SCALAR: Any = str | int | float | bool | None
_Decode = Callable[[bytes], Any]

_ALIKE: Mapping[type, tuple[str, ...]] = {
    api.Metadata: ("labels", "ownerReferences"),
    api.PodSpec: ("affinity", "tolerations", "topologySpreadConstraints"),
    api.Container: ("ports", "resources"),
    api.ContainerStatus: ("allocatedResources", "resources"),
    api.Device: ("capacity",),
}
"""Replicas have the same text in these fields, so it is decoded, checked and stored once for all of them."""


def decode_strictly(
    kind: type[api.Object], source: msgspec.Raw | memoryview | Mapping[str, Any], tolerated: Tolerated
) -> Any:
    """Returns the object as its kind's strict twin, or None if anything in it is wrong or unusual."""
    try:
        if isinstance(source, msgspec.Raw | memoryview):
            return _decoder(kind, tolerated)(source)
        return msgspec.convert(source, _twin(kind, Any, tolerated))
    except msgspec.ValidationError:
        return None


@cache
def _decoder(kind: type[api.Object], tolerated: Tolerated) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(_twin(kind, msgspec.Raw, tolerated)).decode


@cache
def _twin(annotation: Any, anything: Any, tolerated: Tolerated) -> Any:
    if annotation is api.Condition:
        # The commonest part of all. It takes any field, and its holder checks it.
        return annotation
    if fields.is_part(annotation):
        return _twin_struct(annotation, anything, tolerated)
    inner = tuple(_twin(each, anything, tolerated) for each in get_args(annotation))
    if fields.is_union(annotation):
        return reduce(operator.or_, inner)
    return get_origin(annotation)[inner] if inner else annotation


def _twin_struct(part: type, anything: Any, tolerated: Tolerated) -> type:
    own: list[Any] = []
    shared = {}
    for name, field in fields.read_fields(part).items():
        annotation = _twin(field.type, anything, tolerated)
        if anything is msgspec.Raw and name in _ALIKE.get(part, ()):
            annotation, shared[field.name] = anything, _remembering(field.type, annotation)
        defaults: dict[str, Any] = {"default": field.default, "default_factory": field.default_factory}
        own.append((field.name, annotation, msgspec.field(name=name, **defaults)))
    others = _other_fields(part, anything, tolerated)
    if issubclass(part, api.Object):
        del others["kind"]
        own.append(("kind", Literal[part.__name__], msgspec.UNSET))
    own += [(f"unread_{i}", others[n], msgspec.field(default=None, name=n)) for i, n in enumerate(others)]
    finish = _finisher(part, tuple(shared.items()))
    return msgspec.defstruct(
        part.__name__,
        own,
        namespace={"__post_init__": finish} if finish else {},
        kw_only=True,
        gc=False,
        forbid_unknown_fields=part not in fields.OPEN,
    )


def _other_fields(part: type, anything: Any, tolerated: Tolerated) -> dict[str, Any]:
    unread = _Unread | list[_Unread | str] | _SCALAR
    others = {
        n: anything if n in fields.OWN_TELLTALES or fields.may_hold_anything(part, n) else unread
        for n in fields.unread_fields(part)
    }
    others |= {name: anything for where, name in tolerated if where is part}
    return others | dict.fromkeys(fields.TELLTALES) if part is api.PathSource else others


def _remembering(annotation: Any, twin: Any) -> _Decode:
    decode = msgspec.json.Decoder(twin).decode
    return lru_cache(4096)(lambda text: msgspec.convert(decode(text), annotation, from_attributes=True))


def _finisher(part: type, shared: tuple[tuple[str, _Decode], ...]) -> Callable[[Any], None] | None:
    check, trims = checker(part), "annotations" in fields.read_fields(part)

    def finish(twin: Any) -> None:
        for attribute, decode in shared:
            if type(raw := getattr(twin, attribute)) is msgspec.Raw:
                setattr(twin, attribute, decode(bytes(raw)))
        if trims and twin.annotations:
            twin.annotations = fields.read_annotations(twin.annotations)
        if check:
            check(twin)

    return finish if shared or trims else check
