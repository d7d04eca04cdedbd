"""Label and node selectors."""

import re
from collections.abc import Mapping

from podfit.model import api

Selector = tuple[api.Requirement, ...]
"""Requirements that must all hold. Unlike `api.LabelSelector` it can be a dictionary's key."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def selector_of(selector: api.LabelSelector) -> Selector:
    return equalities(selector.match_labels) + selector.match_expressions


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(api.Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def meets(requirement: api.Requirement, value: str | None) -> bool:
    """Returns whether a label's value, or None for a label that is absent, meets the requirement."""
    operator = requirement.operator
    if operator == "In":
        return value in requirement.values
    if operator == "NotIn":
        return value not in requirement.values
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if value is None or len(requirement.values) != 1:
        return False
    return compares(value, operator, requirement.values[0])


def compares(value: str, operator: str, bound: str) -> bool:
    """Evaluates `Gt` or `Lt`. Both are false unless the two texts are 64-bit integers."""
    if not all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in (value, bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(meets(requirement, labels.get(requirement.key)) for requirement in selector)


def term_selects(term: api.NodeSelectorTerm, name: str, labels: Mapping[str, str]) -> bool:
    """Says whether the term selects this node. An empty term selects no node."""
    return (
        bool(term.match_expressions or term.match_fields)
        and selects(term.match_expressions, labels)
        and all(meets(requirement, name) for requirement in term.match_fields)
    )


def selects_node(selector: api.NodeSelector | None, name: str, labels: Mapping[str, str]) -> bool:
    """Returns whether the selector matches the node. None matches every node, and a selector with no terms none."""
    return selector is None or any(term_selects(term, name, labels) for term in selector.node_selector_terms)


def only_node(name: str) -> api.NodeSelector:
    by_name = api.Requirement("metadata.name", "In", (name,))
    return api.NodeSelector((api.NodeSelectorTerm(match_fields=(by_name,)),))


def format_requirement(requirement: api.Requirement) -> str:
    key, values = requirement.key, requirement.values
    match requirement.operator:
        case "In":
            return f"{key}={values[0]}" if len(values) == 1 else f"{key} in ({', '.join(values)})"
        case "NotIn":
            return f"{key}!={values[0]}" if len(values) == 1 else f"{key} notin ({', '.join(values)})"
        case "Exists":
            return key
        case "DoesNotExist":
            return f"!{key}"
    return f"{key}{'>' if requirement.operator == 'Gt' else '<'}{','.join(values)}"


def format_selector(selector: Selector) -> str:
    return ",".join(map(format_requirement, selector))


def format_node_selector(selector: api.NodeSelector) -> str:
    terms = (format_selector(t.match_expressions + t.match_fields) for t in selector.node_selector_terms)
    return " or ".join(filter(None, terms)) or "an empty selector"
