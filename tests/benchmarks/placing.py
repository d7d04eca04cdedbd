"""The sections of `make bench` on placing pods: the trace, the size of a cluster, and the hard families."""

from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks import clusters
from tests.benchmarks.dumps import write_dump
from tests.benchmarks.harness import apart, header, median_and_slowest, row, with_peers

SEEDS, SAMPLES = 3, 9
HARD_SECONDS, HARD_SEEDS = 10, 2
SOLVERS = {
    "podfit": ("measures.check", {}),
    "CP-SAT": ("peers.cp_sat", {"maximise": False}),
    "naive Z3": ("peers.naive_z3", {}),
    "kube-scheduler": ("peers.kube_scheduler", {}),
}


def solvers(*names):
    return [name for name in names if name == "podfit" or with_peers()]


def solved(name, instance, seconds, **options):
    instance = instance.counting_gpus() if name.startswith("peers") else instance
    result = apart(name, instance, seconds, **options)
    instance.validate(result["placements"], result.get("devices", ()))
    if result.get("verdict") == "feasible" and not options.get("maximise"):
        assert len(result["placements"]) == len(instance.pending)
    return result


def seconds_in(result):
    return f"{result['seconds']:.2f} s" if "seconds" in result else ""


def placed(result):
    return f"{len(result['placements']):,} placed" + (
        f", bound {result['bound']:,}" if "bound" in result else ""
    )


def proved(results):
    counts = sorted({len(result["placements"]) for result in results})
    span = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
    return (
        f"{span} placed, {sum(len(r['placements']) == r['bound'] for r in results)} of {len(results)} proved"
    )


def podfit_row(work, question, instances, **options):
    results = [solved(f"measures.{question}", instance, 30, **options) for instance in instances]
    outcome = proved(results) if question == "place" else ", ".join({r["verdict"] for r in results})
    row(work, outcome, *median_and_slowest(result["seconds"] for result in results))


def orders(instance):
    return [instance, *(clusters.resampled(instance, seed) for seed in range(1, SEEDS))]


def trace(shared):
    header("Work", "Result", "Median", "Slowest")
    whole, devices = clusters.trace(shared), clusters.trace_with_devices(shared)
    podfit_row("`check`", "check", orders(whole))
    for words, spelling in (("tables", "tables"), ("manifests", "manifests"), ("bare manifests", "bare")):
        podfit_row(f"`place`, from {words}", "place", orders(whole), spelling=spelling)
    for words, nodes in (("the pods", 1), ("the pods and the nodes", 0.9)):
        samples = [clusters.resampled(whole, seed, 0.9, nodes) for seed in range(SAMPLES)]
        podfit_row(f"`place`, 90% of {words}", "place", samples)
    podfit_row("`place`, the first 5,000 pods", "place", orders(clusters.trace(shared, 5_000)))
    podfit_row("DRA: `check`", "check", orders(devices))
    podfit_row("DRA: `place`", "place", orders(devices))
    if not with_peers():
        return
    header("Work", "Solver", "Result", "Time")
    for work, instance in (("The trace", whole), ("With DRA devices", devices)):
        for solver in ("CP-SAT", "naive Z3"):
            result = solved(SOLVERS[solver][0], instance, 30, **SOLVERS[solver][1])
            row(f"{work}: does all fit?", solver, result["verdict"], seconds_in(result))
        result = solved("peers.cp_sat", instance, 60, maximise=True)
        row(f"{work}: the most pods", "CP-SAT", placed(result), seconds_in(result))


def verdicts(_):
    header("Different pods", "Result", "Median", "Slowest")
    for pods in (40, 120, 500, 2_000):
        kinds = ("cpu", "memory", "gpus", "pool")
        instances = [clusters.too_many(pods, seed, short_of) for seed, short_of in enumerate(kinds)]
        podfit_row(f"{pods:,}", "check_and_print", instances)


def scheduler(shared):
    if not with_peers():
        return
    header("Work", "Solver", "Result", "Time")
    result = solved("peers.kube_scheduler", clusters.trace(shared), 600)
    row("The trace: the most pods", "kube-scheduler", placed(result), seconds_in(result))


def questions(shared):
    header("Work", "Result", "Median", "Slowest")
    for work, name, *arguments in (
        ("`taints_to_lift`, 8 of 200 needed", "lift", shared, 8),
        ("`taints_to_lift`, all 200 needed", "lift", shared, 200),
        ("`consolidate`, `timeout=10`", "consolidate", shared),
    ):
        results = [apart(f"measures.{name}", *arguments, seed) for seed in range(SEEDS)]
        outcomes = "; ".join(dict.fromkeys(result["text"] for result in results))
        row(work, outcomes, *median_and_slowest(result["seconds"] for result in results))
    for work, name, *arguments in (
        ("A drain and a new verdict, 100 nodes", "edit_and_check", None),
        ("A drain and a new verdict, the trace", "edit_and_check", shared),
        ("Importing `load` and `check`", "importing"),
        ("From Ctrl-C to the prompt", "stopping", shared),
    ):
        row(work, "", *median_and_slowest(apart(f"measures.{name}", *arguments)["times"]))
    row("`timeout=` of 1 s and of 5 s", apart("measures.overrun", shared)["text"], "", "")


def at_size(nodes, seed):
    with TemporaryDirectory() as folder:
        instance, dump = clusters.busy(nodes, seed), Path(folder) / "dump.json"
        write_dump(instance, dump)
        result = apart("measures.at_size", dump, seed) | {"megabytes": dump.stat().st_size / 2**20}
    assert result["verdict"] == "feasible"
    instance.validate(result["placements"])
    return result


def size(_):
    header("Nodes", "JSON", "Load", "First `fit`", "Later `fit`", "`check`", "Peak memory")
    keys, medians = ("megabytes", "load", "first fit", "later fit", "check", "memory"), []
    for nodes in (500, 5_000):
        results = [at_size(nodes, seed) for seed in range(SEEDS)]
        for words, summed in (("median", median), ("slowest", max)):
            json, *times, memory = figures = [summed(result[key] for result in results) for key in keys]
            row(f"{nodes:,}, {words}", f"{json:,.0f} MB", *(f"{t:.3f} s" for t in times), f"{memory:,.0f} MB")
            medians += [figures] * (summed is median)
    row("Ratio of the medians", *(f"{large / small:.1f}" for small, large in zip(*medians, strict=True)))


def hard(_):
    entrants = {name: SOLVERS[name] for name in solvers(*SOLVERS)}
    header("Family", "Feasible, infeasible, open", *entrants)
    for family, make in clusters.HARD_FAMILIES.items():
        instances = [make(nodes, seed) for nodes in clusters.HARD_SIZES for seed in range(HARD_SEEDS)]
        truths, decided = Counter(), {solver: [] for solver in entrants}
        for instance in instances:
            results = {
                s: solved(name, instance, HARD_SECONDS, **options) for s, (name, options) in entrants.items()
            }
            verdicts = {result["verdict"] for result in results.values()} - {"unknown"}
            assert len(verdicts) <= 1, f"the solvers disagree on {family}"
            truths.update(verdicts or ["unknown"])
            for solver, result in results.items():
                decided[solver] += [result["seconds"]] * (result["verdict"] != "unknown")
        cells = (
            f"{len(t)} of {len(instances)}" + (f" ({', '.join(median_and_slowest(t))})" if t else "")
            for t in decided.values()
        )
        row(
            family.capitalize(),
            ", ".join(str(truths[v]) for v in ("feasible", "infeasible", "unknown")),
            *cells,
        )
