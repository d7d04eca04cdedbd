import pytest
import z3

import podfit as pf
from tests.support import build
from tests.support.build import node, pod
from tests.support.random_clusters import random_cluster


@pytest.fixture
def formula():
    request = build.first_available(new=build.need(1, "H100"), old=build.need(1, "A100"))
    gpus = build.resource_slice("a", [build.device("gpu-0"), build.device("gpu-1", "A100")])
    nodes = [node("a"), node("b"), node("held", taints=["hold:NoSchedule"])]
    pods = [pod("x"), pod("y"), pod("gpu", templates=["gpu"])]
    return pf.formula(
        pf.from_objects([*nodes, gpus, build.device_class(), build.claim_template("gpu", request), *pods])
    )


def where(solution):
    return dict(solution.placements.select("pod", "node").rows())


def test_constraints_tell_equal_pods_apart_and_hold_for_one_call(formula):
    for first, second in ("ab", "ba"):
        found = where(formula.check(formula.on("default/x", first), formula.on("default/y", second)))
        assert (found["default/x"], found["default/y"]) == (first, second)
    assert formula.check(formula.on("default/gpu", "b")).verdict == "infeasible"
    assert formula.check().verdict == "feasible"


def test_terms_mix_with_a_researchers_own_variables(formula):
    load = z3.Int("load")
    on_a = z3.Sum([z3.If(formula.on(name, "a"), 1, 0) for name in formula.pods])
    assert set(where(formula.check(load == on_a, load >= 3)).values()) == {"a"}
    assert formula.check(load == on_a, load == 0).verdict == "infeasible"


def test_a_claim_uses_an_alternative(formula):
    solution = formula.check(formula.uses("default/gpu", "old"))
    assert solution.devices.select("request", "device").rows() == [("gpu/old", "gpu-1")]
    claim = solution.devices["claim"][0]
    assert formula.check(formula.uses(claim, "gpu/old"), formula.uses(claim, "new")).verdict == "infeasible"


def test_a_taint_stays_unless_a_constraint_mentions_it(formula):
    there = formula.on("default/x", "held")
    assert formula.check(there).verdict == "infeasible"
    assert formula.check(there, formula.lifted("held")).taints["key"].to_list() == ["hold"]


def test_pods_may_be_left_out(formula):
    left_out = z3.Not(formula.placed("default/x"))
    assert formula.check(left_out).verdict == "infeasible"
    assert "default/x" not in where(formula.check(left_out, place_all=False))


@pytest.mark.parametrize("seed", range(25))
def test_the_exported_text_has_checks_verdict(seed, tmp_path):
    cluster = pf.from_objects(random_cluster(seed, pending=(2, 3)))
    pf.formula(cluster).save(tmp_path / "cluster.smt2")
    solver = z3.Solver(ctx=z3.Context())
    solver.from_file(str(tmp_path / "cluster.smt2"))
    assert (solver.check() == z3.sat) == (pf.check(cluster).verdict == "feasible")


def test_names_are_readable(formula):
    assert str(formula.on("default/x", "a")) == "default/x on a"
    assert "(declare-const |lift hold:NoSchedule from held| Bool)" in formula.to_smtlib()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda f: f.on("default/x", "c"), "no node"),
        (lambda f: f.uses("default/gpu", "odl"), "gpu/old"),
        (lambda f: f.lifted("a"), "no taint"),
        (lambda f: f.check(z3.Int("n")), "Boolean"),
    ],
)
def test_bad_arguments(formula, call, words):
    with pytest.raises(pf.InputError, match=words):
        call(formula)
