"""`simulate` against a live kube-scheduler: its scores and its victims. See docs/simulation.md."""

import argparse
import gzip
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from tests.support import real_choices as real
from tests.support.control_plane import start_control_plane

CLUSTERS_AT_ONCE = 20


def observe(plane, first, scored_pods, full_clusters):
    scored, full = [], []
    with tqdm(total=scored_pods + full_clusters, disable=None) as progress:
        while sum(bool(turn["scores"]) for case in scored for turn in case["turns"]) < scored_pods:
            scored.append(real.observe_scores(plane, first + len(scored)))
            progress.update(sum(bool(turn["scores"]) for turn in scored[-1]["turns"]))
        seeds = range(first, first + full_clusters)
        for start in range(0, len(seeds), CLUSTERS_AT_ONCE):
            full += (batch := real.observe_victims(plane, seeds[start : start + CLUSTERS_AT_ONCE]))
            progress.update(len(batch))
    return scored, full


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=500, help="at least how many pods to score")
    parser.add_argument("--clusters", type=int, default=200, help="how many full clusters to preempt in")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--record", action="store_true", help="replace the results that the tests read")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, start_control_plane(Path(folder)) as plane:
        scored, full = observe(plane, given.first, given.pods, given.clusters)
    for path, cases in (
        ((real.RECORDED_SCORES, scored), (real.RECORDED_VICTIMS, full)) if given.record else ()
    ):
        lines = "".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases)
        path.write_bytes(gzip.compress(lines.encode(), mtime=0))
    results = [*map(real.compare_scores, scored), *map(real.compare_victims, full)]
    faults = [fault for _, found in results for fault in found]
    print(*faults, sep="\n")
    for what, count in sum((counts for counts, _ in results), Counter()).items():
        print(f"{count:>7,} {what}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
