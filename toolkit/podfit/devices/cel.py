"""CEL selectors, run on devices."""

import math
import re
from collections.abc import Hashable, Iterable
from functools import cache, lru_cache
from typing import Any

import msgspec
from cel_expr_python import cel

from podfit.devices import cel_addresses, cel_library
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import parse_quantity

MAX_LENGTH = 10 * 1024
MAX_COST = 1_000_000

_FIELDS = ("driver", "attributes", "capacity", "allowMultipleAllocations")
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_LOOKUP = re.compile(
    r"""device\.(?:attributes|capacity)\[(["'])([\w.-]+)\1\](?:\.\??(\w+)\b(?!\s*\()|\[["'](\w+)["']\])"""
)
_DOMAIN = re.compile(r"""device\.(?:attributes|capacity)(?:\[\??["']([\w.-]+)["']\]|\.\??(\w+))""")
_MISSING_KEY = re.compile(r'no such key "(.*)"')
_MIXED_NUMBERS = re.compile(
    r"no matching overload for '_[<>]=?_' applied to '\((u?int|double), (u?int|double)\)"
)
_NOT_RUN = re.compile(
    r"\b(url|isURL|transformMap|transformMapEntry|unwrap|unwrapOpt)\s*\(|(?<![\w.])(format\.\w+)\s*\("
    r"|\b(lists\.range)\s*\((?!\s*\d+\s*\))"
)
"""Matches calls to the functions that Kubernetes has and podfit cannot run."""
_EXTENSIONS = ("bindings", "optional", "strings", "sets", "lists", "two-var-comprehensions")
_REWRITTEN = re.compile(
    rf"""{_LOOKUP.pattern}(?P<against_text>(?=\s*==\s*["']))|{_STRING.pattern}"""
    r"|(?P<whole_map>device\.(?:attributes|capacity)\b(?!\s*[\[,]|\.\??\w+\b(?!\s*\()))"
    r"|(?P<search>\.(?:indexOf|lastIndexOf)(?=\s*\())"
)


class Selector:
    """One compiled expression."""

    def __init__(self, written: str) -> None:
        self.expression, expression = written, _uncommented(written)
        self._program = _compile(_rewritten(expression))
        self._domains = {indexed or selected for indexed, selected in _DOMAIN.findall(expression)}
        rest = _LOOKUP.sub("", expression).replace("device.driver", "")
        self.reads_all = bool(re.search(r"\bdevice\b", rest))
        self._reads = sorted({(found[1], found[2] or found[3]) for found in _LOOKUP.findall(expression)})
        self._results: dict[Hashable, bool | str] = {}

    def returns(self) -> str:
        return str(self._program.return_type().name())

    def run(self, driver: str, device: api.Device) -> bool | str:
        """Returns whether the device is selected, or the message of an error at run time."""
        key = (driver, self._what_it_reads(driver, device))
        if key not in self._results:
            self._results[key] = self._evaluate(driver, device)
        return self._results[key]

    def _what_it_reads(self, driver: str, device: api.Device) -> Hashable:
        """Returns the values that the selector reads, as a cache key: most devices differ only in unread ones."""
        if self.reads_all:
            return msgspec.json.encode(
                (device.attributes, device.capacity, device.allow_multiple_allocations)
            )
        names = [
            n for domain, name in self._reads for n in (f"{domain}/{name}", domain == driver and name) if n
        ]
        return tuple((device.attributes.get(name), device.capacity.get(name)) for name in names)

    def _evaluate(self, driver: str, device: api.Device) -> bool | str:
        """Runs the selector. An absent domain must read as an empty map, so one that an error names is added."""
        domains = {driver, *self._domains}
        while True:
            result = self._attempt(self._variable(driver, device, domains))
            missing = _MISSING_KEY.fullmatch(result) if isinstance(result, str) else None
            if not missing or missing[1] in domains:
                return result
            domains.add(missing[1])

    def _attempt(self, variable: dict[str, Any]) -> bool | str:
        try:
            result = self._program.eval(data={"device": variable})
        except RuntimeError as error:
            # This is the runtime giving up, which says nothing about what Kubernetes would find.
            raise InputError(
                f"podfit cannot run the CEL expression `{self.expression}`: {_plain(str(error))}."
            ) from None
        value = result.plain_value()
        if result.type() == cel.Type.ERROR:
            return _plain(str(value))
        return value if isinstance(value, bool) else f"it gives {value!r}, not true or false"

    def _variable(self, driver: str, device: api.Device, domains: Iterable[str]) -> dict[str, Any]:
        values = {
            "attributes": {name: _attribute(value) for name, value in device.attributes.items()},
            "capacity": {
                n: cel_library.quantity(parse_quantity(c.value)) for n, c in device.capacity.items()
            },
        }
        variable: dict[str, Any] = {
            "driver": driver,
            "allowMultipleAllocations": device.allow_multiple_allocations,
        }
        for field, entries in values.items():
            by_domain: dict[str, dict[str, Any]] = {}
            for qualified, value in entries.items():
                domain, _, name = qualified.rpartition("/")
                by_domain.setdefault(domain or driver, {})[name] = value
            variable[f"{field}Listed"] = by_domain
            variable[field] = {domain: {} for domain in domains} | by_domain
        return variable


@lru_cache(maxsize=4096)
def compiled(expression: str) -> Selector:
    """Compiles a selector. Raises InputError for one that the API server would refuse, or podfit cannot run."""
    if len(expression) > MAX_LENGTH:
        raise InputError(f"the CEL expression is longer than {MAX_LENGTH:,} characters.")
    code = _STRING.sub('""', _uncommented(expression))
    if lacking := _NOT_RUN.search(code):
        name = next(filter(None, lacking.groups()))
        raise InputError(f"the CEL expression `{expression}` uses `{name}` in a way that podfit cannot run.")
    if _growth(code) > MAX_COST:
        raise InputError(f"the CEL expression could cost more than the limit of {MAX_COST:,}.")
    for field in re.findall(r"(?<![\w.])device\.(\w+)", code):
        if field not in _FIELDS:
            raise InputError(
                f"a device has no field {field!r} in `{expression}`.{suggestion(field, _FIELDS)}"
            )
    try:
        selector = Selector(expression)
    except RuntimeError as error:
        raise InputError(
            f"the CEL expression `{expression}` does not compile: {_plain(str(error))}."
        ) from None
    if selector.returns() not in ("BOOL", "DYN"):
        raise InputError(f"the CEL expression `{expression}` must give true or false.")
    return selector


def _uncommented(expression: str) -> str:
    return re.sub(rf"({_STRING.pattern})|//.*", lambda found: found[1] or "", expression)


def _rewritten(expression: str) -> str:
    """Rewrites the three constructs that this CEL runtime cannot be configured to treat as Kubernetes does."""

    def rewrite(found: re.Match[str]) -> str:
        # An absent domain reads as empty, yet is not among the map's keys. A version is never compared with
        # text without an error. The runtime's own `indexOf` takes no lists.
        suffixes = {"whole_map": "Listed", "against_text": ".unboxed()", "search": "Item"}
        return found[0] + suffixes.get(found.lastgroup or "", "")

    return _REWRITTEN.sub(rewrite, expression)


def _compile(code: str) -> cel.Expression:
    try:
        return _environment().compile(code)
    except RuntimeError as error:
        # Kubernetes orders numbers of different types. The runtime does too, and only its checker does not.
        if len(_MIXED_NUMBERS.findall(str(error))) != max(str(error).count("ERROR:"), 1):
            raise
        return _environment().compile(code, disable_check=True)


def _growth(code: str) -> int:
    """Estimates how large the expression's values can grow. The runtime itself limits only loop steps."""
    stages = len(re.findall(r"\b(?:bind|map|optMap|optFlatMap|transformList)\s*\(", code))
    copies = 1 + code.count("+") + len(re.findall(r"\.(?:join|format)\s*\(", code)) * code.count(",")
    replacements = len(re.findall(r"\.replace\s*\(", code))
    ranges = math.prod(int(size[:9]) ** 2 for size in re.findall(r"lists\.range\s*\(\s*([1-9]\d*)", code))
    return int(copies**stages * 10**replacements * ranges)


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(
        variables={"device": cel.Type.Map(cel.Type.STRING, cel.Type.DYN)},
        config=cel_library.with_extensions(*_EXTENSIONS),
        functions=cel_library.functions() + cel_addresses.functions(),
    )


def _attribute(attribute: api.Attribute) -> Any:
    if attribute.version is not None:
        return cel_library.version(attribute.version)
    if attribute.versions is not None:
        return [cel_library.version(text) for text in attribute.versions]
    value = next((v for v in msgspec.structs.astuple(attribute) if v is not None), None)
    return list(value) if isinstance(value, tuple) else value


def _plain(message: str) -> str:
    """Returns the first line of the runtime's message, without its status codes."""
    line = re.sub(r"^[A-Z_]+: (ERROR: <input>:\d+:\d+: )?| \[[A-Z_]+\]$", "", message.partition("\n")[0])
    line = re.sub(r"(?<=ndexOf)Item", "", line)
    return line.replace("Key not found in map :", "no such key").replace(" (in container '')", "")
