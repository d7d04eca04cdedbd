"""The section `waves` of `make bench`: `drain_plan` on the hard clusters."""

import podfit as pf
from tests.benchmarks.harness import apart, header, row
from tests.benchmarks.measures import timed
from tests.drain_plans.twin import replayed

CASES = (
    (
        "The pool `serve-l40s` of `training-cluster`",
        "training-cluster",
        "karpenter.sh/nodepool=serve-l40s",
        5,
    ),
    ("All of `uneven-200`", "uneven-200", None, 30),
    ("All of `uneven-1000`", "uneven-1000", None, 60),
)


def planned(file, nodes, seconds):
    cluster = pf.load(file)
    answer, taken = timed(pf.drain_plan, cluster, nodes, timeout=seconds)
    replayed(cluster, answer)
    text = f"{answer.verdict}: {len(answer.waves):,} nodes in {answer.wave_count} waves, bound {answer.lower_bound}"
    return {"text": text + ", not all simulated" * ("simulated" in answer.summary), "seconds": taken}


def section(shared):
    header("Work", "Result", "Time")
    for work, name, nodes, seconds in CASES:
        result = apart("waves.planned", shared / f"hard/{name}.json.gz", nodes, seconds)
        row(work, result["text"], f"{result['seconds']:.2f} s")
