"""The functions that Kubernetes adds to CEL: quantities, versions, and a few for lists and strings.

The runtime has no opaque types, so a quantity or a version is a map with one entry, in a canonical form.
"""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

from cel_expr_python import cel
from semver import Version

from podfit.model.quantity import parse_quantity

Boxed = dict[str, str]
Signature = Sequence[cel.Type]

_T = cel.Type
BOXED = _T.Map(_T.STRING, _T.STRING)
_LIST = _T.List(_T.DYN)


def quantity(value: Fraction) -> Boxed:
    return {"quantity": str(value)}


def version(text: str, normalise: bool = False) -> Boxed:
    if normalise:
        parts = text.removeprefix("v").split(".", 2)
        text = ".".join([*(re.sub(r"^0+(?=\d)", "", part) for part in parts), "0", "0"][:3])
    return {"version": str(Version.parse(text).replace(build=None))}


def _number(boxed: Boxed | int) -> Fraction:
    if isinstance(boxed, int):
        return Fraction(boxed)
    if "quantity" not in boxed:
        raise ValueError("a quantity is needed here")
    return Fraction(boxed["quantity"])


def _version(boxed: Boxed) -> Version:
    if "version" not in boxed:
        raise ValueError("a version is needed here")
    return Version.parse(boxed["version"])


def _compare(left: Boxed, right: Boxed) -> int:
    if "version" in left:
        return _version(left).compare(_version(right))
    return _sign(_number(left) - _number(right))


def _sign(number: Fraction) -> int:
    return (number > 0) - (number < 0)


def _as_integer(boxed: Boxed) -> int:
    if _number(boxed).denominator != 1 or not -(2**63) <= _number(boxed) < 2**63:
        raise ValueError("the quantity is not a whole number of 64 bits")
    return int(_number(boxed))


def _unboxed(value: object) -> object:
    if isinstance(value, dict):
        type_name = next(iter(value))
        raise ValueError(
            f"a {type_name} cannot be compared with text; use {'semver' if type_name == 'version' else type_name}()"
        )
    return value


def _includes(held: object, item: object) -> bool:
    """Returns whether the value is the item or a list that has it. Unlike Python, CEL does not take true for 1."""
    items = held if isinstance(held, list) else [held]
    return any(each == item and isinstance(each, bool) == isinstance(item, bool) for each in items)


def _index_of(held: str | list[object], item: Any, start: int = 0) -> int:
    if isinstance(held, list):
        return held.index(item) if item in held else -1
    return held.find(item, _offset(start, held))


def _last_index_of(held: str | list[object], item: Any, start: int | None = None) -> int:
    if isinstance(held, list):
        return max((index for index, each in enumerate(held) if each == item), default=-1)
    return held.rfind(item, 0, None if start is None else _offset(start, held) + len(item))


def _offset(start: int, text: str) -> int:
    if not 0 <= start <= len(text):
        raise ValueError(f"the index {start} is out of range")
    return start


def _find_all(text: str, pattern: str, most: int = -1) -> list[str]:
    """Finds matches with the CEL runtime's regular expressions, which are RE2 like Go's."""
    marked = _marker().eval(data={"text": text, "pattern": pattern})
    if marked.type() == _T.ERROR:
        raise ValueError(f"{pattern!r} is not a regular expression")
    return str(marked.plain_value()).split("\x1f")[1::2][: most if most >= 0 else None]


@cache
def _marker() -> cel.Expression:
    environment = cel.NewEnv(
        config=with_extensions("optional", "regex"), variables={"text": _T.STRING, "pattern": _T.STRING}
    )
    return environment.compile(r'regex.replace(text, pattern, "\x1f\\0\x1f")')


def with_extensions(*names: str) -> cel.EnvConfig:
    return cel.NewEnvConfigFromYaml("extensions:\n" + "".join(f"- name: {name}\n" for name in names))


def accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def is_accepted(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return is_accepted


def declare(
    name: str, result: cel.Type, run: Callable[..., Any], *members: Signature, free: Sequence[Signature] = ()
) -> cel.FunctionDecl:
    """Declares a CEL function. `members` are its signatures as `a.f(b)`, and `free` those as `f(a, b)`."""
    overloads = [
        cel.Overload(f"{name}_{i}", result, list(parameters), is_member=i < len(members), impl=run)
        for i, parameters in enumerate((*members, *free))
    ]
    return cel.FunctionDecl(name, overloads)


def functions() -> list[cel.FunctionDecl]:
    text, text_and_flag, texts = [_T.STRING], [_T.STRING, _T.BOOL], [_T.STRING, _T.STRING]
    one, two, with_int = [BOXED], [BOXED, BOXED], [BOXED, _T.INT]
    scalars = (_T.STRING, _T.INT, _T.BOOL, _T.DOUBLE, BOXED)
    in_list = [[_LIST, scalar] for scalar in scalars]
    searches = (texts, [*texts, _T.INT], *in_list)
    return [
        declare("quantity", BOXED, lambda s: quantity(parse_quantity(s)), free=[text]),
        declare("isQuantity", _T.BOOL, accepts(parse_quantity), free=[text]),
        declare("semver", BOXED, version, free=[text, text_and_flag]),
        declare("isSemver", _T.BOOL, accepts(version), free=[text, text_and_flag]),
        declare("compareTo", _T.INT, _compare, two),
        declare("isGreaterThan", _T.BOOL, lambda a, b: _compare(a, b) > 0, two),
        declare("isLessThan", _T.BOOL, lambda a, b: _compare(a, b) < 0, two),
        declare("add", BOXED, lambda a, b: quantity(_number(a) + _number(b)), two, with_int),
        declare("sub", BOXED, lambda a, b: quantity(_number(a) - _number(b)), two, with_int),
        # Kubernetes documents the member, and declares the free function.
        declare("sign", _T.INT, lambda a: _sign(_number(a)), one, free=[one]),
        declare("isInteger", _T.BOOL, accepts(_as_integer), one),
        declare("asInteger", _T.INT, _as_integer, one),
        declare("asApproximateFloat", _T.DOUBLE, lambda a: float(_number(a)), one),
        declare("major", _T.INT, lambda a: _version(a).major, one),
        declare("minor", _T.INT, lambda a: _version(a).minor, one),
        declare("patch", _T.INT, lambda a: _version(a).patch, one),
        declare("unboxed", _T.DYN, _unboxed, [_LIST], *([scalar] for scalar in scalars)),
        declare("includes", _T.BOOL, _includes, *in_list, *([a, b] for a in scalars for b in scalars)),
        declare("indexOfItem", _T.INT, _index_of, *searches),
        declare("lastIndexOfItem", _T.INT, _last_index_of, *searches),
        declare("find", _T.STRING, lambda s, pattern: "".join(_find_all(s, pattern, 1)), texts),
        declare("findAll", _T.List(_T.STRING), _find_all, texts, [*texts, _T.INT]),
        declare("sum", _T.DYN, sum, [_LIST]),
        declare("min", _T.DYN, min, [_LIST]),
        declare("max", _T.DYN, max, [_LIST]),
        declare("isSorted", _T.BOOL, lambda items: items == sorted(items), [_LIST]),
    ]
