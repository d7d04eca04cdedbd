"""The section `timeouts` of `make bench`: how long each question takes, as a share of its `timeout=`."""

import time
from statistics import median

import podfit as pf
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.snapshot import Snapshot
from tests.benchmarks import clusters
from tests.benchmarks.harness import apart, header, row
from tests.support import build


def _every_tenth(cluster):
    return [node.name for node in snapshot_of(cluster).nodes[1::10]]


def _plain(name, **options):
    return lambda cluster, _before, _workload, timeout: getattr(pf, name)(cluster, timeout=timeout, **options)


def _of_workload(name, **options):
    return lambda cluster, _, workload, timeout: getattr(pf, name)(
        cluster, workload, timeout=timeout, **options
    )


QUESTIONS = {
    **{
        name: _plain(name)
        for name in (
            *(
                "check",
                "place",
                "taints_to_lift",
                "make_room",
                "nodes_to_add",
                "taints_to_keep",
                "taints_to_break",
            ),
            *("evictions", "consolidate", "simulate", "taint_study", "races"),
        )
    },
    **{name: _of_workload(name) for name in ("fit", "headroom")},
    "tolerating": _plain("taints_to_lift", by="tolerating"),
    "taints_to_reserve": _of_workload("taints_to_reserve", evict=True),
    "rollout": lambda cluster, _, __, timeout: pf.rollout(
        cluster, build.workload("new", 50), timeout=timeout
    ),
    "drain_plan": lambda cluster, _, __, timeout: pf.drain_plan(
        cluster, _every_tenth(cluster), timeout=timeout
    ),
    "diff": lambda cluster, before, _, timeout: pf.diff(before, cluster, timeout=timeout),
}
"""Each takes the cluster, the cluster before its edits, a workload and the timeout."""


def drained(cluster, zone):
    """Returns the cluster with every ninth node tainted, and the zone drained."""
    ninth = [node.name for node in snapshot_of(cluster).nodes[::9]]
    return cluster.taint(ninth, "team=x:NoSchedule").drain({build.ZONE: zone})


def _cold(cluster):
    """Returns the cluster without the indexes that earlier questions have built."""
    snapshot = snapshot_of(cluster)
    fields = snapshot.store, snapshot.nodes, snapshot.pods, snapshot.claims, snapshot.volume_claims
    fresh = Snapshot(*fields, snapshot.gaps)
    fresh._derived.update(
        (build, kept) for build, kept in snapshot._derived.items() if build.__name__ == "_memo"
    )
    return Cluster(fresh, cluster._baseline if cluster.changes else fresh, cluster.changes)


def shares(file, zone, timeout):
    before = pf.load(file) if file else pf.from_objects(clusters.busy(5_000).manifests())
    cluster, found = drained(before, zone) if zone else before, {}
    for name in pf.__all__:
        getattr(pf, name)
    for name, ask in QUESTIONS.items():
        fresh, started = _cold(cluster), time.process_time()
        ask(fresh, before, "default/w0" if file else "default/new-0", timeout)
        found[name] = (time.process_time() - started) / timeout
    return {"shares": found}


def section(shared):
    header("Cluster", "`timeout=`", "Median", "Longest", "Over 110%")
    uneven = shared / "hard/uneven-1000.json.gz"
    for work, *arguments in (
        ("`uneven-1000`, a zone drained", uneven, "z0", 1),
        ("5,000 nodes", None, None, 2),
        ("5,000 nodes, a zone drained", None, "a", 5),
    ):
        found = apart("timeouts.shares", *arguments)["shares"]
        late = ", ".join(f"`{name}`" for name, share in found.items() if share > 1.1) or "None"
        row(work, f"{arguments[-1]} s", f"{median(found.values()):.0%}", f"{max(found.values()):.0%}", late)
