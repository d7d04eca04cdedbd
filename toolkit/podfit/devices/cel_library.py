"""The functions that Kubernetes adds to CEL: quantities, versions, and a few for lists and strings.

The runtime has no opaque types, so a quantity or a version is a map with one entry, in a canonical form.
"""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from cel_expr_python import cel
from semver import Version

from podfit.model.quantity import parse_quantity

Boxed = dict[str, str]

_T = cel.Type
_BOXED = _T.Map(_T.STRING, _T.STRING)
_LIST = _T.List(_T.DYN)


def quantity(value: Fraction) -> Boxed:
    return {"quantity": str(value)}


def version(text: str, normalise: bool = False) -> Boxed:
    if normalise:
        text = re.sub(r"(?<![\w-])0+(?=\d)", "", text.removeprefix("v"))
    return {"version": str(Version.parse(text, optional_minor_and_patch=normalise).replace(build=None))}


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
    if _number(boxed).denominator != 1:
        raise ValueError("the quantity is not a whole number")
    return int(_number(boxed))


def _accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def accepts(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return accepts


def _declare(
    name: str, result: cel.Type, run: Callable[..., Any], *signatures: Sequence[cel.Type], member: bool = True
) -> cel.FunctionDecl:
    overloads = [
        cel.Overload(f"{name}_{i}", result, list(parameters), is_member=member, impl=run)
        for i, parameters in enumerate(signatures)
    ]
    return cel.FunctionDecl(name, overloads)


def functions() -> list[cel.FunctionDecl]:
    text, text_and_flag = [_T.STRING], [_T.STRING, _T.BOOL]
    one, two, with_int = [_BOXED], [_BOXED, _BOXED], [_BOXED, _T.INT]
    scalars = (_T.STRING, _T.INT, _T.BOOL, _BOXED)
    return [
        _declare("quantity", _BOXED, lambda s: quantity(parse_quantity(s)), text, member=False),
        _declare("isQuantity", _T.BOOL, _accepts(parse_quantity), text, member=False),
        _declare("semver", _BOXED, version, text, text_and_flag, member=False),
        _declare("isSemver", _T.BOOL, _accepts(version), text, text_and_flag, member=False),
        _declare("compareTo", _T.INT, _compare, two),
        _declare("isGreaterThan", _T.BOOL, lambda a, b: _compare(a, b) > 0, two),
        _declare("isLessThan", _T.BOOL, lambda a, b: _compare(a, b) < 0, two),
        _declare("add", _BOXED, lambda a, b: quantity(_number(a) + _number(b)), two, with_int),
        _declare("sub", _BOXED, lambda a, b: quantity(_number(a) - _number(b)), two, with_int),
        _declare("sign", _T.INT, lambda a: _sign(_number(a)), one),
        _declare("isInteger", _T.BOOL, _accepts(_as_integer), one),
        _declare("asInteger", _T.INT, _as_integer, one),
        _declare("asApproximateFloat", _T.DOUBLE, lambda a: float(_number(a)), one),
        _declare("major", _T.INT, lambda a: _version(a).major, one),
        _declare("minor", _T.INT, lambda a: _version(a).minor, one),
        _declare("patch", _T.INT, lambda a: _version(a).patch, one),
        _declare(
            "includes",
            _T.BOOL,
            lambda held, item: item in held if isinstance(held, list) else item == held,
            *([holder, scalar] for scalar in scalars for holder in (scalar, _LIST)),
        ),
        _declare("sum", _T.DYN, sum, [_LIST]),
        _declare("min", _T.DYN, min, [_LIST]),
        _declare("max", _T.DYN, max, [_LIST]),
        _declare("isSorted", _T.BOOL, lambda items: items == sorted(items), [_LIST]),
    ]
