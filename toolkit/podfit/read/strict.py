"""The quick way in: msgspec decodes an object that has nothing wrong or unusual, and refuses any other.

Each struct of the model has a strict twin here that also lists the fields that podfit leaves out.
"""

import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any, Literal, get_args, get_origin

import msgspec

from podfit.model import api
from podfit.read import fields
from podfit.read.checks import checker

Tolerated = frozenset[tuple[type, str]]
"""Fields that have their caveat already, each with its part."""

_NO_TELLTALES: list[Any] = [(name, None, None) for name in sorted(fields.TELLTALES)]
_Unread: Any = msgspec.defstruct("Unread", _NO_TELLTALES, gc=False)
_SCALAR: Any = str | int | float | bool | None


def decode_strictly(
    kind: type[api.Object], source: msgspec.Raw | memoryview | Mapping[str, Any], tolerated: Tolerated
) -> Any:
    """The twin of an object, or None."""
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
    if fields.is_part(annotation):
        return _twin_struct(annotation, anything, tolerated)
    inner = tuple(_twin(each, anything, tolerated) for each in get_args(annotation))
    if fields.is_union(annotation):
        return reduce(operator.or_, inner)
    return get_origin(annotation)[inner] if inner else annotation


def _twin_struct(part: type, anything: Any, tolerated: Tolerated) -> type:
    read = fields.read_fields(part)
    own: list[Any] = [
        (
            field.name,
            _twin(field.type, anything, tolerated),
            msgspec.field(default=field.default, default_factory=field.default_factory, name=name),  # type: ignore[call-overload]
        )
        for name, field in read.items()
    ]
    unread = _Unread | list[_Unread | str] | _SCALAR
    others = {
        n: anything if fields.may_hold_anything(part, n) else unread for n in fields.unread_fields(part)
    }
    others |= {name: anything for where, name in tolerated if where is part}
    if part is api.PathSource:
        others |= dict.fromkeys(fields.TELLTALES)
    if issubclass(part, api.Object):
        del others["kind"]
        own.append(("kind", Literal[part.__name__], msgspec.UNSET))
    own += [(f"unread_{i}", others[n], msgspec.field(default=None, name=n)) for i, n in enumerate(others)]
    check = _metadata_checker() if part is api.Metadata else checker(part)
    return msgspec.defstruct(
        part.__name__,
        own,
        namespace={"__post_init__": check} if check else {},
        kw_only=True,
        gc=False,
        forbid_unknown_fields=part not in fields.OPEN,
    )


def _metadata_checker() -> Callable[[Any], None]:
    check = checker(api.Metadata)
    assert check

    def check_and_trim(metadata: Any) -> None:
        check(metadata)
        if metadata.annotations:
            metadata.annotations = fields.read_annotations(metadata.annotations)

    return check_and_trim
