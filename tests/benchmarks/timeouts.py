"""The section `timeouts` of `make bench`: how long each question takes, as a share of its `timeout=`."""

from statistics import median

import podfit as pf
from podfit.cluster.cluster import Cluster, baseline_of, snapshot_of
from podfit.model.snapshot import Snapshot
from podfit.workloads.resolve import _memo
from tests.benchmarks import clusters
from tests.benchmarks.harness import apart, header, row
from tests.benchmarks.measures import timed
from tests.support import build

WORKLOAD = "default/w0"
_PLAIN = (
    *("check", "place", "simulate", "evictions", "races", "taint_study", "consolidate", "make_room"),
    *("nodes_to_add", "taints_to_lift", "taints_to_keep", "taints_to_break"),
)


def questions(cluster, before):
    """Returns each question's function, arguments and options. `before` is the cluster before its edits."""
    every_tenth = [node.name for node in snapshot_of(cluster).nodes[1::10]]
    return {name: (getattr(pf, name), [cluster], {}) for name in _PLAIN} | {
        "fit": (pf.fit, [cluster, WORKLOAD], {}),
        "headroom": (pf.headroom, [cluster, WORKLOAD], {}),
        "tolerating": (pf.taints_to_lift, [cluster], {"by": "tolerating"}),
        "taints_to_reserve": (pf.taints_to_reserve, [cluster, WORKLOAD], {"evict": True}),
        "rollout": (pf.rollout, [cluster, build.workload("new", 50)], {}),
        "drain_plan": (pf.drain_plan, [cluster, every_tenth], {}),
        "diff": (pf.diff, [before, cluster], {}),
    }


QUESTIONS = [*questions(*[pf.from_objects([build.node("n0")])] * 2)]


def drained(cluster, zone):
    """Returns the cluster with every ninth node tainted, and the zone drained."""
    ninth = [node.name for node in snapshot_of(cluster).nodes[::9]]
    return cluster.taint(ninth, "team=x:NoSchedule").drain({build.ZONE: zone})


def busy(nodes):
    """Returns the cluster of the section `size`, with a controller for every pod, and the workload to ask about."""
    objects = clusters.busy(nodes).manifests()
    for pod in objects[nodes:]:
        app = pod["metadata"]["labels"]["app"]
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
    return pf.from_objects([*objects, build.workload("w0", 20, kind="ReplicaSet")])


def _cold(snapshot):
    """Returns the snapshot as loading leaves it, without the indexes that questions have built since."""
    fields = snapshot.store, snapshot.nodes, snapshot.pods, snapshot.claims, snapshot.volume_claims
    fresh = Snapshot(*fields, snapshot.gaps)
    fresh._derived[_memo] = snapshot.derive(_memo)
    return fresh


def share(name, cluster, timeout):
    """Returns the answer, and the share of its timeout that the call took."""
    before = _cold(baseline_of(cluster))
    fresh = Cluster(_cold(snapshot_of(cluster)) if cluster.changes else before, before, cluster.changes)
    question, arguments, options = questions(fresh, Cluster(before, before))[name]
    answer, taken = timed(question, *arguments, **options, timeout=timeout)
    return answer, taken / timeout


def shares(file, zone, timeout):
    cluster = pf.load(file) if file else busy(5_000)
    cluster = drained(cluster, zone) if zone else cluster
    return {"shares": {name: share(name, cluster, timeout)[1] for name in QUESTIONS}}


def section(shared):
    header("Cluster", "`timeout=`", "Median", "Slowest", "Over 110%")
    for work, *arguments in (
        ("`uneven-1000`, a zone drained", shared / "hard/uneven-1000.json.gz", "z0", 2),
        ("5,000 nodes", None, None, 2),
        ("5,000 nodes, a zone drained", None, "a", 5),
    ):
        found = apart("timeouts.shares", *arguments)["shares"]
        late = ", ".join(f"`{name}`" for name, taken in found.items() if taken > 1.1) or "None"
        row(work, f"{arguments[-1]} s", f"{median(found.values()):.0%}", f"{max(found.values()):.0%}", late)
