"""What keeps a node, and what evicts a pod: the reference faults, and others of their kinds."""

import pytest

import podfit as pf
from podfit.asking.staying import pod_stays
from tests.support import build
from tests.support.build import HOST, ZONE, node
from tests.support.needs import shared_folder
from tests.support.workloads import budget, deployed, owned, pod_in, with_metadata

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
POOL = {"karpenter.sh/nodepool": "p"}
AUTOSCALER = build.workload("cluster-autoscaler", 0, namespace="kube-system")


def fault(name):
    return pf.load(shared_folder() / "faults" / name)


def coded(answer, code):
    return " ".join(each for each in answer.caveats if getattr(each, "code", "") == code)


def member(kind="ReplicaSet", annotations=None, **spec):
    return with_metadata(owned(build.pod("p", on="a", **spec), kind, "set"), annotations=annotations or {})


def emptying_a(*objects, labels=None):
    cluster = pf.from_objects([node("a", labels=labels), node("b", labels=labels), *objects])
    return pf.consolidate(cluster, candidates="a")


def test_a_budget_over_a_job_keeps_its_node():
    cluster = fault("budget-over-job.json")
    answer = pf.consolidate(cluster, candidates="e")
    assert answer.removable_nodes == []
    assert "`e/job/j` has no scale subresource" in answer.kept["reason"][0]
    assert "never ends. The budget cannot be computed" in coded(cluster.drain("e"), "drain-blocked")


def test_a_pod_in_phase_pending_ignores_its_budget():
    assert pf.consolidate(fault("budget-pending-pod.json"), candidates="g").removable_nodes == ["g"]


def test_a_drain_names_all_its_blockers():
    answer = pf.check(fault("drain-blockers.yaml").drain("n0"))
    assert "shop/lone-0" in coded(answer, "ownerless-pods")
    assert "shop/scratch-0" in coded(answer, "emptydir-data")
    assert "budget shop/gate" in coded(answer, "drain-blocked")


def test_a_drain_counts_the_rounds_of_a_budget():
    cluster = pf.from_objects(
        [node("a"), node("b"), *deployed("web", "aaa"), budget("web", maxUnavailable=2)]
    )
    assert "takes 2 rounds" in coded(cluster.drain("a"), "drain-waits")


def test_a_taint_is_not_held_up_by_a_budget():
    cluster = pf.from_objects([node("a"), node("b"), *deployed("web", "a"), budget("web", minAvailable=1)])
    codes = [
        [each.code for each in cluster.disrupt("a", "terminating", effect=effect).caveats]
        for effect in ("NoExecute", "NoSchedule")
    ]
    assert [{"budget-ignored", "drain-blocked"} & set(each) for each in codes] == [
        {"budget-ignored"},
        {"drain-blocked"},
    ]


def test_a_drain_waits_for_an_unreachable_node():
    cluster = pf.from_objects([node("a", taints=["node.kubernetes.io/unreachable:NoSchedule"]), member()])
    assert "no kubelet ends 1 pod" in coded(cluster.drain("a"), "drain-unreachable")


def test_a_budget_with_no_status_over_a_custom_controller_is_a_caveat():
    answer = emptying_a(member("Cluster", labels={"app": "db"}), budget("db", maxUnavailable=1))
    assert "`default/cluster/set` has a scale subresource" in coded(answer, "budget-needs-scale")


def test_a_pod_gives_every_reason_to_stay():
    pod = with_metadata(build.pod("p", on="a", labels={"app": "x"}), annotations={SAFE: "false"})
    cluster = pf.from_objects([node("a"), pod, budget("x", minAvailable=1)])
    causes = [stay.cause for stay in pod_stays(cluster._snapshot, pod_in(cluster, "p"))]
    assert causes == ["do-not-disrupt", "ownerless pod", "disruption budget"]


@pytest.mark.parametrize(
    ("annotations", "stays"),
    [
        *(({"karpenter.sh/do-not-disrupt": v}, True) for v in ("true", "3h", "1h60m1s", "2.5h")),
        *(({"karpenter.sh/do-not-disrupt": v}, False) for v in ("false", "2h", "900ms", "1d", "-5h", "0s")),
        ({SAFE: "on-completion"}, True),
        ({SAFE: "true"}, False),
    ],
)
def test_annotations_on_a_pod_that_is_two_hours_old(annotations, stays):
    pod = member(annotations=annotations) | {"status": {"startTime": "2026-01-01T10:00:00Z"}}
    clock = with_metadata(build.manifest("Namespace", "new"), creationTimestamp="2026-01-01T12:00:00Z")
    assert emptying_a(pod, clock).removable_nodes == ([] if stays else ["a"])


def test_a_duration_lasts_where_the_start_is_unknown():
    assert emptying_a(member(annotations={"karpenter.sh/do-not-disrupt": "1s"})).removable_nodes == []


def test_cluster_autoscaler_keeps_a_system_pod():
    answer = pf.consolidate(fault("autoscaler-system-pod.yaml"), candidates="n0")
    assert "cluster-autoscaler keeps 1 node" in coded(answer, "autoscaler-keeps")
    assert "`kube-system/stats-0` is a kube-system pod" in coded(answer, "autoscaler-keeps")


SCRATCH = [{"name": "tmp", "emptyDir": {}}]


@pytest.mark.parametrize(
    ("pod", "words"),
    [
        (member(), ""),
        (member(volumes=SCRATCH), "local storage in `tmp`"),
        (member(volumes=[{"name": "logs", "hostPath": {"path": "/l"}}]), "local storage in `logs`"),
        (member(volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}]), ""),
        (member(volumes=SCRATCH, annotations={f"{SAFE}-local-volumes": "x,tmp"}), ""),
        (member(volumes=SCRATCH, annotations={SAFE: "true"}), ""),
        (member("SparkApplication"), "belongs to a SparkApplication"),
    ],
)
def test_what_cluster_autoscaler_keeps(pod, words):
    said = coded(emptying_a(pod, AUTOSCALER), "autoscaler-keeps")
    assert (words in said, bool(said)) == (True, bool(words))
    assert not coded(emptying_a(pod), "autoscaler-keeps")


@pytest.mark.parametrize(
    ("objects", "labels", "words"),
    [
        ([member()], {"karpenter.sh/registered": "true"}, "not initialized"),
        (
            [member(labels={"app": "x"}) | {"status": {"phase": "Pending"}}, budget("x", minAvailable=1)],
            {"karpenter.sh/initialized": "true"},
            "the budget `default/x` covers",
        ),
    ],
)
def test_what_karpenter_keeps_is_not_in_its_baseline(objects, labels, words):
    answer = emptying_a(*objects, labels=POOL | labels)
    assert (answer.removable_nodes, answer.baseline_nodes) == (["a"], [])
    assert words in coded(answer, "autoscaler-keeps")


def test_karpenter_heeds_a_soft_spread():
    answer = pf.consolidate(fault("soft-spread-consolidate.yaml"))
    assert (len(answer.removable_nodes), answer.baseline_nodes) == (2, [])


def preferred(side, **term):
    return {"affinity": {side: {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, **term}]}}}


def among_pods(side, key):
    return preferred(
        side, podAffinityTerm={"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": key}
    )


def on_node(name):
    return preferred(
        "nodeAffinity", preference={"matchExpressions": [{"key": HOST, "operator": "In", "values": [name]}]}
    )


@pytest.mark.parametrize(
    ("spec", "goes"),
    [
        (among_pods("podAntiAffinity", HOST), False),
        (among_pods("podAntiAffinity", ZONE), True),
        (among_pods("podAffinity", HOST), True),
        (on_node("a"), False),
        (on_node("b"), True),
        (on_node("absent"), True),
        ({"topologySpreadConstraints": [build.spread("web", HOST)]}, False),
        (
            {"topologySpreadConstraints": [build.spread("web", HOST, 2, whenUnsatisfiable="ScheduleAnyway")]},
            True,
        ),
    ],
)
def test_karpenter_drops_only_a_preference_that_a_new_node_would_not_meet(spec, goes):
    answer = emptying_a(*deployed("web", "ab", **spec), labels={ZONE: "z"})
    assert (answer.removable_nodes, answer.baseline_nodes) == (["a"], ["a"] * goes)


@pytest.mark.parametrize(("seconds", "due"), [(3600, [25]), (5, [25]), (None, [])])
def test_a_running_timer_keeps_its_first_time(seconds, due):
    answer = pf.evictions(
        fault("running-timer.json").tolerate("t/longer", "repair:NoExecute", seconds=seconds)
    )
    assert answer.pods.filter(pod="t/longer")["seconds"].to_list() == due
    assert bool(coded(answer, "timer-already-runs")) == bool(due)


def test_the_kubelet_evicts_under_pressure():
    answer = pf.evictions(fault("pressure-evicted.yaml"))
    assert answer.summary.startswith("`n0` is under disk pressure, so the kubelet may evict 1 pod")
    assert "No running pod is evicted" not in answer.summary
    assert coded(answer, "node-pressure")


@pytest.mark.parametrize(("priority", "is_exposed"), [("", True), ("system-node-critical", False)])
def test_pressure_spares_critical_pods(priority, is_exposed):
    short = node("a", taints=["node.kubernetes.io/memory-pressure:NoSchedule"])
    answer = pf.evictions(pf.from_objects([short, member(priorityClassName=priority)]))
    assert ("memory pressure" in answer.summary) == is_exposed


def test_dead_nodes_count_in_a_spread():
    rows = pf.sweep(fault("zone-loss.yaml"), lose="zone", workers=0, progress=False)
    assert rows["verdict"].to_list() == ["feasible"] * 3
    for summary, caveats in rows.select("summary", "caveats").iter_rows():
        assert summary.startswith("While the dead nodes are still there, topology spread strands 1 pod")
        assert "nodeTaintsPolicy: Honor" in caveats[0]


@pytest.mark.parametrize(
    ("options", "strands"), [({}, True), ({"nodeTaintsPolicy": "Honor"}, False), ({"skew": 2}, False)]
)
def test_a_dead_node_strands_a_pod_only_where_it_counts(options, strands):
    spread = [build.spread("web", HOST, **options)]
    cluster = pf.from_objects(
        [node("a"), node("b"), *deployed("web", "ab", topologySpreadConstraints=spread)]
    )
    rows = pf.sweep(cluster, lose="node", workers=0, progress=False)
    assert ["dead nodes" in summary for summary in rows["summary"]] == [strands] * 2
