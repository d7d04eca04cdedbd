"""The longer runs against a live kube-scheduler. See docs/conformance.md."""

import argparse
import gzip
import json
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

import podfit as pf
from tests.rules.cases.many_pods import MANY_PODS
from tests.rules.cases.table import CASES
from tests.support.agreement import (
    RECORDED,
    fit_disagreements,
    formula_disagreements,
    mixed_cluster,
    observe,
    replay_answer,
)
from tests.support.control_plane import start_control_plane
from tests.support.corner_clusters import CORNERS
from tests.support.random_profiles import cluster_with_profiles
from tests.support.real_choices import compare_scores, observe_scores


def progress(items):
    return tqdm(items, disable=None)


def record(plane, seeds):
    cases = [observe(plane, name, make()) for name, make in CORNERS.items()]
    cases += [observe(plane, f"seed-{seed}", mixed_cluster(seed)) for seed in progress(seeds)]
    lines = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases)
    RECORDED.write_bytes(gzip.compress(lines.encode(), mtime=0))
    for case in cases:
        yield fit_disagreements(case), {"clusters": 1, "pods": len(case["fits"])}


def compare(plane, seeds):
    for seed in progress(seeds):
        case = observe(plane, f"seed-{seed}", mixed_cluster(seed))
        faults = fit_disagreements(case) + formula_disagreements(case)
        nodes = sum(each["kind"] == "Node" for each in case["objects"])
        counts = {
            "clusters": 1,
            "pods": len(case["fits"]),
            "pod and node pairs": len(case["fits"]) * nodes,
            "pairs that fit": sum(map(len, case["fits"].values())),
            "pods with a choice of alternatives": len(case["chosen"]),
        }
        yield faults, counts
        yield replayed(plane, case["name"], case["objects"], "exact" if seed % 3 == 0 else "auto")


def profiles(plane, seeds):
    """Seeded configurations: each pod's feasible nodes, a placement's replay, and for every third seed the scores."""
    for seed in progress(seeds):
        case = observe(plane, f"seed-{seed}", cluster_with_profiles(seed, pending=(5, 8)))
        fits = sum(map(len, case["fits"].values()))
        counts = {"clusters": 1, "pods": len(case["fits"]), "pairs that fit": fits}
        yield fit_disagreements(case) + formula_disagreements(case), counts
        yield replayed(plane, case["name"], case["objects"], "exact" if seed % 2 else "auto")
        if seed % 3 == 0:
            counts, faults = compare_scores(observe_scores(plane, seed, with_profiles=True))
            yield faults, counts


def table(plane, _):
    for name, case in progress([item for item in CASES.items() if not item[1].unchecked]):
        nodes = observe(plane, name, case.objects)["fits"]["default/p"]
        faults = [] if nodes == case.fits else [f"{name}: the table has {case.fits}, the scheduler {nodes}"]
        yield faults, {"named cases": 1}
    for name, (objects, _) in progress(MANY_PODS.items()):
        yield replayed(plane, name, objects, "auto")


def replayed(plane, name, objects, method):
    plan = pf.place(pf.from_objects(objects), method=method)
    faults = [f"{name}: {fault}" for fault in replay_answer(plane, objects, plan)]
    return faults, {"pods replayed": len(plan.placements), "devices replayed": len(plan.devices)}


def main():
    actions = {action.__name__: action for action in (compare, profiles, table, record)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("--seeds", type=int, default=100, help="how many clusters")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given, totals = parser.parse_args(), Counter()
    with (
        suppress(KeyboardInterrupt),  # A run that is stopped still gives its totals.
        tempfile.TemporaryDirectory() as folder,
        start_control_plane(Path(folder)) as plane,
    ):
        for faults, counts in actions[given.action](plane, range(given.first, given.first + given.seeds)):
            for fault in faults:
                tqdm.write(fault)
            totals.update(counts, disagreements=len(faults))
    for what, count in sorted(totals.items(), key=lambda item: item[0] == "disagreements"):
        print(f"{count:>7,} {what}")
    return 1 if totals["disagreements"] else 0


if __name__ == "__main__":
    sys.exit(main())
