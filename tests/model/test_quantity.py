import random
from decimal import Decimal
from fractions import Fraction

import pytest

from podfit import InputError
from podfit.model.quantity import format_amount, millis, parse_quantity, scheduler_units

POWERS = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12}
SCALES = {suffix: Fraction(10) ** power for suffix, power in POWERS.items()}
SCALES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "e3": 1000, "E-2": Fraction(1, 100)}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("500m", Fraction(1, 2)),
        ("1.5Gi", 3 * 2**29),
        (".5", Fraction(1, 2)),
        ("5.", 5),
        ("+2", 2),
        ("1E", 10**18),
        ("1E3", 1000),
        ("1Ei", 2**60),
        ("99Ei", 2**63 - 1),
        ("1e999", 2**63 - 1),
        (4, 4),
        (0.1, Fraction(1, 10)),
        (1e-07, Fraction(1, 10**7)),
    ],
)
def test_values(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize(
    "text", ["", "Gi", "1GB", "1K", "1 Gi", "1gi", "1,5", "1e", "1e3Mi", "0x10", "\u0661", True, float("nan")]
)
def test_what_is_not_a_quantity_is_refused(text):
    with pytest.raises(InputError, match="is not a quantity"):
        parse_quantity(text)


def test_random_quantities_agree_with_decimal_arithmetic():
    dice = random.Random(0)
    for _ in range(2000):
        number, suffix = f"{dice.randrange(10**5)}.{dice.randrange(10**4):04}", dice.choice(list(SCALES))
        assert parse_quantity(number + suffix) == Fraction(Decimal(number)) * SCALES[suffix]


def test_fractions_of_a_unit_round_up():
    assert scheduler_units("cpu", millis("100001u")) == 101
    assert scheduler_units("memory", millis("100m")) == 1
    assert scheduler_units("memory", millis("1.1Ki")) == 1127


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 250, "0.25"),
        ("cpu", 10_000, "10"),
        ("memory", 0, "0"),
        ("memory", 3 * 2**29, "1.5Gi"),
        ("memory", 4 * 10**9, "4G"),
        ("hugepages-2Mi", 100 * 2**20, "100Mi"),
        ("nvidia.com/gpu", 6212, "6,212"),
    ],
)
def test_amounts_read_as_an_operator_writes_them(resource, amount, text):
    assert format_amount(resource, amount) == text
