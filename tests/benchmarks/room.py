"""The section `room` of `make bench`: making room, beside CP-SAT and kube-scheduler's own preemption."""

import time
from collections import Counter, defaultdict

from tests.benchmarks.harness import apart, header, median_and_slowest, row, with_peers

GPUS = "nvidia.com/gpu"
SECONDS, RUNS = 10, 3


def training_cluster(shared):
    import podfit as pf

    return pf.load(shared / "hard/training-cluster.json.gz"), "research/llama"


def filled_trace(shared):
    """The trace's pods in their order until 80% of its GPUs are taken, and a job for 16 more nodes than are free."""
    from msgspec.structs import replace

    import podfit as pf
    from podfit.cluster.cluster import from_store
    from podfit.edits.binding import bound
    from podfit.model import api
    from podfit.scheduler.cycle import Options
    from podfit.scheduler.simulation import Run
    from tests.support import build
    from tests.support.trace import trace_store

    store = trace_store(shared)
    owners = (
        api.OwnerReference("ReplicaSet", pod.metadata.name, controller=True)
        for pod in store.of(api.Pod).values()
    )
    pods = zip(store.of(api.Pod).values(), owners, strict=True)
    snapshot = from_store(
        store.put(replace(p, metadata=replace(p.metadata, owner_references=(o,))) for p, o in pods)
    )._snapshot
    left, steps = 0.8 * sum(node.allocatable.get(GPUS, 0) for node in snapshot.nodes), []
    for each in Run(snapshot, snapshot.pending, Options(preemption=False)).placed.values():
        if left > 0:
            steps.append(each.step)
            left -= each.step.pod.profile.requests.get(GPUS, 0)
    store = bound(snapshot, steps)
    cluster = from_store(store.drop(pod for pod in store.of(api.Pod).values() if not pod.spec.node_name))
    job = build.workload(
        "job", 1, 80, namespace="research", memory="320Gi", extra={GPUS: 8}, priorityClassName="high"
    )
    job = [job, build.manifest("PriorityClass", "high", "scheduling.k8s.io/v1", value=1)]
    free = len(pf.fit(cluster.apply(*job), "research/job").feasible_nodes)
    return from_store(cluster.apply(*job).scale("research/job", free + 16)._snapshot.store), "research/job"


def measured(cluster, pods, allow, cost):
    import podfit as pf

    started = time.process_time()
    answer = pf.make_room(cluster, pods=pods, allow=allow, cost=cost, timeout=6 * SECONDS)
    seconds = time.process_time() - started
    if answer.verdict == "feasible":
        waiting = cluster.bind(answer).pods.filter(state="pending")["pod"]
        assert set(waiting) <= set(answer.moves["pod"] if allow == "preempt" else ())
    return answer, seconds


def as_numbers(cluster, pods, allow, cost):
    """The problem for CP-SAT, in plain data. It leaves out spread and DRA, which can only make it easier."""
    from podfit.questions.make_room.goal import Goal, evictions_for
    from podfit.rules.filters import Filters
    from podfit.rules.state import State
    from podfit.workloads.lookup import select_pods

    snapshot = cluster._snapshot
    waiting, filters, state = select_pods(snapshot, pods), snapshot.derive(Filters), State(snapshot)
    goal = Goal(snapshot, waiting, evictions_for(snapshot, waiting, [allow])[0], (), cost, allow == "move")
    classes = {}

    def class_of(pod):
        key = tuple(sorted(pod.profile.requests.items())), filters.eligible(pod, state).tobytes()
        # The only affinity in these clusters keeps a job's pods in one zone.
        key += (
            (pod.workload, tuple(filters.topologies(pod)[0].domain_of))
            if pod.profile.affinity
            else (None, ())
        )
        return classes.setdefault(key, len(classes))

    rooms = [Counter(node.allocatable) for node in snapshot.nodes]
    for room, residents in zip(rooms, snapshot.residents, strict=True):
        for pod in residents:
            room.subtract(pod.profile.requests)
    evictions = [
        (goal.costs[e], e.preempts, [(class_of(p), snapshot.node_by_name[p.node].index) for p in e.pods])
        for e in goal.evictions
    ]
    budgets = [([cut.gains.get(e, 0) for e in goal.evictions], cut.least) for cut in goal.budgets.values()]
    wanted = Counter(map(class_of, waiting))
    return goal, (list(classes), rooms, evictions, budgets, wanted)


def cp_sat(classes, rooms, evictions, budgets, wanted):
    """A Boolean for each eviction, and a count for each class and node. It runs in a process of its own."""
    from ortools.sat.python import cp_model

    started, model = time.monotonic(), cp_model.CpModel()
    evicted = [model.new_bool_var("") for _ in evictions]
    loads, leaving, wholes = defaultdict(list), defaultdict(list), [room.copy() for room in rooms]
    for term, (_, preempts, pods) in zip(evicted, evictions, strict=True):
        for k, node in pods:
            leaving[k] += [] if preempts else [term]
            for resource, amount in classes[k][0]:
                loads[node, resource].append((term, -amount))
                wholes[node][resource] += amount
    for k, (requests, eligible, _, zones) in enumerate(classes):
        picked = {zone: model.new_bool_var("") for zone in set(zones)}
        model.add_at_most_one(picked.values())
        counts, size = [], wanted[k] + len(leaving[k])
        for node, whole in enumerate(wholes):
            if eligible[node] and (most := min(size, *(whole[r] // n for r, n in requests))) > 0:
                counts.append(model.new_int_var(0, most, ""))
                if zones:
                    model.add(counts[-1] <= most * picked[zones[node]])
                for resource, amount in requests:
                    loads[node, resource].append((counts[-1], amount))
        model.add(cp_model.LinearExpr.sum(counts) == cp_model.LinearExpr.sum(leaving[k]) + wanted[k])
    for (node, resource), terms in loads.items():
        model.add(cp_model.LinearExpr.weighted_sum(*zip(*terms, strict=True)) <= rooms[node][resource])
    for gains, least in budgets:
        model.add(cp_model.LinearExpr.weighted_sum(evicted, gains) >= least)
    model.minimize(cp_model.LinearExpr.weighted_sum(evicted, [each[0] for each in evictions]))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = max(SECONDS - (time.monotonic() - started), 1)
    status = solver.status_name(solver.solve(model))
    return {"status": status, "cost": round(solver.objective_value)}


def section(shared):
    header("Work", "podfit", "Median", "Slowest", "CP-SAT", "Time", "kube-scheduler's preemption")
    training, trace = training_cluster(shared), filled_trace(shared)
    for work, (cluster, pods), allow, cost in (
        *(
            (f"`research/llama`, by `{allow}`", training, allow, "gpus")
            for allow in ("move", "preempt", "lift")
        ),
        ("The trace, by `move`: fewest pods", trace, "move", "pods"),
        ("The trace, by `move`: fewest GPUs", trace, "move", "gpus"),
    ):
        # A copy has none of the indexes that an earlier question built.
        runs = [measured(type(cluster)(*[_fresh(cluster)] * 2), pods, allow, cost) for _ in range(RUNS)]
        answer, times = runs[0][0], median_and_slowest(seconds for _, seconds in runs)
        unit, peer = {"gpus": "GPUs", "pods": "pods"}[cost], ["", ""]
        own = (
            f"{answer.cost} {unit}, bound {answer.lower_bound}"
            if answer.verdict == "feasible"
            else answer.verdict
        )
        if allow != "lift" and with_peers():
            goal, numbers = as_numbers(cluster, pods, allow, cost)
            found = apart("room.cp_sat", *numbers)
            price = f"{goal.measured(found['cost'])} {unit}, " * (found["status"] in ("OPTIMAL", "FEASIBLE"))
            peer = [price + found["status"].lower(), f"{found['seconds']:.2f} s"]
            assert (
                found["status"] != "OPTIMAL"
                or answer.cost is None
                or goal.measured(found["cost"]) <= answer.cost
            )
        baseline = "does not start them" if answer.baseline_cost is None else f"{answer.baseline_cost} {unit}"
        row(work, own + ", optimal" * answer.optimal, *times, *peer, baseline)


def _fresh(cluster):
    from podfit.workloads.resolve import resolve

    return resolve(cluster._snapshot.store)
