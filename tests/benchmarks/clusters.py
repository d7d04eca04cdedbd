"""The benchmarks' inputs. The trace is real. Its devices and taints, and all the other clusters, are synthetic."""

import csv
from itertools import combinations, pairwise
from random import Random

from tests.benchmarks.instances import Instance, Machine, Task
from tests.support.trace import trace_files


def trace(shared, first=None):
    nodes, pods = (list(csv.DictReader(path.read_text().splitlines())) for path in trace_files(shared))

    def amounts(row, gpus):
        return int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])

    def models(row):
        return tuple(dict.fromkeys(filter(None, row["gpu_spec"].split("|"))))

    return Instance(
        [Machine(row["sn"], amounts(row, "gpu"), row["model"]) for row in nodes],
        [Task(row["name"], amounts(row, "num_gpu"), models(row)) for row in pods[:first]],
    )


def trace_with_devices(shared, first=None):
    """2% of the GPUs are tainted."""
    plain = trace(shared, first)
    gpus = [(machine.name, number) for machine in plain.machines for number in range(machine.room[2])]
    tainted = set(Random(0).sample(gpus, len(gpus) // 50))
    machines = [
        m._replace(tainted_gpus=frozenset(n for n in range(m.room[2]) if (m.name, n) in tainted))
        for m in plain.machines
    ]
    return Instance(machines, plain.tasks, as_devices=True)


def resampled(instance, seed, tasks=1.0, machines=1.0):
    """A random share of the tasks and of the machines. They get new names, since podfit orders nodes by name."""
    random = Random(seed)

    def some(items, share, prefix):
        chosen = random.sample(items, round(len(items) * share))
        return [item._replace(name=f"{prefix}-{number:04}") for number, item in enumerate(chosen)]

    return instance._replace(
        tasks=some(instance.tasks, tasks, "pod"), machines=some(instance.machines, machines, "node")
    )


def busy(nodes, seed=0):
    """30 running pods a node, in apps of 50. For every 5 nodes one more waits, in apps of 20.

    Every waiting pod, and a fifth of the running ones, spreads over zones and keeps off its own app's nodes.
    """
    random = Random(seed)
    machines = [
        Machine(f"node-{n:04}", (64_000, 262_144, 8 * (n % 4 == 0)), zone="abc"[n % 3]) for n in range(nodes)
    ]

    def app(name, is_careful, gpus=0):
        needs = (random.randrange(100, 3_000, 50), random.randrange(128, 12_000, 64), gpus)
        return Task(name, needs, (), name, frozenset([name] if is_careful else ()), is_careful)

    tasks = []
    for number in range(nodes * 30 // 50):
        model = app(f"app-{number}", number % 5 == 0)
        hosts = (machines[(number * 50 + n) % nodes].name for n in range(50))
        tasks += [model._replace(name=f"{model.app}-{n}", on=host) for n, host in enumerate(hosts)]
    for number in range(nodes // 100):
        model = app(f"new-{number}", True, (0, 1, 0, 4)[number % 4])
        tasks += [model._replace(name=f"{model.app}-{n}") for n in range(20)]
    return Instance(machines, tasks)


def _equal_machines(count):
    return [Machine(f"node-{n:03}", (64_000, 262_144, 0)) for n in range(count)]


def all_different(nodes, seed):
    """Random sizes, drawn until the next would take the cluster past 96% of its CPU or its memory."""
    random, tasks, machines = Random(seed), [], _equal_machines(nodes)
    while True:
        task = Task(f"pod-{len(tasks)}", (random.randint(3_000, 30_000), random.randint(12_000, 123_000), 0))
        if any(sum(t.needs[r] for t in (*tasks, task)) > 0.96 * nodes * machines[0].room[r] for r in (0, 1)):
            return Instance(machines, tasks)
        tasks.append(task)


def nearly_full(nodes, seed):
    """99% of each node, cut at random into 3 to 6 pods. So there is a placement."""
    random, sizes, machines = Random(seed), [], _equal_machines(nodes)
    for machine in machines:
        pieces, parts = random.randint(3, 6), []
        for whole in (int(room * 0.99) for room in machine.room[:2]):
            cuts = [0, *sorted(random.sample(range(1, whole), pieces - 1)), whole]
            parts.append([high - low for low, high in pairwise(cuts)])
        sizes += zip(*parts, [0] * pieces, strict=True)
    random.shuffle(sizes)
    return Instance(machines, [Task(f"pod-{n}", needs) for n, needs in enumerate(sizes)])


def whole_numbers(nodes, seed):
    """Eight sizes from a fifth to three fifths of a node, up to 99% of the CPU. In fractions they always fit."""
    random, tasks = Random(seed), []
    sizes = [(random.randrange(12_800, 38_400, 100), random.randint(20_000, 90_000), 0) for _ in range(8)]
    while sum(task.needs[0] for task in tasks) + (needs := random.choice(sizes))[0] <= 0.99 * nodes * 64_000:
        tasks.append(Task(f"pod-{len(tasks)}", needs))
    return Instance(_equal_machines(nodes), tasks)


def interlocking(nodes, seed):
    """Apps of 1 to 3 small pods. Each avoids itself and, at random, half of the others."""
    random, apps = Random(seed), [f"app-{n}" for n in range(nodes * 3 // 2)]
    avoids = {app: {app} for app in apps}
    for first, second in combinations(apps, 2):
        avoids[first] |= {second} if random.random() < 0.5 else set()
    tasks = [
        Task(f"{app}-{n}", (1_000, 1_024, 0), (), app, frozenset(avoids[app]))
        for app in apps
        for n in range(random.randint(1, 3))
    ]
    return Instance(_equal_machines(round(len(tasks) / (1.3 + 0.62 * len(apps) ** 0.47))), tasks)


def too_many(pods, seed, short_of="cpu"):
    """Pods that all differ, and need 5% more "cpu", "memory" or "gpus" than there is, or more cpu than their "pool"."""
    random, nodes = Random(seed), pods // 4
    tasks = [
        Task(
            f"pod-{n}",
            (random.randint(3_000, 30_000), random.randint(12_000, 100_000), random.choice((1, 2, 4))),
        )
        for n in range(pods)
    ]
    if short_of == "pool":
        tasks = [task._replace(models=("a",) if n % 2 else ()) for n, task in enumerate(tasks)]
    scarce = {"cpu": 0, "memory": 1, "gpus": 2, "pool": 0}[short_of]
    totals = [sum(task.needs[r] for task in tasks if task.models or short_of != "pool") for r in range(3)]
    room = tuple(int(total / (1.05 if r == scarce else 0.7) / nodes) for r, total in enumerate(totals))
    machines = [Machine(f"node-{n:03}", room, "a") for n in range(nodes)]
    if short_of == "pool":
        machines = [
            Machine(f"node-{n:03}", tuple(2 * r for r in room), "abb"[n % 3]) for n in range(nodes // 2 * 3)
        ]
    return Instance(machines, tasks)


HARD_FAMILIES = {
    "all pods different": all_different,
    "99% full": nearly_full,
    "infeasible only in whole numbers": whole_numbers,
    "interlocking anti-affinity": interlocking,
}
HARD_SIZES = (10, 20, 40, 80)
