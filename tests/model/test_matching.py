"""Selectors and tolerations, as objects and as kubectl spells them."""

import pytest

from podfit import InputError
from podfit.model import api
from podfit.model.selectors import format_selector, meets, only_node, selects, selects_node
from podfit.model.spelling import parse_selector, parse_taint
from podfit.model.taints import CORDON_KEY, NODE_EFFECTS, Taint, barring, node_taints, tolerates

VALUES = (None, "", "a", "b", "4", "5", "6", "-7", "06", "5.5", "9" * 19)


@pytest.mark.parametrize(
    ("operator", "values", "met"),
    [
        ("In", ("a", ""), {"a", ""}),
        ("NotIn", ("a", "4"), set(VALUES) - {"a", "4"}),
        ("Exists", (), set(VALUES) - {None}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("5",), {"6", "06"}),
        ("Lt", ("5",), {"4", "-7"}),
        ("Gt", ("a",), set()),
        ("Lt", ("5", "6"), set()),
    ],
)
def test_selector_operators(operator, values, met):
    assert {value for value in VALUES if meets(api.Requirement("k", operator, values), value)} == met


def test_terms_are_alternatives_and_an_empty_one_selects_nothing():
    gpu = api.Requirement("pool", "In", ("gpu",))
    not_a = api.Requirement("metadata.name", "NotIn", ("a",))
    either = api.NodeSelector((api.NodeSelectorTerm((gpu,), (not_a,)), *only_node("c").node_selector_terms))
    assert [name for name in "abc" if selects_node(either, name, {"pool": "gpu"})] == ["b", "c"]
    assert [name for name in "abc" if selects_node(either, name, {})] == ["c"]
    assert selects_node(None, "a", {})
    assert not selects_node(api.NodeSelector(), "a", {})
    assert not selects_node(api.NodeSelector((api.NodeSelectorTerm(),)), "a", {})


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("pool=gpu", True),
        (" pool == gpu , example.com/rack in (1, 7) ", True),
        ("pool!=gpu", False),
        ("pool notin (cpu,arm),!spot", True),
        ("spot", False),
        ("spot=", False),
        ("example.com/rack>6", True),
        ("example.com/rack<7", False),
    ],
)
def test_selectors_as_text(text, matches):
    selector = parse_selector(text)
    assert selects(selector, {"pool": "gpu", "example.com/rack": "7"}) is matches
    assert parse_selector(format_selector(selector)) == selector


@pytest.mark.parametrize("given", ["", "=a", "a=b=c", "a in b", "a in (b", "a=b,", "a>b", {}, {"a": 1}])
def test_bad_selectors_are_refused(given):
    with pytest.raises(InputError, match="label"):
        parse_selector(given)


@pytest.mark.parametrize(
    ("fields", "tolerated"),
    [
        ({"key": "k", "value": "5"}, True),
        ({"key": "k", "value": "5", "operator": ""}, True),
        ({"key": "k"}, False),
        ({"key": "other", "operator": "Exists"}, False),
        ({"key": "k", "operator": "Exists"}, True),
        ({"operator": "Exists"}, True),
        ({"operator": "Exists", "effect": "NoSchedule"}, True),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "k", "operator": "Gt", "value": "4"}, True),
        ({"key": "k", "operator": "Gt", "value": "5"}, False),
        ({"key": "k", "operator": "Gt", "value": "04"}, False),
        ({"key": "k", "operator": "Lt", "value": "6"}, True),
        ({"key": "k", "operator": "Lt", "value": "-6"}, False),
        ({"key": "k", "operator": "Lt", "value": "9" * 19}, False),
    ],
)
def test_toleration_operators(fields, tolerated):
    assert tolerates(api.Toleration(**fields), Taint("node", "n", "k", "5", "NoSchedule")) is tolerated


def test_only_hard_effects_bar():
    taints = [Taint("node", "n", "k", "", effect) for effect in (*NODE_EFFECTS, "None", "Future")]
    assert [each.effect for each in barring(taints, ())] == ["NoSchedule", "NoExecute"]


@pytest.mark.parametrize(("flag", "entry"), [(True, False), (False, True), (True, True)])
def test_a_cordon_is_one_taint(flag, entry):
    spec = api.NodeSpec((api.Taint(CORDON_KEY, "NoSchedule"),) if entry else (), flag)
    assert [each.origin for each in node_taints(api.Node(metadata=api.Metadata("n"), spec=spec))] == [
        "cordon"
    ]


def test_taints_as_text():
    assert parse_taint("example.com/a=b:NoExecute", NODE_EFFECTS) == api.Taint(
        "example.com/a", "NoExecute", "b"
    )
    assert parse_taint(" a=:NoSchedule ", NODE_EFFECTS) == api.Taint("a", "NoSchedule")
