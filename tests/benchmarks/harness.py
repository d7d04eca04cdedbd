"""What the sections of `make bench` share: runs in a new process, and the rows of a Markdown table."""

import gzip
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from statistics import median

WITHOUT_PEERS = "PODFIT_BENCH_WITHOUT_PEERS"


def with_peers():
    """Whether this run also times the other solvers, which take most of a whole run's time."""
    return not os.environ.get(WITHOUT_PEERS)


def hard_objects(shared, name):
    """The objects of one cluster in the shared folder `hard/`."""
    return json.loads(gzip.decompress((shared / f"hard/{name}.json.gz").read_bytes()))["items"]


def _call(name, arguments, options):
    module, function = name.split(".")
    function = getattr(import_module(f"tests.benchmarks.{module}"), function)
    started = time.monotonic()
    result = function(*arguments, **options)
    return result if module == "measures" else {"seconds": time.monotonic() - started} | result


def apart(name, *arguments, **options):
    """Calls "module.function" of this folder in a new process, and returns the dictionary that it gives.

    So no run warms another's caches, and OR-Tools' HiGHS does not meet podfit's.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, name, arguments, options).result()


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def median_and_slowest(times):
    """The two cells that sum up the seconds of several runs."""
    times = list(times)
    return f"{median(times):.2f} s", f"{max(times):.2f} s"
