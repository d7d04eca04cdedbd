"""Pricing against a list of all patterns, and the patterns of nodes and cards against plain searches."""

import json
import os
import re
from collections import Counter
from functools import cache
from itertools import product
from random import Random

import numpy as np
import pytest

import podfit as pf
from podfit.rules.state import State
from podfit.solve.backends.linear import Program, Solver
from podfit.solve.bounds.card_patterns import CardGrouping, CardPatterns
from podfit.solve.bounds.column_generation import Bins, ColumnGeneration
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.knapsack import Knapsacks, Patterns
from podfit.solve.bounds.node_patterns import NodePatterns
from podfit.solve.bounds.pricing import patterns_above
from podfit.solve.bounds.relaxation import relaxed_bound
from podfit.solve.bounds.totals import Cut
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.core.scores import Score
from podfit.solve.deciding import decide
from podfit.solve.heuristics.greedy import pack
from tests.benchmarks import mig, packing
from tests.support import brute_force, build

WORK = 10**7
FIRST, SEEDS = int(os.environ.get("PODFIT_FIRST_SEED", "0")), int(os.environ.get("PODFIT_SEEDS", "12"))


def knapsacks_of(random, kinds=2):
    demand = random.integers(0, [3, 3000, 9], (6, 3))
    room = random.integers([2, 3000, 9], [9, 9000, 30], (kinds, 3))
    if random.random() < 0.5:
        cliques = random.random((6, 7)) < 0.2
        demand, room = (
            np.hstack([demand, 2 * cliques]),
            np.hstack([room, random.integers(2, [4] * 6 + [5], (kinds, 7))]),
        )
    return Knapsacks.within(demand, room, random.integers(0, 4, (kinds, 6)))


def every_pattern(knapsacks, kind):
    table = np.array([*product(*map(range, knapsacks.most[kind] + 1))])
    return table[(table @ knapsacks.demand <= knapsacks.room[kind]).all(axis=1)]


def problem_of(objects):
    snapshot = pf.from_objects(objects)._snapshot
    problem = Problem(State(snapshot), snapshot.pending)
    return problem, Score(np.ones_like(problem.sizes))


@pytest.mark.parametrize("seed", range(30))
def test_pricing_agrees_with_the_list_of_all_patterns(seed):
    random = np.random.default_rng(seed)
    knapsacks = knapsacks_of(random, kinds := 1 + seed % 3)
    worth = random.integers(1, 2**20, (kinds, 6))
    floors = worth.max(axis=1) * (seed % 2)
    for width, keep, gives_up in product((1, 4, 5_000), (2, 5_000), (False, True)):
        found = patterns_above(knapsacks, worth, floors, width=width, keep=keep, gives_up=gives_up)
        for kind in range(kinds):
            table, own = every_pattern(knapsacks, kind), found.patterns.at(found.patterns.kinds == kind)
            above = table[table @ worth[kind] > floors[kind]].tolist()
            best, rows = max((table @ worth[kind]).max(), floors[kind]), sorted(own.table(6).tolist())
            assert found.ceilings[kind] == best if width == 5_000 else found.ceilings[kind] >= best
            assert all(row in above for row in rows)
            assert rows == above or not found.is_complete[kind]
            assert found.is_complete[kind] or min(width, keep) < 5_000
            is_full = [
                not ((table >= row).all(axis=1) & (table != row).any(axis=1)).any() for row in own.table(6)
            ]
            assert knapsacks.are_full(own).tolist() == is_full


@pytest.mark.parametrize("seed", range(10))
def test_generation_reaches_the_program_over_all_patterns(seed):
    random = np.random.default_rng(seed)
    knapsacks, wanted, gains = knapsacks_of(random), random.integers(3, 9, 6), random.random(6)

    def program_and_bins():
        program = Program()
        placed, covers = program.columns(wanted, gains), program.rows(np.zeros(6))
        program.put(covers, placed, 1)
        return program, Bins(knapsacks, np.tile(covers, (2, 1)), program.rows([2, 3]))

    program, bins = program_and_bins()
    tables = [every_pattern(knapsacks, kind) for kind in range(2)]
    patterns = Patterns.of(np.repeat([0, 1], [*map(len, tables)]), np.vstack(tables))
    bins.add_to(program, patterns, np.array([2, 3]), whole=False)
    expected, (program, bins) = program.solve().objective, program_and_bins()
    generation = ColumnGeneration(program, [bins], shortage=100)
    generation.list_patterns(pool := generation.pools[0], [0, 150, 10_000][seed % 3])
    while True:
        worth, ceilings = generation.certificate(pool, (solution := generation.relax()).duals)
        assert all((tables[kind] @ worth[kind]).max() <= ceilings[kind] for kind in range(2))
        if not generation.advance(solution, widest=10_000):
            break
    assert solution.objective == pytest.approx(expected, abs=1e-4)


def test_the_last_certificate_is_tight_for_each_of_many_kinds():
    """Items of even sizes leave one place of each odd bin empty, which no bound in fractions sees."""
    sizes, rooms, program = np.arange(2, 18, 2), np.arange(35, 64, 2), Program()
    placed, covers = program.columns(np.full(8, 500), sizes), program.rows(np.zeros(8))
    program.put(covers, placed, 1)
    knapsacks = Knapsacks.within(sizes[:, None], rooms[:, None], np.full((15, 8), 500))
    bins = Bins(knapsacks, np.tile(covers, (15, 1)), program.rows(np.ones(15)))
    generation, goes_on = ColumnGeneration(program, [bins], shortage=100), True
    while goes_on:
        worth, ceilings = generation.certificate(generation.pools[0], (solution := generation.relax()).duals)
        goes_on = generation.advance(solution, widest=1_000)
    assert ceilings / worth[:, 0] * sizes[0] == pytest.approx(rooms - 1, abs=0.01)


def test_a_solver_that_was_interrupted_solves_again(monkeypatch):
    random, program = np.random.default_rng(0), Program()
    columns, rows = program.columns(np.full(30, 9), random.random(30)), program.rows(np.full(20, 100))
    program.put(rows[:, None], columns, random.integers(1, 9, (20, 30)))
    solver, best = Solver(program, presolve="off"), program.solve().objective
    with monkeypatch.context() as patch:
        patch.setattr("podfit.solve.backends.linear.interruptibly", lambda work, stop: (stop(), work()))
        cut_short = solver.solve()
    assert cut_short is None or cut_short.objective < best - 1e-6
    assert solver.solve().objective == pytest.approx(best)


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_allows_no_more_than_its_most(seed):
    random = np.random.default_rng(seed)
    prices, worth, ceilings = random.integers([[-2], [0], [0]], [[9], [2 + seed % 2 * 4], [4]], (3, 4))
    cut = Cut(tuple(prices.tolist()), int(random.integers(0, 20)))
    best = max(worth @ each for each in product(*map(range, ceilings + 1)) if prices @ each <= cut.budget)
    assert best <= cut.most(worth, ceilings) < best + max(worth.max(), 1)


def triplets(seed, nodes):
    """Each node is cut into three pods that fill it exactly, in each of three resources."""
    random = np.random.default_rng(seed)
    first, second = random.integers(25, 38, (2, nodes, 3))
    return random.permutation(np.vstack([first, second, 100 - first - second])).tolist()


@pytest.mark.parametrize("listed", [0, 50_000])
def test_a_dive_fills_nodes_exactly(listed):
    problem, count = problem_of(packing.manifests([100] * 3, items := triplets(listed, 10), 10))
    greedy = pack(problem, [count])
    assert len(greedy.placed) < len(items)
    patterns = NodePatterns(Grouping(problem), count, (), problem.assignment(greedy))
    assert not patterns.add_rows(len(items), work=WORK, patterns=listed)
    assert any(
        len(pack(problem, [count], guide=each).placed) == len(items) for each in patterns.guides(len(items))
    )


def test_a_beam_finds_what_the_first_dive_misses_though_its_work_comes_in_parts():
    items = np.random.default_rng(0).integers(1, 61, (40, 5)).tolist()
    problem, count = problem_of(packing.manifests([100] * 5, items, 16))
    patterns, placed = NodePatterns(Grouping(problem), count, (), problem.most * 0), []
    for _ in range(40):
        patterns.add_rows(len(items), work=10_000 if placed else WORK // 100, patterns=50_000)
        placed += [len(pack(problem, [count], guide=each).placed) for each in patterns.guides(len(items))]
        if len(items) in placed:
            break
    assert placed[0] < placed[-1] == len(items)


def test_check_decides_a_tight_packing_both_ways():
    instance = {"capacity": [100] * 3, "items": triplets(1, 20)}
    assert packing.check(instance, 20, 120)["verdict"] == "feasible"
    # No three of these fit one node, though the totals would leave a tenth of the room free.
    items = np.random.default_rng(0).integers(34, 50, (41, 3)).tolist()
    assert packing.check({"capacity": [100] * 3, "items": items}, 20, 120)["verdict"] == "infeasible"


@cache
def most_slices(cards, waiting):
    """Tries each pod in each placement that a card still offers. A pod has the profiles that it accepts."""
    if not waiting:
        return 0
    best = most_slices(cards, waiting[1:])
    for at, (offered, taken) in enumerate(cards):
        for placement in offered:
            if placement[0] in waiting[0] and mig.can_share_a_card(
                more := tuple(sorted((*taken, placement)))
            ):
                best = max(
                    best, 1 + most_slices((*cards[:at], (offered, more), *cards[at + 1 :]), waiting[1:])
                )
    return best


def cards_of(problem):
    return CardGrouping(problem, list(problem.filters.devices.partitions(problem.batch)), with_topology=True)


def test_cards_agree_with_trying_every_placement():
    tighter = 0
    for seed in range(12):
        random = Random(seed)
        cards = [tuple(random.sample(mig.PLACEMENTS, 6)) for _ in range(2)]
        nodes = (
            [*mig.node("n0", cards[:1]), *mig.node("n1", cards[1:])] if seed % 2 else mig.node("n0", cards)
        )
        profiles = random.choices(["1g", "2g", "2g", "3g", "4g"], k=5)
        either = build.first_available(large=build.need(1, "3g"), small=build.need(1, "2g"))
        objects = [*nodes, *mig.workloads(Counter(profiles)), build.claim_template("either", either)]
        objects.append(build.pod("either", templates=["either"]))
        most = most_slices(
            tuple((card, ()) for card in cards), (*((each,) for each in profiles), ("3g", "2g"))
        )
        problem, count = problem_of(objects)
        grouping = cards_of(problem)
        plain, patterns = relaxed_bound(grouping, count)[0], CardPatterns(grouping, count, ())
        patterns.add_rows(len(profiles) + 1, work=WORK, patterns=1_000)
        assert most - 1e-4 <= relaxed_bound(grouping, count)[0] < most + 1, seed
        assert any(
            len(pack(problem, [count], guide=each).placed) == most for each in patterns.guides(most)
        ), seed
        tighter += plain >= most + 1
    assert tighter >= 2


def test_no_row_of_cards_cuts_off_a_true_placement():
    claims = {
        "one": [build.exactly("a", 1, "2g")],
        "two": [build.exactly("a", 2, "1g")],
        "any": [build.exactly("a", 1)],
        "all": [build.exactly("a", "All", "3g")],
        "both": [build.exactly("a", 1, "1g"), build.exactly("b", 1, "3g")],
        "admin": [build.exactly("a", 1, "2g", adminAccess=True)],
        "either": [build.first_available(large=build.need(2), small=build.need(1, "1g"))],
    }
    admin = build.manifest("Namespace", "default", labels={"resource.kubernetes.io/admin-access": "true"})
    rows = 0
    for seed in range(FIRST, FIRST + SEEDS):
        random, objects = Random(seed), [admin, build.device_class()]
        objects += [build.claim_template(name, *requests) for name, requests in claims.items()]
        for name in "ab":
            objects += mig.node(name, [random.sample(mig.PLACEMENTS, 4)], zone=name)
        spread = [build.spread("w0")] * (seed % 2)
        objects.append(build.workload("w0", 2, templates=["any"], topologySpreadConstraints=spread))
        objects += [build.pod(name, templates=[name]) for name in random.sample(sorted(claims), 2)]
        problem, _ = problem_of(objects)
        grouping, score = cards_of(problem), Score(np.array([random.randint(1, 4) for _ in problem.classes]))
        before = len(grouping.rows)
        CardPatterns(grouping, score, ()).add_rows(10**6, work=WORK, patterns=seed % 3 * 500)
        rows += len(added := grouping.rows[before:])
        for steps in brute_force.placements(problem.snapshot, problem.snapshot.pending):
            pods = problem.assignment(Plan(tuple(steps)))
            cells = np.array([*map(grouping.groups.sums, pods)])[grouping.pod_class, grouping.group]
            assert all(row.demand @ cells[row.cells] <= row.room for row in added), seed
    assert rows >= SEEDS / 2


@pytest.mark.parametrize(("nodes", "zones"), [(3, 1), (6, 3)])
def test_the_first_round_divides_cards_that_defeat_first_fit(nodes, zones):
    problem, count = problem_of(mig.filled(0, nodes, share=1, zones=zones))
    assert len(pack(problem, [count]).placed) < len(problem.class_of)
    assert decide(problem.start, problem.snapshot.pending, rounds=1).verdict == "feasible"


@pytest.mark.parametrize("amount", ["10Pi", "1Ei"])
def test_counters_past_64_bits_in_thousandths(amount):
    text = json.dumps([*mig.node("n0", [mig.PLACEMENTS]), *mig.workloads({"3g": 1, "2g": 2, "1g": 1})])
    text = re.sub(r'("memory\d": \{"value": )"1"', rf'\1"{amount}"', text)
    answer = pf.place(pf.from_objects(json.loads(text)))
    assert (len(answer.placements), answer.optimal) == (3, True)


def test_check_proves_that_slices_overlap():
    problem, count = problem_of(objects := mig.overlapping(2))
    assert relaxed_bound(Grouping(problem), count)[0] > len(problem.class_of) - 1e-4
    assert mig.check(objects, 120)["verdict"] == "infeasible"
