"""The section `tainting` of `make bench`: lifting and tolerating after a zone's drain, and reserving with evictions."""

import podfit as pf
from podfit.cluster.cluster import snapshot_of
from tests.benchmarks.displacing import objects_of, without
from tests.benchmarks.harness import apart, header, median_and_slowest, row
from tests.benchmarks.instances import Instance
from tests.benchmarks.measures import timed
from tests.benchmarks.nearly_empty import nearly_empty

NODES, UNEVEN_SEEDS, EMPTY_SEEDS = 1_000, (1, 4), range(20, 28)


def fix(source, by, seconds):
    """With `by="tolerating"`, every ninth node is tainted too."""
    objects, drained = objects_of(NODES, source), {f"n{n}" for n in range(0, NODES, 3)}
    tainted = {f"n{n}" for n in range(0, NODES, 9)} if by == "tolerating" else set()
    cluster = pf.from_objects(objects).drain(sorted(drained))
    cluster = cluster.taint(sorted(tainted), "team=x:NoSchedule") if tainted else cluster
    answer, taken = timed(pf.taints_to_lift, cluster, by=by, timeout=seconds)
    if answer.verdict != "feasible":
        return {"text": answer.verdict, "seconds": taken}
    # The validator's spread knows nothing of taints.
    tasks = [task._replace(spreads=task.spreads and not tainted) for task in without(objects, drained).tasks]
    instance = Instance(without(objects, ()).machines, tasks)
    instance.validate(answer.placements.select("pod", "node").rows())
    assert len(answer.placements) == len(instance.pending)
    lifted = set(answer.taints["target"]) if by == "lifting" else set()
    tolerated = set(answer.tolerations.select("workload", "key").rows())
    for node, workload in answer.placements.select("node", "workload").rows():
        assert node not in drained - lifted or (workload, "node.kubernetes.io/unschedulable") in tolerated
        assert node not in tainted or (workload, "team") in tolerated
    bound = answer.summary.partition("at least ")[2].partition(" ")[0]
    proof = ", proved" if answer.optimal else f", bound {bound}" * bool(bound)
    return {"text": f"{answer.cost:g}{proof}", "seconds": taken}


def reserve(source):
    """Asks for each workload that has pods."""
    cluster = nearly_empty(source) if isinstance(source, int) else pf.load(source)
    pods, times, proved = snapshot_of(cluster).pods.values(), [], 0
    for workload in sorted({pod.workload for pod in pods if not pod.is_daemon}):
        answer, taken = timed(pf.taints_to_reserve, cluster, workload, evict=True, timeout=10)
        for node, placed in answer.placements.select("node", "workload").rows():
            assert placed != workload or node in answer.reserved
        proved += answer.optimal or answer.verdict == "infeasible"
        times.append(taken)
    return {"proved": proved, "times": times}


def section(shared):
    header("Work", "`timeout=`", "Results", "Median", "Slowest")
    sources = (shared / "hard/uneven-1000.json.gz", *UNEVEN_SEEDS)
    for by, seconds in (("lifting", 5), ("tolerating", 2), ("tolerating", 10)):
        results = [apart("tainting.fix", source, by, seconds) for source in sources]
        times = median_and_slowest(each["seconds"] for each in results)
        row(f"`taints_to_lift`, {by}", f"{seconds} s", "; ".join(each["text"] for each in results), *times)
    for work, sources in (("the file", [shared / "hard/nearly-empty.json.gz"]), ("other seeds", EMPTY_SEEDS)):
        results = [apart("tainting.reserve", source) for source in sources]
        times = [taken for each in results for taken in each["times"]]
        proved = f"{sum(each['proved'] for each in results)} of {len(times)} proved"
        row(f"`taints_to_reserve`, {work}", "10 s", proved, *median_and_slowest(times))
