"""Edits, names and evictions that concern a whole job, and objects as people type them."""

import pytest

import podfit as pf
from tests.support import build
from tests.support import queues as k
from tests.support.workloads import with_metadata
from tests.workloads import operators

NODES = [build.node(f"n{n}", 8) for n in range(2)]


def started(manifest):
    cluster = pf.from_objects([*NODES, manifest])
    return cluster.bind(pf.place(cluster))


def states(cluster):
    return dict(cluster.pods.group_by("state").len().rows())


@pytest.mark.parametrize(
    ("make", "size", "after"),
    [
        (operators.job_set, 3, {"pending": 7}),
        (operators.pytorch_job, 1, {"pending": 2}),
        (operators.pytorch_job, 3, {"running": 3, "pending": 1}),
        (operators.leader_worker_set, 1, {"running": 3}),
        (operators.ray_cluster, 1, {"running": 3}),
    ],
)
def test_scaling_restarts_a_job_that_is_made_anew_or_loses_a_worker(make, size, after):
    assert states(started(with_metadata(make(2), uid="x")).scale("default/x", size)) == after


def test_a_new_worker_template_replaces_the_leaders_too():
    cluster = started(operators.leader_worker_set())
    assert states(cluster.apply(operators.leader_worker_set(cpu=2))) == {"pending": 6}


@pytest.mark.parametrize("name", ["default/g", "default/podgroup/g"])
def test_a_group_can_be_named(name):
    group = build.manifest("PodGroup", "g", "scheduling.x-k8s.io/v1alpha1", "default", spec={"minMember": 2})
    members = [build.pod(f"p{n}", labels={"scheduling.x-k8s.io/pod-group": "g"}) for n in range(2)]
    cluster = pf.from_objects([*NODES, group, *members, build.pod("other", 99)])
    assert pf.check(cluster, pods=name).placements["pod"].sort().to_list() == ["default/p0", "default/p1"]
    assert pf.fit(cluster, name).verdict == "feasible"


def test_a_network_topology_that_is_not_tested_is_no_all_clear():
    job = operators.volcano_job()
    job["spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    assert pf.check(pf.from_objects([*NODES, job])).alert == "incomplete"


DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}


@pytest.mark.parametrize(
    ("limit", "rules", "fails"),
    [
        (0, [], True),
        (0, [{"action": "Ignore", **DISRUPTED}], False),
        (6, [{"action": "FailJob", **DISRUPTED}], True),
        (6, [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}], False),
        (6, [{"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}], True),
        (0, [{"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}}], True),
    ],
)
def test_a_pod_failure_policy_decides_whether_an_eviction_fails_the_job(limit, rules, fails):
    job = operators.manifest("Job", "batch/v1", **operators.job_template("w")["spec"], backoffLimit=limit)
    job["spec"]["podFailurePolicy"] = {"rules": rules}
    cluster = pf.from_objects([*NODES, job, operators.running("x-1", job, "w", on="n0")])
    assert ("job-fails" in {each.code for each in pf.check(cluster.drain("n0")).caveats}) == fails


@pytest.mark.parametrize(("quota", "status"), [(2, "admissible"), (1, "never")])
def test_a_cron_jobs_next_run_waits_for_the_queue_of_its_job_template(quota, status):
    cron_job = operators.cron_job(2)
    cron_job["spec"]["jobTemplate"]["metadata"] = {"labels": {k.LABEL: "q"}}
    cluster = k.cluster_of(NODES, k.flavor("a"), k.queue("q", k.cpus(a=quota))).apply(cron_job)
    assert pf.check(cluster, pods="default/x").queued["status"].item() == status


def test_an_admission_that_states_no_usage_is_charged_its_pod_set():
    job, *pods = k.running("old", ["n0", "n0"], 2)
    record = k.record(job, "a")
    del record["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
    cluster = k.cluster_of(NODES, k.flavor("a"), k.queue("q", k.cpus(a=8)), job, pods, record)
    assert cluster.queues["used"].item() == 4


def test_a_typed_status_may_repeat_words_of_the_spec():
    queue, local = k.queue("q", k.cpus(a=8), used=k.cpus(a=3))
    queue["status"]["flavorsUsage"] = queue["status"]["flavorsReservation"]
    serving = operators.leader_worker_set() | {"status": {"replicas": 2, "readyReplicas": 2}}
    cluster = k.cluster_of(NODES, k.flavor("a"), queue, local, serving)
    assert (cluster.queues["used"].item(), cluster.groups.height) == (3, 2)


def test_a_preempted_member_takes_its_group_with_it():
    job = operators.pytorch_job(1)
    members = [
        operators.running(f"x-{role}-0", job, role, on=on) for role, on in (("master", "a"), ("worker", "b"))
    ]
    high = build.manifest("PriorityClass", "high", "scheduling.k8s.io/v1", value=1)
    urgent = build.pod("p", priorityClassName="high")
    answer = pf.simulate(
        pf.from_objects([build.node("a", 1), build.node("b", 1), job, *members, high, urgent])
    )
    assert "restarts default/x: 2 pods" in answer.summary
    assert "starts only part of `default/x`" in answer.summary


def test_evicting_a_ray_head_is_no_all_clear():
    ray = operators.ray_cluster(0)
    head = operators.running("x-head", ray, "lead", {"ray.io/node-type": "head"}, on="n0")
    assert pf.check(pf.from_objects([*NODES, ray, head]).drain("n0")).alert == "disruptive"


def test_headroom_counts_whole_replicas_of_a_leader_worker_set_from_its_pods_alone():
    def member(name, owner):
        above = operators.manifest("StatefulSet", "apps/v1", owner)
        return operators.running(name, above, "worker", {operators.LWS + "name": "x"}, on="n0")

    pods = [member("x-0", "x"), member("x-0-1", "x-0"), member("x-0-2", "x-0")]
    assert pf.headroom(pf.from_objects([*NODES, *pods]), "default/x").count == 13 // 3


def test_headroom_of_a_job_that_is_not_in_the_input_names_the_worker_that_it_copies():
    job = operators.mpi_job()
    pods = [operators.running(name, job, "any", on="n0") for name in ("x-launcher", "x-worker-0")]
    assert (
        "14 copies of `default/x-worker-0`"
        in pf.headroom(pf.from_objects([*NODES, *pods]), "default/x").summary
    )


def test_a_pod_group_that_lacks_pods_is_not_said_to_lack_room():
    pod = build.pod("p", labels={k.LABEL: "q", "kueue.x-k8s.io/pod-group-name": "g"})
    pod = with_metadata(pod, annotations={"kueue.x-k8s.io/pod-group-total-count": "2"})
    cluster = k.cluster_of(NODES, k.flavor("a"), k.queue("q", k.cpus(a=8)), pod)
    row = pf.check(cluster, pods="default/g").queued.row(0, named=True)
    assert (row["status"], row["reason"]) == ("stopped", "Only 1 of the 2 pods of its group exist.")
