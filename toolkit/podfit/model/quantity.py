"""Kubernetes quantities, as exact numbers."""

import math
import re
from collections.abc import Collection, Mapping
from fractions import Fraction
from functools import lru_cache

from podfit.model.errors import InputError

Quantity = str | int | float

_BINARY = {suffix: 1024**power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_FORM = re.compile(
    r"([+-]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40}))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]?))", re.ASCII
)
_LARGEST = 2**63 - 1
CEILING = 2**55
"""Arrays hold amounts capped at this, which is 32Pi, so that a hundred times as much is still within 64 bits."""


@lru_cache(maxsize=65536, typed=True)
def parse_quantity(quantity: Quantity) -> Fraction:
    """Returns the value of `500m`, `1.5Gi` or `2e9`, capped at 2**63 - 1 as Kubernetes caps it."""
    form = _FORM.fullmatch(str(quantity).strip())
    if not form:
        raise InputError(f"{quantity!r} is not a quantity. Write it like 500m, 2, 1.5Gi or 4G.")
    number, exponent, suffix = form.groups()
    scale = _BINARY.get(suffix) or Fraction(10) ** (int(exponent) if exponent else _DECIMAL[suffix])
    return min(Fraction(number) * scale, Fraction(_LARGEST))


@lru_cache(maxsize=65536, typed=True)
def millis(quantity: Quantity) -> int:
    """Returns the quantity in thousandths, rounded up as the API server does."""
    return math.ceil(parse_quantity(quantity) * 1000)


def in_millis(amounts: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: millis(amount) for name, amount in amounts.items()}


def scheduler_units(resource: str, thousandths: int) -> int:
    """Returns what the scheduler counts: millicores for cpu, and whole units, rounded up, for the rest."""
    return min(thousandths if resource == "cpu" else -(-thousandths // 1000), _LARGEST)


def format_amount(resource: str, amount: int) -> str:
    """Writes an amount in scheduler units as an operator would."""
    if resource == "cpu":
        return format_millis(amount)
    if resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-"):
        return format_bytes(amount)
    return f"{amount:,}"


def format_millis(thousandths: int) -> str:
    return f"{thousandths / 1000:,.3f}".rstrip("0").rstrip(".")


def format_bytes(amount: int) -> str:
    for suffix, power in (("T", 12), ("G", 9), ("M", 6)):
        if amount and amount % 10**power == 0 and amount % 2**20:
            return f"{amount // 10**power}{suffix}"
    for suffix, scale in reversed(_BINARY.items()):
        if abs(amount) >= scale:
            return f"{amount / scale:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def common_unit(amounts: Collection[Fraction]) -> Fraction:
    """Returns the greatest unit in which each amount is a whole number."""
    numerator = math.gcd(*(each.numerator for each in amounts)) or 1
    return Fraction(numerator, math.lcm(*(each.denominator for each in amounts)))
