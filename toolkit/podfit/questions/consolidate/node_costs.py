"""What removing each node saves, from `cost=`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from numbers import Real

from podfit.model.errors import InputError, suggestion
from podfit.model.quantity import common_unit
from podfit.model.snapshot import Node, Snapshot
from podfit.model.words import listed
from podfit.views.nodes.usage import usage_of
from podfit.workloads.lookup import select_nodes

Cost = str | Mapping[str, float]

_DIGITS = 9
"""How many digits of the greatest cost the search tells apart."""
_DEAREST = 1e300
"""A sum of such costs over any cluster is still a float."""
_UNITS = {"cpu": 1000, "memory": 2**30}


def costs_of(snapshot: Snapshot, cost: Cost, nodes: Sequence[Node]) -> dict[Node, Fraction]:
    """Returns the cost of these nodes, each of which must have one."""
    if isinstance(cost, Mapping):
        found: dict[Node, Fraction] = {}
        for choice, amount in cost.items():
            found |= dict.fromkeys(select_nodes(snapshot, choice), _amount(amount, repr(choice)))
    elif not isinstance(cost, str):
        raise InputError(f"Give cost as 'gpus', a resource, a label or a dictionary of prices, not {cost!r}.")
    else:
        found = _read(snapshot, cost, nodes)
    if lacking := [node.name for node in nodes if node not in found]:
        raise InputError(f"There is no cost for {listed(lacking)}. Give one, or narrow candidates=.")
    return {node: found[node] for node in nodes}


def whole_unit(costs: Sequence[Fraction]) -> Fraction:
    """Returns the greatest amount of which each cost is a whole multiple, unless that takes too many digits."""
    unit, greatest = common_unit(costs), max(costs, default=0)
    if greatest <= unit * 10**_DIGITS:
        return unit
    return Fraction(10) ** (math.ceil(math.log10(greatest)) - _DIGITS)


def _read(snapshot: Snapshot, name: str, nodes: Sequence[Node]) -> dict[Node, Fraction]:
    if name in ("gpus", "gpu"):
        return {node: Fraction(usage_of(snapshot, node).gpus) for node in nodes}
    resources = {resource for node in snapshot.nodes for resource in node.allocatable}
    if name in resources:
        return {node: Fraction(node.allocatable.get(name, 0), _UNITS.get(name, 1)) for node in nodes}
    labels = {label for node in snapshot.nodes for label in node.labels}
    if name not in labels:
        hint = suggestion(name, {"gpus", *resources, *labels})
        raise InputError(f"No node has the resource or the label {name!r}, so it cannot be the cost.{hint}")
    return {node: _label(node, name) for node in nodes if name in node.labels}


def _label(node: Node, name: str) -> Fraction:
    try:
        amount: object = float(node.labels[name])
    except ValueError:
        amount = node.labels[name]
    return _amount(amount, f"{node.name}, in its label {name},")


def _amount(amount: object, whose: str) -> Fraction:
    number = math.nan
    if isinstance(amount, Real | Decimal) and not isinstance(amount, bool):
        with suppress(OverflowError):
            number = float(amount)
    if not 0 <= number <= _DEAREST:
        raise InputError(
            f"The cost of {whose} must be a number, zero or more and at most {_DEAREST}, not {amount!r}."
        )
    return Fraction(f"{number:.12g}")
