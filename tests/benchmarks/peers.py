"""Other solvers on the same instance. Each gives a verdict or a bound, and pairs of task and machine."""

import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.instances import SLOTS
from tests.support.control_plane import start_control_plane


def _suits(task, machine):
    return (not task.models or machine.model in task.models) and all(
        map(int.__le__, task.needs, machine.room)
    )


def _are_rivals(first, second):
    return first.app in second.avoids or second.app in first.avoids


def _cliques(kinds):
    """A cover of the rivalries. In the benchmarks, an app that has any rival is its own rival too."""
    wary = [kind for kind in kinds if kind.avoids]
    open_pairs = {(a, b) for a, b in combinations(range(len(wary)), 2) if _are_rivals(wary[a], wary[b])}
    while open_pairs:
        clique = list(min(open_pairs))
        for other in range(len(wary)):
            if other not in clique and all(_are_rivals(wary[other], wary[member]) for member in clique):
                clique.append(other)
        open_pairs -= set(combinations(sorted(clique), 2))
        yield [wary[member] for member in clique]


def cp_sat(instance, seconds, *, maximise):
    """Counts for each kind and node, cliques for anti-affinity, and redundant sums over equal nodes.

    Those sums give CP-SAT the same linear bound that podfit starts from. It breaks the nodes' symmetry itself.
    """
    from ortools.sat.python import cp_model

    started, model = time.monotonic(), cp_model.CpModel()
    kinds, groups = defaultdict(list), defaultdict(list)
    for task in instance.tasks:
        kinds[task._replace(name="")].append(task.name)
    for machine in instance.machines:
        groups[machine.room, machine.model].append(machine)
    seats, totals, cliques = {}, defaultdict(list), list(_cliques(kinds))
    for (room, _), machines in groups.items():
        most = {
            kind: min(
                len(names),
                1 if kind.avoids else SLOTS,
                *(r // n for r, n in zip(room, kind.needs, strict=True) if n),
            )
            for kind, names in kinds.items()
            if _suits(kind, machines[0])
        }
        for machine in machines:
            here = seats[machine.name] = {kind: model.new_int_var(0, n, "") for kind, n in most.items()}
            _fill(model, here, room, 1)
            for clique in cliques:
                model.add(sum(here.get(kind, 0) for kind in clique) <= 1)
        sums = {kind: model.new_int_var(0, len(kinds[kind]), "") for kind in most}
        for kind, total in sums.items():
            model.add(total == sum(seats[machine.name][kind] for machine in machines))
            totals[kind].append(total)
        _fill(model, sums, room, len(machines))
    for kind, names in kinds.items():
        model.add_linear_constraint(sum(totals[kind]), 0 if maximise else len(names), len(names))
    if maximise:
        model.maximize(sum(total for each in totals.values() for total in each))

    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = max(seconds - (time.monotonic() - started), 0.01)
    # Its full portfolio needs eight workers, and on two cores it still does better than two workers do.
    solver.parameters.num_workers = 8
    status = solver.solve(model)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return {"verdict": "infeasible" if status == cp_model.INFEASIBLE else "unknown", "placements": []}
    placements = [
        (kinds[kind].pop(), machine)
        for machine, here in seats.items()
        for kind, count in here.items()
        for _ in range(solver.value(count))
    ]
    return {"verdict": "feasible", "placements": placements, "bound": int(solver.best_objective_bound)}


def _fill(model, counts, room, machines):
    for resource, amount in enumerate(room):
        model.add(sum(kind.needs[resource] * count for kind, count in counts.items()) <= amount * machines)
    model.add(sum(counts.values()) <= SLOTS * machines)


def naive_z3(instance, seconds):
    """A Boolean for each pod and node, built through Z3's Python operators."""
    import z3

    deadline, solver, on = time.monotonic() + seconds, z3.Solver(), {}

    def constraints():
        for task in instance.tasks:
            on[task] = {
                m.name: z3.Bool(f"{task.name} on {m.name}") for m in instance.machines if _suits(task, m)
            }
            yield z3.PbEq([(seat, 1) for seat in on[task].values()], 1) if on[task] else z3.BoolVal(False)
        for machine in instance.machines:
            here = [(task, seats[machine.name]) for task, seats in on.items() if machine.name in seats]
            for resource, amount in enumerate(machine.room):
                yield z3.PbLe([(seat, task.needs[resource]) for task, seat in here], amount)
            yield z3.PbLe([(seat, 1) for _, seat in here], SLOTS)
            for (first, one), (second, other) in combinations([each for each in here if each[0].avoids], 2):
                if _are_rivals(first, second):
                    yield z3.Not(z3.And(one, other))

    for constraint in constraints():
        if time.monotonic() > deadline:
            return {"verdict": "unknown", "placements": []}
        solver.add(constraint)
    solver.set(timeout=max(int((deadline - time.monotonic()) * 1000), 1))
    if (result := solver.check()) != z3.sat:
        return {"verdict": "infeasible" if result == z3.unsat else "unknown", "placements": []}
    model = solver.model()
    chosen = [(task.name, name) for task, seats in on.items() for name, seat in seats.items() if model[seat]]
    return {"verdict": "feasible", "placements": chosen}


def kube_scheduler(instance, seconds):
    """Until every pod has had a turn, from the scheduler's start. It proves nothing, so it never says infeasible."""
    with TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        plane.create(instance.manifests())
        started = time.monotonic()
        with plane.scheduler(percentageOfNodesToScore=0):
            while time.monotonic() - started < seconds and not _all_tried(plane):
                time.sleep(max(0.05, (time.monotonic() - started) / 12))
            taken = time.monotonic() - started
        pods = [(pod["metadata"]["name"], pod["spec"].get("nodeName")) for pod in plane.list("Pod")]
    placements = [(name, node) for name, node in pods if node]
    verdict = "feasible" if len(placements) == len(pods) else "unknown"
    return {"verdict": verdict, "placements": placements, "seconds": taken}


def _all_tried(plane):
    waiting = plane.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName=&resourceVersion=0")["items"]
    return all(pod["status"].get("conditions") for pod in waiting)
