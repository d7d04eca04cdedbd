"""Every named case, through the plain tests and through the exact encoding."""

import pytest

import podfit as pf
from tests.rules.cases.table import CASES

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_fit(case):
    answer = pf.fit(pf.from_objects(case.objects), "default/p")
    assert answer.feasible_nodes == case.fits
    assert {node: "; ".join(answer.reasons.filter(node=node)["reason"]) for node in case.why} == case.why
    assert {node: answer.requests(node) for node in case.served} == case.served
    assert case.caveat in " ".join(answer.caveats) if case.caveat else answer.caveats == ()


@each_case
def test_formula(case):
    formula = pf.formula(pf.from_objects(case.objects), pods="default/p")
    verdicts = {node: formula.check(formula.on("default/p", node)).verdict for node in formula.nodes}
    assert verdicts == {node: "feasible" if node in case.fits else "infeasible" for node in formula.nodes}
