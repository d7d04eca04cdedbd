"""A linear model in whole numbers, whose columns are named by any hashable value."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from podfit.rules.rule import Rule


class Cell(NamedTuple):
    """The column that counts the pods of one class which arrive on one node."""

    pod_class: int
    node: int


@dataclass(frozen=True)
class Waiver:
    """The column that switches a rule's rows off. It can be 1 only if an option changes what the rule reads."""

    rule: Rule


class Row(NamedTuple):
    """The columns, each times its factor, add up to no more than `room`."""

    factors: Mapping[Hashable, int]
    room: int


class Model(NamedTuple):
    most: dict[Hashable, int]
    """The columns, each with its largest value. The options come first."""
    rows: list[Row]
