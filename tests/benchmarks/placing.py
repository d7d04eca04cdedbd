"""The sections of `make bench` on placing pods: the trace, the size of a cluster, and the hard families."""

from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks import clusters, racks
from tests.benchmarks.dumps import write_dump
from tests.benchmarks.harness import apart, header, row, with_peers

HARD_SECONDS, HARD_SEEDS, RACK_SEEDS = 10, 2, 3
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


def trace(shared):
    header("Work", "Solver", "Result", "Time")
    whole, devices = clusters.trace(shared), clusters.trace_with_devices(shared)
    for work, instance in (("The trace", whole), ("With DRA devices", devices)):
        for solver in solvers("podfit", "CP-SAT", "naive Z3"):
            result = solved(SOLVERS[solver][0], instance, 30, **SOLVERS[solver][1])
            row(f"{work}: does all fit?", solver, result["verdict"], seconds_in(result))
        result = solved("measures.place", instance, 30)
        row(f"{work}: the most pods", "podfit", placed(result), seconds_in(result))
        if with_peers():
            result = solved("peers.cp_sat", instance, 60, maximise=True)
            row(f"{work}: the most pods", "CP-SAT", placed(result), seconds_in(result))
    result = solved("measures.place", clusters.trace(shared, 5_000), 30)
    row("Its first 5,000: the most pods", "podfit", placed(result), seconds_in(result))


def scheduler(shared):
    if not with_peers():
        return
    header("Work", "Solver", "Result", "Time")
    result = solved("peers.kube_scheduler", clusters.trace(shared), 600)
    row("The trace: the most pods", "kube-scheduler", placed(result), seconds_in(result))


def questions(shared):
    header("Work", "Result", "Time")
    for work, name, *arguments in (
        ("`taints_to_lift`, 8 of 200 needed", "lift", shared, 8),
        ("`taints_to_lift`, all 200 needed", "lift", shared, 200),
        ("`consolidate`", "consolidate", shared),
        ("A drain and a new verdict, 100 nodes", "edit_and_check", None),
        ("A drain and a new verdict, the trace", "edit_and_check", shared),
        ("`import podfit`", "importing"),
        ("`timeout=` of 1 s and of 5 s", "overrun", shared),
        ("From Ctrl-C to the prompt", "stopping", shared),
    ):
        result = apart(f"measures.{name}", *arguments)
        row(work, result["text"], seconds_in(result))


def size(_):
    header("Nodes", "JSON", "Load", "First `fit`", "Later `fit`", "`check`", "Peak memory")
    keys, results = ("load", "first fit", "later fit", "check", "memory"), []
    for nodes in (500, 5_000):
        with TemporaryDirectory() as folder:
            instance, dump = clusters.busy(nodes), Path(folder) / "dump.json"
            write_dump(instance, dump)
            results.append(result := apart("measures.at_size", dump))
            assert result["verdict"] == "feasible"
            instance.validate(result["placements"])
            times = (f"{result[key]:.2f} s" for key in keys[:-1])
            row(f"{nodes:,}", f"{dump.stat().st_size / 2**20:,.0f} MB", *times, f"{result['memory']:,.0f} MB")
    row("Ratio", "", *(f"{results[1][key] / results[0][key]:.1f}" for key in keys))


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
            f"{len(t)} of {len(instances)}" + (f", in {sum(t):.1f} s" if t else "") for t in decided.values()
        )
        row(family, ", ".join(str(truths[v]) for v in ("feasible", "infeasible", "unknown")), *cells)


def groups(_):
    header("Jobs", "Proved", "Median CPU time", "Slowest")
    for family, shape in racks.FAMILIES.items():
        results = [apart("racks.place", racks.racks(seed, **shape), 60) for seed in range(RACK_SEEDS)]
        times, proved = [result["seconds"] for result in results], sum(r["optimal"] for r in results)
        row(family, f"{proved} of {RACK_SEEDS}", f"{median(times):.1f} s", f"{max(times):.1f} s")
