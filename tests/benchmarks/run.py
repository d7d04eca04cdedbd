"""`make bench`: prints the tables of docs/performance.md. Name sections to run only those."""

import argparse
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks import clusters, racks
from tests.benchmarks.dumps import write_dump
from tests.support.needs import shared_folder

HARD_SECONDS, HARD_SEEDS, RACK_SEEDS = 10, 2, 3
SOLVERS = {
    "podfit": ("measures.check", {}),
    "CP-SAT": ("peers.cp_sat", {"maximise": False}),
    "naive Z3": ("peers.naive_z3", {}),
    "kube-scheduler": ("peers.kube_scheduler", {}),
}


def _call(name, arguments, options):
    module, function = name.split(".")
    function = getattr(import_module(f"tests.benchmarks.{module}"), function)
    started = time.monotonic()
    result = function(*arguments, **options)
    return result if module == "measures" else {"seconds": time.monotonic() - started} | result


def apart(name, *arguments, **options):
    """In a new process, so that no run warms another's caches, and OR-Tools' HiGHS does not meet podfit's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, name, arguments, options).result()


def solved(name, instance, seconds, **options):
    instance = instance.counting_gpus() if name.startswith("peers") else instance
    result = apart(name, instance, seconds, **options)
    instance.validate(result["placements"], result.get("devices", ()))
    if result.get("verdict") == "feasible" and not options.get("maximise"):
        assert len(result["placements"]) == len(instance.pending)
    return result


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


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
        for solver in ("podfit", "CP-SAT", "naive Z3"):
            result = solved(SOLVERS[solver][0], instance, 30, **SOLVERS[solver][1])
            row(f"{work}: does all fit?", solver, result["verdict"], seconds_in(result))
        result = solved("measures.place", instance, 30)
        row(f"{work}: the most pods", "podfit", placed(result), seconds_in(result))
        result = solved("peers.cp_sat", instance, 60, maximise=True)
        row(f"{work}: the most pods", "CP-SAT", placed(result), seconds_in(result))
    result = solved("measures.place", clusters.trace(shared, 5_000), 30)
    row("Its first 5,000: the most pods", "podfit", placed(result), seconds_in(result))


def scheduler(shared):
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
    header("Family", "Feasible, infeasible, open", *SOLVERS)
    for family, make in clusters.HARD_FAMILIES.items():
        instances = [make(nodes, seed) for nodes in clusters.HARD_SIZES for seed in range(HARD_SEEDS)]
        truths, decided = Counter(), {solver: [] for solver in SOLVERS}
        for instance in instances:
            results = {
                s: solved(name, instance, HARD_SECONDS, **options) for s, (name, options) in SOLVERS.items()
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


def room(shared):
    import_module("tests.benchmarks.room").section(shared, apart, header, row)


def remedies(shared):
    import_module("tests.benchmarks.remedies").section(shared, apart, header, row)


def waves(shared):
    import_module("tests.benchmarks.waves").section(shared, apart, header, row)


SECTIONS = {
    section.__name__: section
    for section in (trace, scheduler, questions, size, hard, groups, room, remedies, waves)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    for section in parser.parse_args().sections or SECTIONS:
        SECTIONS[section](shared_folder())
