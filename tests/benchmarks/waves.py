"""The section `waves` of `make bench`: `drain_plan` on the hard clusters."""

import podfit as pf
from tests.benchmarks.displacing import objects_of
from tests.benchmarks.harness import apart, header, median_and_slowest, row
from tests.benchmarks.measures import timed
from tests.drain_plans.twin import replayed

SEEDS = (1, 4)


def planned(size, source, nodes, seconds):
    """`source` is a file, or the seed of an uneven cluster of this size."""
    cluster = pf.from_objects(objects_of(size, source)) if isinstance(source, int) else pf.load(source)
    answer, taken = timed(pf.drain_plan, cluster, nodes, timeout=seconds)
    replayed(cluster, answer)
    text = f"{answer.wave_count}, bound {answer.lower_bound}"
    text += f", {len(answer.blocked):,} nodes left" * (answer.verdict != "feasible")
    return {"text": text + ", not all simulated" * ("simulated" in answer.summary), "seconds": taken}


def section(shared):
    header("Nodes to service", "`timeout=`", "Waves", "Median", "Slowest")
    pool = "karpenter.sh/nodepool=serve-l40s"
    for work, size, name, nodes, seconds in (
        ("The 24 of the pool `serve-l40s` in `training-cluster`", None, "training-cluster", pool, 5),
        ("All of `uneven-200`", 200, "uneven-200", None, 10),
        ("All of `uneven-1000`", 1_000, "uneven-1000", None, 30),
    ):
        file = shared / f"hard/{name}.json.gz"
        sources = (file, *SEEDS) if size else (file,) * 3
        results = [apart("waves.planned", size, source, nodes, seconds) for source in sources]
        texts = [each["text"] for each in results]
        waves = texts[0] if len(set(texts)) == 1 else "; ".join(texts)
        row(work, f"{seconds} s", waves, *median_and_slowest(each["seconds"] for each in results))
