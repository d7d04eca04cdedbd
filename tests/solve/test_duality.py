"""A certified cut holds for every solution in whole numbers, whatever the duals are."""

from itertools import product
from random import Random

import numpy as np
import pytest

from podfit.solve.backends.linear import Program
from podfit.solve.bounds.duality import BITS, certified_cut

BAD_DUALS = (0, -1, 1e-300, 1e-19, 1 / 3, 1, 7.7, 1e308, np.inf, np.nan)


def random_program(random, size):
    """Column 0 is a parameter from 0 to 2, which bounds column 1. Also returns all solutions, found naively."""
    most = [random.randint(0, 2) for _ in range(3)]
    matrix = [[random.randint(-2, 3) * size + random.randint(-1, 1) for _ in range(4)] for _ in range(3)]
    rooms = [random.randint(0, 4) * size + random.randint(0, 1) for _ in matrix]
    program = Program()
    parameter = program.parameters(random.randint(0, 2))
    program.columns(most[0], 1, per=parameter)
    program.columns(most[1:], 1)
    for row, values in zip(program.rows(rooms, size), matrix, strict=True):
        program.put(row, np.arange(4), values)
    solutions = [
        point
        for point in product(range(3), range(5), range(most[1] + 1), range(most[2] + 1))
        if point[1] <= most[0] * point[0]
        and all(sum(map(int.__mul__, row, point)) <= room for row, room in zip(matrix, rooms, strict=True))
    ]
    return program, solutions


@pytest.mark.parametrize("size", [1, 2**53, 2**63, 10**30])
def test_no_duals_cut_off_a_solution(size):
    refuted = 0
    for seed in range(60):
        random = Random(seed)
        program, solutions = random_program(random, size)
        solved = program.solve()
        for duals in [
            *(random.choices(BAD_DUALS, k=3) for _ in range(4)),
            *([solved.duals] if solved else []),
        ]:
            over = [0, *random.sample([1, 2, 3], random.randint(0, 3))]
            cut = certified_cut(program, np.array(duals, dtype=float), over, bits=random.choice([0, BITS]))
            assert all(cut.admits(point[column] for column in over) for point in solutions), seed
            refuted += not cut.admits([2] * len(over))
    assert refuted > 20


@pytest.mark.parametrize("size", [1, 2**62, 10**25])
def test_the_programs_own_duals_give_its_bound_for_every_value_of_a_parameter(size):
    program = Program()
    placed, nodes = program.columns(100, 1), program.parameters(2)
    pods = program.columns(5, per=nodes)
    program.put(program.rows(0), np.append(placed, pods), [1, -1])
    program.put(program.rows(0, size), np.append(pods, nodes), [2 * size, -7 * size])
    solution = program.solve()
    cut = certified_cut(program, solution.duals, np.append(placed, nodes))
    assert solution.objective == pytest.approx(7)
    assert [max(n for n in range(99) if cut.admits([n, count])) for count in (1, 2, 6)] == [3, 7, 21]


@pytest.mark.parametrize(("most", "value"), [(1, 0.5), (1, 2.0**60), (np.inf, -1)])
def test_a_cut_rests_on_no_rounded_number_and_no_unbounded_column(most, value):
    program = Program()
    program.put(program.rows(1), program.columns([1, most]), [1, value])
    with pytest.raises(TypeError, match="exact integers"):
        certified_cut(program, np.ones(1), [0])
