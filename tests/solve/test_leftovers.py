"""The rounded limits against every placement of a few pods, with as many copies as then fit."""

from itertools import product
from random import Random

import numpy as np

import podfit as pf
from podfit.rules.state import State
from podfit.solve.bounds.grouping import Grouping
from podfit.solve.bounds.leftovers import leftover_rows
from podfit.solve.bounds.relaxation import relaxed_bound
from podfit.solve.core.problem import Problem
from podfit.solve.core.scores import Floor, weighed
from tests.support import build

NODES, OTHERS = 3, 4


def case_for(seed):
    """Each node's room, each other pod's needs and a copy's, and the same as a cluster."""
    random = Random(seed)
    rooms = np.array([[random.randint(12, 20) for _ in "cm"] for _ in range(NODES)])
    *needs, size = (np.array([random.randint(2, 7) for _ in "cm"]) for _ in range(OTHERS + 1))
    objects = [build.node(f"n{n}", cpu, f"{memory}Gi") for n, (cpu, memory) in enumerate(rooms)]
    objects += [build.pod(f"p{n}", cpu, memory=f"{memory}Gi") for n, (cpu, memory) in enumerate(needs)]
    objects.append(build.workload("copy", 0, size[0], memory=f"{size[1]}Gi"))
    return rooms, needs, size, pf.from_objects(objects)


def fillings(rooms, needs, size):
    """Yields each placement of the other pods that fits, with the copies that each node then takes."""
    for nodes in product(range(NODES), repeat=OTHERS):
        free = rooms.copy()
        np.subtract.at(free, list(nodes), needs)
        if (free >= 0).all():
            yield nodes, (free // size).min(axis=1)


def test_every_placement_meets_the_rows_and_they_tighten_the_bound():
    tightened = 0
    for seed in range(30):
        *numbers, cluster = case_for(seed)
        snapshot = cluster.scale("default/copy", 30)._snapshot
        problem = Problem(State(snapshot), snapshot.pending, tag=lambda pod: pod.workload)
        others = [problem.class_of[snapshot.pods[f"default/p{n}"]] for n in range(OTHERS)]
        copies = weighed(problem, lambda pod: bool(pod.workload))
        copied = int(copies.worth.argmax())
        for grouping in (Grouping(problem, most_cells=0), Grouping(problem)):
            rows = list(leftover_rows(grouping, copied))
            for nodes, counts in fillings(*numbers):
                table = np.zeros_like(problem.most)
                np.add.at(table, (others, nodes), 1)
                table[copied] = counts
                cells = np.array([grouping.groups.sums(each) for each in table])[
                    grouping.pod_class, grouping.group
                ]
                assert all(row.demand @ cells[row.cells] <= row.room for row in rows), seed
        floors = [Floor(weighed(problem, lambda pod: not pod.workload), OTHERS)]
        plain = relaxed_bound(grouping, copies, floors)[0]
        grouping.rows += rows
        tightened += relaxed_bound(grouping, copies, floors)[0] < plain - 0.01
    assert tightened >= 5


def test_headroom_is_the_most_copies_of_any_placement():
    for seed in range(30, 45):
        *numbers, cluster = case_for(seed)
        most = max(counts.sum() for _, counts in fillings(*numbers))
        answer = pf.headroom(cluster, "default/copy", timeout=300)
        assert (answer.count, answer.upper_bound) == (most, most), seed
