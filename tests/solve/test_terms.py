"""Folded and pseudo-Boolean terms mean what the arithmetic means."""

from itertools import product
from random import Random

import pytest

from podfit.rules import smt
from podfit.solve.backends.prover import Prover


def random_sum(random, flags, depth=2):
    """A term, and a function that gives its value."""
    if not depth or random.random() < 0.3:
        flag, then, otherwise = random.choice([*flags, True]), random.randint(-3, 5), random.randint(0, 2)
        return smt.choose(flag, then, otherwise), lambda truth: then if truth[flag] else otherwise
    parts, factor = (
        [random_sum(random, flags, depth - 1) for _ in range(3)],
        random.choice([1, 1, 0, -2, 2**31]),
    )
    term = smt.times(factor, smt.total(term for term, _ in parts))
    return term, lambda truth: factor * sum(value(truth) for _, value in parts)


@pytest.mark.parametrize("seed", range(3))
def test_comparisons_agree_with_python(seed):
    random, script = Random(seed), smt.Script()
    flags = [script.boolean(name) for name in ("a flag", "another | flag", "a flag")]
    pairs = [(random_sum(random, flags), random_sum(random, flags, 1)) for _ in range(40)]
    pairs = [((script.named("a sum", term), value), right) for (term, value), right in pairs]
    prover = Prover(script)
    for values in product([False, True], repeat=len(flags)):
        truth = dict(zip(flags, values, strict=True)) | {True: True}
        assert prover.check(*(flag if truth[flag] else smt.negate(flag) for flag in flags)) == "feasible"
        for (left, first), (right, second) in pairs:
            assert prover.value(left) == first(truth)
            assert prover.value(smt.at_most(left, right)) == (first(truth) <= second(truth))
            assert prover.value(smt.equal(left, right)) == (first(truth) == second(truth))
            assert prover.value(smt.positive(left)) == (first(truth) > 0)
