"""Amounts near or past 64 bits get the answer that ordinary amounts get, or a refusal that names them."""

from decimal import Decimal

import pytest

import podfit as pf
from tests.support import build as b

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GPU = "nvidia.com/gpu"
QUESTIONS = {
    "fit": lambda c: (a := pf.fit(c, "default/big"), a.feasible_nodes),
    "check": lambda c: (a := pf.check(c), a.verdict, a.upper_bound),
    "place": lambda c: (a := pf.place(c, weight="memory"), len(a.placements), a.optimal),
    "place by gpus": lambda c: (a := pf.place(c, weight="gpus"), len(a.placements), a.optimal),
    "formula": lambda c: (a := pf.formula(c).check(), a.verdict),
    "headroom": lambda c: (a := pf.headroom(c, "default/big"), a.count, a.optimal),
    "diff": lambda c: (a := pf.diff(c, c.cordon("n0")), len(a.stranded)),
    "simulate": lambda c: (a := pf.simulate(c), len(a.unplaced)),
    "lift": lambda c: (a := pf.taints_to_lift(c), a.verdict, len(a.taints)),
    "reserve": lambda c: (a := pf.taints_to_reserve(c, "default/big"), a.verdict),
    "break": lambda c: (a := pf.taints_to_break(c), a.verdict, len(a.taints)),
    "consolidate": lambda c: (a := pf.consolidate(c, cost="memory"), len(a.removable_nodes), a.optimal),
    "evictions": lambda c: (a := pf.evictions(c.taint("n1", "gone:NoExecute")), a.summary),
}


def cluster_of(resource, room, request, running=()):
    """Three nodes with `room` of the resource, one of them tainted, and pods that ask for `request`."""

    def asking(amount):
        return {"extra": {GPU: amount}} if resource == GPU else {resource: amount}

    objects = [b.node(f"n{n}", taints=["spare:NoSchedule"] * (n == 2), **asking(room)) for n in range(3)]
    objects += [b.pod(f"old-{n}", on="n0", **asking(amount)) for n, amount in enumerate(running)]
    objects.append(movable := b.pod("web", on="n1", **asking(request)))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    movable["metadata"]["ownerReferences"] = [owner]
    return pf.from_objects([*objects, b.workload("small", 1), b.workload("big", 5, **asking(request))])


@pytest.mark.parametrize(
    ("huge", "ordinary"),
    [
        (("memory", "16Gi", "32Pi"), ("memory", "16Gi", "1Ti")),
        (("cpu", "1e30", "1"), ("cpu", "1000", "1")),
        (("memory", "30Pi", "12Pi"), ("memory", "30Gi", "12Gi")),
        ((GPU, "4", "1e30", ["8Ei"] * 2), (GPU, "4", "1000", ["1000"] * 2)),
    ],
)
def test_huge_amounts_get_the_answers_of_ordinary_ones(huge, ordinary):
    clusters = cluster_of(*huge), cluster_of(*ordinary)
    for name, ask in QUESTIONS.items():
        (_, *facts), (_, *expected) = map(ask, clusters)
        assert facts == expected, name


@pytest.mark.parametrize(
    "amounts", [("memory", "64Pi", "32Pi"), ("cpu", "1e30", "1e30"), ("memory", "16Gi", "1Gi", ["8Ei"] * 256)]
)
def test_amounts_that_cannot_be_added_up_exactly_are_refused(amounts):
    cluster = cluster_of(*amounts)
    for ask in QUESTIONS.values():
        with pytest.raises(pf.InputError, match=f"amounts of {amounts[0]} are too large .* n0 "):
            ask(cluster)


def test_a_weight_by_resource_is_exact_for_any_request_that_fits():
    pods = [b.pod("large", memory="9Pi"), b.pod("a", memory="4Pi"), b.pod("b", memory="4Pi")]
    answer = pf.place(pf.from_objects([b.node("n", memory="10Pi"), *pods]), weight="memory")
    assert (answer.placements["pod"].to_list(), answer.optimal) == (["default/large"], True)


@pytest.mark.parametrize(
    "amount", [1e308, 10**400, float("nan"), Decimal("NaN")], ids=lambda each: str(each)[:6]
)
def test_a_cost_or_a_weight_that_could_overflow_is_refused(amount):
    cluster = cluster_of("cpu", "4", "1")
    with pytest.raises(pf.InputError, match="The cost of 'n0' must be"):
        pf.consolidate(cluster, cost=dict.fromkeys(["n0", "n1", "n2"], amount))
    with pytest.raises(pf.InputError, match="The weight of 'spare' must be"):
        pf.taints_to_lift(cluster, weights={"spare": amount})
    with pytest.raises(pf.InputError, match="The weight of 'default/big' must be"):
        pf.place(cluster, weight={"default/big": amount})


def test_the_greatest_costs_add_up():
    answer = pf.consolidate(pf.from_objects([b.node("a"), b.node("b")]), cost={"a": 1e300, "b": 5e299})
    assert (float(answer.saving), answer.optimal) == (1.5e300, True)
