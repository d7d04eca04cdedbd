"""The careful way in: one field at a time, saying exactly what is wrong and where."""

import datetime
import numbers
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import takewhile
from typing import Any, NoReturn, cast, get_args, get_origin

from podfit.model import api
from podfit.model.errors import InputError
from podfit.read import fields, limits
from podfit.read.checks import checker, is_resource_name, joined
from podfit.read.unknown_fields import UnknownField
from podfit.read.yaml_text import PLACEHOLDER, RENDER_FIRST, Repeated

_EXPECTED = {str: "text", int: "a whole number", bool: "true or false", dict: "a mapping", tuple: "a list"}
_DROPPED = "is an older form, which Kubernetes 1.31 dropped."
_OLDER_FORMS: Mapping[tuple[type, str], str] = {
    (api.PodClaim, "source"): f"{_DROPPED} Put its field beside the name.",
    (api.Device, "basic"): "exists in v1beta1 only. Put its fields beside the device's name.",
    (api.ResourceClaimSpec, "resourceClassName"): f"{_DROPPED} Use devices.requests.",
    (api.ResourceClaimSpec, "parametersRef"): f"{_DROPPED} Use devices.requests.",
    (api.DeviceClassSpec, "suitableNodes"): "is an older form, which Kubernetes 1.32 dropped. Remove it.",
}


class Walk:
    """Builds one object. A field that an API server `served` is never taken for a mistake.

    `accepted` is for what a server or podfit itself wrote: its text is no template, and its CEL may have
    functions that podfit lacks.
    """

    def __init__(self, kind: type[api.Object], *, served: bool, accepted: bool) -> None:
        self.cel_problems: list[str] = []
        self._accepted = accepted
        self.unknown_fields: list[UnknownField] = []
        self._kind = kind
        self._served = served
        self._stored = False

    def build(self, data: Mapping[str, Any]) -> api.Object:
        metadata = data.get("metadata")
        self._stored = isinstance(metadata, Mapping) and bool(metadata.get("uid"))
        built: api.Object = self._part(self._kind, data, "")
        return built

    def _value(self, annotation: Any, value: Any, path: str) -> Any:
        if type(value) is annotation and annotation is not str:
            return value
        options = get_args(annotation) if fields.is_union(annotation) else (annotation,)
        first = options[0]
        if isinstance(value, Mapping):
            if fields.is_part(first):
                return self._part(first, value, path)
            if get_origin(first) is dict:
                return self._entries(get_args(first)[1], value, path)
        elif isinstance(value, list | tuple):
            if get_origin(first) is tuple:
                return tuple(self._value(get_args(first)[0], v, f"{path}[{i}]") for i, v in enumerate(value))
        else:
            scalar = _scalar(options, value)
            if isinstance(value, str) and (
                scalar is None or not (self._stored or self._accepted or path.endswith(".expression"))
            ):
                _refuse_placeholder(value, path)
                if "," in value and re.search(r"\.match(Expressions|Fields)\[\d+\]\.values\[", path):
                    raise InputError(
                        f"{value!r} is one value, which nothing can have. List each.", field=path
                    )
            if scalar is not None:
                return scalar
        raise InputError(_mismatch(options, value), field=path)

    def _entries(self, annotation: Any, data: Mapping[str, Any], path: str) -> dict[str, Any]:
        for key, value in data.items():
            if not isinstance(key, str):
                raise InputError(f"the key {key!r} must be text.", field=path)
            if not self._accepted:
                _refuse_placeholder(key, path)
            nested = isinstance(value, Mapping | list) and not fields.is_part(annotation)
            if nested and key in fields.homes(self._kind):
                self._refuse_as_misplaced(key, path)
        if path.endswith(".annotations"):
            data = fields.read_annotations(data)
        # Kubernetes reads a label with no value as empty text.
        blank = "" if annotation is str else None
        return {k: self._value(annotation, blank if v is None else v, f"{path}.{k}") for k, v in data.items()}

    def _part(self, part: type, data: Mapping[str, Any], path: str) -> Any:
        known = fields.read_fields(part)
        for name in data:
            if name not in known:
                self._other(part, str(name), data, path)
        values = {}
        for name, field in known.items():
            if (value := data.get(name)) is not None:
                values[field.name] = self._value(field.type, value, joined(path, name))
            elif field.required:
                raise InputError("is missing.", field=joined(path, name))
        built = part(**values)
        try:
            if check := checker(part):
                check(built)
        except InputError as error:
            error.field = joined(path, error.field)
            if not (part is api.Expression and self._accepted):
                raise
            self.cel_problems.append(error.problem)
        return built

    def _other(self, part: type, name: str, data: Mapping[str, Any], path: str) -> None:
        value = data.get(name)
        if name in fields.unread_fields(part):
            if not (self._served or fields.may_hold_anything(part, name)):
                self._search_unread(value, joined(path, name))
            elif part is api.DeviceClaim:
                for where, inner in mappings_in(value, joined(path, name), skipping=fields.FREE_FORM):
                    if "constraints" in inner:
                        self._refuse_as_misplaced("constraints", where)
        elif part in fields.OPEN:
            if part is api.PathSource and name in fields.TELLTALES:
                self._refuse_as_misplaced(name, path)
        elif (part, name) in _OLDER_FORMS:
            raise InputError(_OLDER_FORMS[part, name], field=joined(path, name))
        elif not name.startswith("x-"):
            if not (self._served or name in fields.unmodelled_fields(part)):
                self._refuse_a_mistake(part, name, data, path)
            if value not in (None, {}, []):
                self.unknown_fields.append(UnknownField(part, name, _general(joined(path, name))))

    def _search_unread(self, value: Any, path: str) -> None:
        telltales = fields.TELLTALES.difference(fields.OWN_TELLTALES.get(path.rpartition(".")[2], ()))
        for where, inner in mappings_in(value, path, skipping=fields.FREE_FORM):
            for name in sorted(telltales.intersection(inner)):
                self._refuse_as_misplaced(name, where)

    def _refuse_a_mistake(self, part: type, name: str, data: Mapping[str, Any], path: str) -> None:
        """Raises if an unknown field looks like a mistake. A stored object may have a newer field, so gets leeway."""
        where, read = joined(path, name), fields.read_fields(part)
        _refuse_placeholder(name, path)
        homes = fields.homes(self._kind)
        # A controller's status repeats words of the spec, such as `replicas`, and people copy it into examples.
        reported = (self._stored or getattr(part, "quiet", False)) and path.startswith("status")
        if name in homes and not reported and f"{name}s" not in read:
            self._refuse_as_misplaced(name, path)
        near = _nearest(name, (*read, *fields.unread_fields(part)), 0.9 if reported else 0.75)
        if near and (near in read or not self._stored):
            raise InputError(f"there is no such field. Did you mean {near!r}?", field=where)
        if near := _nearest(name, fields.TELLTALES.intersection(homes), 0.8):
            self._refuse_as_misplaced(near, path, spelt=name)
        if parent := _intended_parent(part, name, data):
            raise InputError(f"is not a field. Indent it under {parent}.", field=where)
        if not (self._stored or reported):
            self._search_unread(data.get(name), where)

    def _refuse_as_misplaced(self, name: str, path: str, spelt: str | None = None) -> NoReturn:
        here = _general(path)
        home = max(
            fields.homes(self._kind).get(name, ()),
            key=lambda each: (_shared_steps(each, here), -len(each)),
            default=None,
        )
        hint = "" if home is None else f" It belongs at {joined(home, name)}."
        raise InputError(
            f"is in the wrong place.{hint} Check its indentation.", field=joined(path, spelt or name)
        )


def mappings_in(
    value: Any, path: str = "", *, skipping: frozenset[str] = frozenset()
) -> Iterator[tuple[str, Mapping[Any, Any]]]:
    """Yields every mapping at or below `value`, with its path. A shared mapping is yielded once."""
    waiting, seen = [(path, value, 0)], set()
    while waiting:
        path, value, depth = waiting.pop()
        if not isinstance(value, Mapping | list | tuple) or id(value) in seen:
            continue
        if depth > limits.NESTING:
            raise limits.too_deep()
        seen.add(id(value))
        if isinstance(value, Mapping):
            yield path, value
            waiting += [(joined(path, str(k)), v, depth + 1) for k, v in value.items() if k not in skipping]
        else:
            waiting += [(f"{path}[{index}]", item, depth + 1) for index, item in enumerate(value)]


def _scalar(options: tuple[Any, ...], value: Any) -> Any:
    if isinstance(value, datetime.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)).isoformat()
        value = value.replace("+00:00", "Z")
    if isinstance(value, str | datetime.date):
        return str(value) if str in options else None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value if isinstance(value, bool) and bool in options else None
    if isinstance(value, numbers.Integral) or (float not in options and float(value).is_integer()):
        return int(cast("int", value)) if int in options else None
    return float(value) if float in options else None


def _refuse_placeholder(text: str, path: str) -> None:
    if found := PLACEHOLDER.search(text[:1000]):
        raise InputError(f"{found[0]} {RENDER_FIRST}", field=path)


def _mismatch(options: tuple[Any, ...], value: Any) -> str:
    if isinstance(value, Repeated):
        return str(value)
    wanted = dict if fields.is_part(options[0]) else get_origin(options[0]) or options[0]
    expected = "a quantity such as 500m or 2Gi" if float in options else _EXPECTED[wanted]
    if isinstance(value, Mapping):
        return f"must be {expected}, not a mapping.{' Begin each entry with a dash.' * (wanted is tuple)}"
    if isinstance(value, list | tuple):
        return f"must be {expected}, not a list.{' Remove the dashes.' * (wanted is dict)}"
    if value is None:
        return f"must be {expected}, and is empty."
    hint = " Put it in quotes." if wanted is str and float not in options else ""
    if isinstance(value, str) and wanted in (int, bool) and re.fullmatch(r"-?\d+|true|false", value):
        hint = " Remove the quotes."
    return f"must be {expected}, not {repr(value)[:60]}.{hint}"


def _intended_parent(part: type, name: str, data: Mapping[str, Any]) -> str | None:
    """Returns the neighbouring mapping that a label or a resource was meant to be indented under."""
    if isinstance(data.get(name), Mapping | list):
        return None
    maps = [key for key, field in fields.read_fields(part).items() if get_origin(field.type) is dict]
    if emptied := [key for key in maps if key in data and data[key] is None]:
        return emptied[0]
    if part in (api.LabelSelector, api.Resources, api.VolumeResources, api.CapacityRequests):
        return " or ".join(maps)
    if is_resource_name(name) or not name.isidentifier():
        return " or ".join(key for key in maps if key != "overhead") or "the mapping that it belongs to"
    return None


def _nearest(name: str, choices: Any, cutoff: float) -> str | None:
    folded: dict[str, str] = {choice.lower(): choice for choice in choices}
    given = re.sub(r"[-_ ]", "", name[:100].lower())
    near = get_close_matches(given, folded, 1, cutoff)
    near = near or [each for each in folded if len(given) > 7 and each.startswith(given)]
    return folded[near[0]] if near else None


def _shared_steps(one: str, other: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, one.split("."), other.split(".")))))


def _general(path: str) -> str:
    return re.sub(r"\[\d+\]", "[]", path)
