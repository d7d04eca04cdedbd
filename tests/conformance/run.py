"""The longer runs against a live kube-scheduler. See docs/conformance.md."""

import argparse
import gzip
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tqdm import tqdm

import podfit as pf
from tests.support.agreement import RECORDED, fit_disagreements, formula_disagreements, replay_answer
from tests.support.control_plane import start_control_plane
from tests.support.corner_clusters import CORNERS
from tests.support.random_clusters import random_cluster
from tests.support.real_scheduler import verdicts


def observe(plane, name, objects):
    return {"name": name, "objects": objects, **verdicts(plane, objects)}


def record(plane, seeds):
    cases = [observe(plane, name, make()) for name, make in CORNERS.items()]
    cases += [observe(plane, f"seed-{seed}", random_cluster(seed)) for seed in seeds]
    lines = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases)
    RECORDED.write_bytes(gzip.compress(lines.encode(), mtime=0))
    return 0


def compare(plane, seeds):
    totals = Counter()
    for seed in seeds:
        case = observe(plane, f"seed-{seed}", random_cluster(seed))
        plan = pf.place(pf.from_objects(case["objects"]))
        faults = [f"{case['name']}: {fault}" for fault in replay_answer(plane, case["objects"], plan)]
        faults += fit_disagreements(case) + formula_disagreements(case)
        for fault in faults:
            tqdm.write(fault)
        totals.update(
            {
                "clusters": 1,
                "pods": len(case["fits"]),
                "pod and node pairs": len(case["fits"]) * sum(o["kind"] == "Node" for o in case["objects"]),
                "pairs that fit": sum(map(len, case["fits"].values())),
                "pods with a choice of alternatives": len(case["chosen"]),
                "pods replayed": len(plan.placements),
                "devices replayed": len(plan.devices),
                "disagreements": len(faults),
            }
        )
    for what, count in totals.items():
        print(f"{count:>7,} {what}")
    return 1 if totals["disagreements"] else 0


def main():
    actions = {"compare": compare, "record": record}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("--seeds", type=int, default=300, help="how many clusters")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    given = parser.parse_args()
    seeds = tqdm(range(given.first, given.first + given.seeds), disable=None)
    with tempfile.TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        return actions[given.action](plane, seeds)


if __name__ == "__main__":
    sys.exit(main())
