"""`nodes_to_add` beside CP-SAT and Karpenter's method. Each solver is imported only in the process that runs it."""

import csv
import time
from collections import Counter
from decimal import Decimal
from random import Random

from tests.benchmarks.harness import apart, hard_objects, header, median_and_slowest, row, with_peers

GPU, POOL, ZONE = "nvidia.com/gpu", "karpenter.sh/nodepool", "topology.kubernetes.io/zone"
COLUMNS = {"price": "usd_per_hour", "cpu": "alloc_cpu", "memory": "alloc_memory", GPU: "nvidia_gpus"}
CATALOG, TRACE = "catalog/aws-us-east-1.csv", "traces/openb_pod_list_gpuspec33.csv"
PODS, SLOTS, MICRO, SEEDS = 1_000, 250, 10**6, 3


def section(shared):
    header("Work", "Solver", "Result", "Median", "Slowest")
    for work, name, seconds, *options in (
        ("`research/llama`, within its NodePool's limit", "llama", 5, True),
        ("`research/llama`, without that limit", "llama", 5, False),
        ("The trace's first 1,000 pods, on an empty cluster", "trace", 15),
    ):
        results = [apart(f"remedies.{name}", shared, seconds, seed, *options) for seed in range(SEEDS)]
        ours = max(results, key=lambda result: result["cost"] or 0)
        row(work, "podfit", in_words(ours), *median_and_slowest(result["seconds"] for result in results))
        if with_peers():
            peer = apart("remedies.cp_sat", seconds, **ours["problem"])
            row("", "CP-SAT", in_words(peer), f"{peer['seconds']:.2f} s", "")
            if ours["cost"] or peer["cost"]:
                assert "infeasible" not in {ours["verdict"], peer["verdict"]}
            if ours["cost"] and peer["cost"]:
                assert peer["cost"] >= ours["bound"] - 1e-6
        if baseline := ours["baseline"]:
            row("", "Karpenter's method", f"{baseline:,.2f}", "", "")


def in_words(result):
    cost, bound = result["cost"], result["bound"]
    if not cost:
        return "No solution" if result["verdict"] == "unknown" else result["verdict"].capitalize()
    return f"{cost:,.2f}, bound {bound:,.2f}"


def _asked(cluster, shared, seconds, **options):
    from podfit import nodes_to_add

    started = time.monotonic()
    answer = nodes_to_add(cluster, shared / CATALOG, columns=COLUMNS, timeout=seconds, **options)
    costs = {"cost": answer.cost, "bound": answer.lower_bound, "baseline": answer.baseline_cost}
    return answer, costs | {"verdict": answer.verdict, "seconds": time.monotonic() - started}


def _rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def _types(shared):
    """By name: the price in millionths, and the room in millicores, Mi, GPUs and pods."""
    return {
        each["name"]: (
            int(Decimal(each["usd_per_hour"]) * MICRO),
            (
                int(each["alloc_cpu"][:-1]),
                int(each["alloc_memory"][:-2]),
                int(each["nvidia_gpus"]),
                int(each["pods"]),
            ),
        )
        for each in _rows(shared / CATALOG)
    }


def trace(shared, seconds, seed):
    import polars as pl

    import podfit as pf

    sizes = {"cpu": ("cpu_milli", "m"), "memory": ("memory_mib", "Mi"), GPU: "num_gpu"}
    nodes, pods = pl.DataFrame(schema={"name": str, "cpu": int}), pl.read_csv(shared / TRACE).head(PODS)
    pods = pods.sample(fraction=1, shuffle=True, seed=seed) if seed else pods
    answer, result = _asked(pf.from_tables(nodes, pods, pod_columns=sizes), shared, seconds)
    needs = {
        f"default/{each['name']}": (int(each["cpu_milli"]), int(each["memory_mib"]), int(each["num_gpu"]), 1)
        for each in _rows(shared / TRACE)[:PODS]
    }
    types, paid = _types(shared), 0
    assert set(answer.placements["pod"]) == set(needs)
    for (name,), here in answer.placements.group_by("node"):
        price, room = types[
            answer.cluster._snapshot.node_by_name[name].labels["node.kubernetes.io/instance-type"]
        ]
        assert all(sum(needs[pod][r] for pod in here["pod"]) <= room[r] for r in range(len(room)))
        paid += price
    assert paid <= round(answer.cost * MICRO)
    kept = []
    for price, room in sorted(types.values()):
        kept += [] if any(all(map(int.__ge__, other, room)) for _, other in kept) else [(price, room)]
    return result | {"problem": {"pods": Counter(needs.values()), "types": kept, "slots": SLOTS}}


def llama(shared, seconds, seed, is_limited):
    """The peer is given only the pool that the job selects, and the one type that has its network devices."""
    import podfit as pf

    objects = hard_objects(shared, "training-cluster")
    [pool] = [
        each for each in objects if each["kind"] == "NodePool" and each["metadata"]["name"] == "train-h100"
    ]
    limit = int(pool["spec"]["limits"][GPU] if is_limited else pool["spec"].pop("limits")[GPU])
    cluster = pf.from_objects(Random(seed).sample(objects, len(objects)) if seed else objects)
    _, result = _asked(cluster, shared, seconds, pods="research/llama")
    snapshot, resources = cluster._snapshot, ("cpu", "memory", GPU, "pods")
    members = [node for node in snapshot.nodes if node.labels.get(POOL) == "train-h100"]

    def free(node, daemons_only=False):
        pods = [pod for pod in snapshot.residents[node.index] if pod.is_daemon or not daemons_only]
        return tuple(
            node.allocatable[r] - sum(pod.profile.requests.get(r, 0) for pod in pods) for r in resources
        )

    problem = {
        "pods": Counter(tuple(pod.profile.requests[r] for r in resources) for pod in snapshot.pending),
        "types": [(_types(shared)["p5.48xlarge"][0], free(members[0], daemons_only=True))],
        "slots": (limit - sum(node.allocatable[GPU] for node in members)) // 8 if is_limited else 16,
        "nodes": [(free(node), node.labels[ZONE]) for node in members if not node.source.spec.unschedulable],
    }
    return result | {"problem": problem}


def cp_sat(seconds, pods, types, slots, nodes=()):
    """Each slot chooses a type or none, in order of price. Of today's `nodes`, those of only one zone take pods."""
    from ortools.sat.python import cp_model

    started, model = time.monotonic(), cp_model.CpModel()
    table = [(0, 0, 0, 0, 0), *((price, *room) for price, room in types)]
    zones = {zone: model.new_bool_var("") for _, zone in nodes}
    model.add_at_most_one(zones.values())
    rooms, prices = [[amount * zones[zone] for amount in room] for room, zone in nodes], []
    for _ in range(slots):
        price, *room = (model.new_int_var(0, max(column), "") for column in zip(*table, strict=True))
        model.add_allowed_assignments([price, *room], table)
        model.add(not prices or price <= prices[-1])
        rooms.append(room)
        prices.append(price)
    seats = [{needs: model.new_int_var(0, count, "") for needs, count in pods.items()} for _ in rooms]
    for room, here in zip(rooms, seats, strict=True):
        for resource, amount in enumerate(room):
            model.add(sum(needs[resource] * count for needs, count in here.items()) <= amount)
    for needs, count in pods.items():
        model.add(sum(here[needs] for here in seats) == count)
    model.minimize(sum(prices))
    solver = cp_model.CpSolver()
    solver.parameters.max_time_in_seconds = max(seconds - (time.monotonic() - started), 0.01)
    solver.parameters.num_workers = 8
    status = solver.solve(model)
    is_found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return {
        "verdict": "feasible" if is_found else "infeasible" if status == cp_model.INFEASIBLE else "unknown",
        "cost": solver.objective_value / MICRO if is_found else None,
        "bound": solver.best_objective_bound / MICRO,
        "seconds": time.monotonic() - started,
    }
