"""Reading Kueue's objects, counting what is admitted, and saying why a job waits."""

import pickle

import pytest

import podfit as pf
from tests.support import build
from tests.support import queues as k
from tests.workloads import operators

NODES = [
    build.node(f"{pool}{n}", 4, labels={"pool": pool, "rack": f"{pool}{n}"}) for pool in "ab" for n in (1, 2)
]
FLAVORS = [k.flavor(pool, {"pool": pool}) for pool in "ab"]
RACKS = [
    k.topology("t", "rack", build.HOST),
    *(k.flavor(pool, {"pool": pool}, topologyName="t") for pool in "ab"),
]
OLD = k.running("old", ["a1", "a1"], 2)


def cluster_of(*parts, flavors=FLAVORS):
    return k.cluster_of(NODES, flavors, *parts)


def standing(cluster, name="default/j"):
    return pf.check(cluster, pods=name).queued.row(0, named=True)


def codes(answer):
    return {each.code for each in answer.caveats} - {"missing-pods", "workloads-without-pods"}


def used(cluster):
    return cluster.queues["used"].to_list()


def test_a_queued_job_is_held_even_if_its_manifest_is_not_suspended():
    cluster = cluster_of(k.queue("q", k.cpus(a=8))).apply(k.job("j", 2, suspend=False))
    assert cluster.pods["state"].to_list() == ["held", "held"]
    assert pf.check(cluster).alert == "incomplete"
    answer = pf.check(cluster, pods="default/j")
    assert (answer.verdict, answer.alert, answer.caveats) == ("feasible", None, ())
    assert answer.summary.endswith("`default/j` has quota and room in `a`.")


def test_a_new_job_joins_the_queue_named_default():
    job = k.job("j", 2, suspend=False)
    del job["metadata"]["labels"]
    cluster = cluster_of(k.queue("default", k.cpus(a=1)), job, build.workload("web", 1))
    assert standing(cluster)["status"] == "never"
    assert cluster.pods.filter(state="pending")["pod"].to_list() == ["default/web-new-1"]


@pytest.mark.parametrize(
    ("spec", "job", "status", "words"),
    [
        ({}, {"size": 9}, "never", "It needs 9 cpu of `a`, and `q` can get at most 8."),
        (
            {},
            {"size": 5},
            "quota",
            "with 4 available: `q` has 8 and uses 4. That quota is held by `default/old` (4)",
        ),
        ({}, {"size": 1, "cpu": 4, "nodeSelector": {"rack": "a1"}}, "room", "`q` has enough quota of `a`"),
        ({}, {"memory": "1Gi"}, "never", "has no quota for memory"),
        ({}, {"nodeSelector": {"pool": "b"}}, "never", "`a` has labels that"),
        ({}, {"notes": {"kueue.x-k8s.io/podset-required-topology": "rack"}}, "never", "`a` has no topology"),
        ({}, {"to": "other"}, "never", "no LocalQueue `default/other`"),
        ({"namespaceSelector": None}, {}, "never", "admits no namespace"),
        ({"namespaceSelector": {"matchLabels": {"team": "x"}}}, {}, "never", "does not match `default`"),
        ({"resourceGroups": k.groups(k.cpus(a=8, c=8))}, {}, "never", "no ResourceFlavor `c`"),
        (
            {"resourceGroups": k.groups({"a": {"cpu": 8, "pods": 3}})},
            {"size": 2},
            "quota",
            "2 pods of `a`, with 1",
        ),
        ({"cohortName": "loop"}, {}, "never", "its own ancestor"),
        ({"stopPolicy": "Hold"}, {}, "stopped", "has the stopPolicy Hold"),
    ],
)
def test_why_a_job_has_not_started(spec, job, status, words):
    others = [build.manifest("Namespace", "default"), k.cohort("loop", parent="loop")]
    found = standing(cluster_of(k.queue("q", k.cpus(a=8), **spec), others, OLD, k.job("j", **job)))
    assert (found["status"], words in found["reason"]) == (status, True), found


def test_a_flavors_taints_must_be_tolerated_and_its_topology_must_have_the_level():
    tainted = [k.flavor("a", nodeTaints=[build.taint("spot:NoSchedule")]), FLAVORS[1]]
    queue, tolerant = k.queue("q", k.cpus(a=8, b=8)), k.job("j", tolerations=[{"operator": "Exists"}])
    assert standing(cluster_of(queue, k.job("j"), flavors=tainted))["flavors"] == ["b"]
    assert standing(cluster_of(queue, tolerant, flavors=tainted))["flavors"] == ["a"]
    zonal = k.job("j", notes={"kueue.x-k8s.io/podset-preferred-topology": "zone"})
    assert "has no level `zone`" in standing(cluster_of(queue, zonal, flavors=RACKS))["reason"]
    assert standing(cluster_of(queue, k.job("j"), flavors=[*RACKS[:2], FLAVORS[1]]))["flavors"] == ["b"]


@pytest.mark.parametrize(("group", "verdict"), [(None, "feasible"), ("both", "infeasible")])
def test_pod_sets_take_their_own_flavors_unless_they_are_grouped(group, verdict):
    job = operators.job_set(1, 1, "j")
    job["metadata"]["labels"] = {k.LABEL: "q"}
    for each in job["spec"]["replicatedJobs"] if group else ():
        each["template"]["spec"]["template"]["metadata"]["annotations"] = {
            "kueue.x-k8s.io/podset-group-name": group
        }
    assert pf.check(cluster_of(k.queue("q", k.cpus(a=1, b=1)), job), pods="default/j").verdict == verdict


def test_each_replica_of_a_leader_worker_set_is_admitted_by_itself():
    serving = operators.leader_worker_set(2, 3)
    serving["metadata"]["labels"] = {k.LABEL: "q"}
    answer = pf.place(cluster_of(k.queue("q", k.cpus(a=5)), serving), pods="default/x")
    assert (len(answer.placements), sorted(answer.queued["status"])) == (3, ["admissible", "quota"])
    room = pf.headroom(cluster_of(k.queue("q", k.cpus(a=11)), serving), "default/x")
    assert (room.count, room.optimal) == (0, True)
    room = pf.headroom(cluster_of(k.queue("q", k.cpus(a=6, b=5)), serving), "default/x")
    assert (room.count, room.limit.endswith("3 cpu of `b`, with 2 available.")) == (1, True)


def test_gated_pods_wait_as_their_group():
    labels, gates = (
        {k.LABEL: "q", "kueue.x-k8s.io/pod-group-name": "g"},
        [{"name": "kueue.x-k8s.io/admission"}],
    )
    pods = [build.pod(f"p{n}", labels=labels, schedulingGates=gates) for n in range(3)]
    assert standing(cluster_of(k.queue("q", k.cpus(a=2)), pods), "default/p0")["status"] == "never"


@pytest.mark.parametrize("has_record", [False, True])
@pytest.mark.parametrize(("status", "others"), [(None, 0), (4, 0), (7, 3)])
def test_usage_counts_once_and_follows_edits(has_record, status, others, tmp_path):
    queue = k.queue("q", k.cpus(a=8), used=status and k.cpus(a=status))
    cluster = cluster_of(queue, OLD, [k.record(OLD[0], "a")] * has_record, k.job("j", 5))
    assert used(cluster) == used(cluster.drain("a1")) == [4 + others]
    assert ("usage-from-pods" in codes(pf.check(cluster, pods="default/j"))) == (
        not has_record and not status
    )
    assert used(cluster.scale("default/old", 1)) == [2 + others]
    cluster.delete("default/old").save(tmp_path / "freed.json")
    freed = pf.load(tmp_path / "freed.json")
    assert (used(freed), standing(freed)["status"]) == ([others], "admissible")
    grown = cluster.scale("default/old", 5)
    assert (used(grown), standing(grown, "default/old")["status"]) == ([4 + others], "quota")
    assert pf.headroom(cluster, "default/old").count == (4 - others) // 2


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"reclaimablePods": [{"name": "main", "count": 1}]}, 2),
        ({"conditions": [{"type": "Finished", "status": "True"}]}, 0),
    ],
)
def test_a_workload_whose_job_is_not_in_the_input_holds_what_it_has_not_given_back(status, expected):
    assert used(cluster_of(k.queue("q", k.cpus(a=8)), k.record(OLD[0], "a", status=status))) == [expected]


def test_an_admitted_job_that_is_still_suspended_does_not_pay_twice():
    job = k.job("j", 8, hour=1)
    cluster = cluster_of(
        k.queue("q", k.cpus(a=8, b=8), admissionChecks=["provision"]), job, k.record(job, "b")
    )
    answer = pf.check(cluster, pods="default/j")
    assert (answer.queued["flavors"].to_list(), codes(answer)) == ([["b"]], {"admission-checks"})


@pytest.mark.parametrize(
    "domains",
    [
        {"domains": [{"values": [node], "count": 1} for node in ("a1", "a2")]},
        {
            "slices": [
                {
                    "domainCount": 2,
                    "valuesPerLevel": [{"individual": {"prefix": "a", "roots": ["1", "2"]}}],
                    "podCounts": {"universal": 1},
                }
            ]
        },
    ],
)
@pytest.mark.parametrize("method", ["auto", "exact"])
def test_room_that_an_admitted_job_is_owed_is_not_free(domains, method):
    half = k.running("old", ["a1"], 3, size=2)
    record = k.record(half[0], "a", topologyAssignment={"levels": [build.HOST], **domains})
    for size, verdict in ((2, "feasible"), (3, "infeasible")):
        cluster = cluster_of(k.queue("q", k.cpus(a=99)), half, record, k.job("j", size), flavors=RACKS)
        assert pf.check(cluster, pods="default/j", method=method).verdict == verdict


def test_an_admitted_job_with_no_topology_competes_for_room():
    cluster = cluster_of(
        k.queue("q", k.cpus(a=99), used=k.cpus(a=6)),
        k.running("old", ["a1"], 3, size=2, nodeSelector={"pool": "a"}),
        k.job("j", 3),
    )
    assert codes(pf.check(cluster, pods="default/j")) == {"admitted-first"}
    assert pf.check(cluster, pods=["default/j", "default/old"]).verdict == "infeasible"


@pytest.mark.parametrize(
    ("preemption", "lender", "preempts"),
    [
        ({}, 6, []),
        ({"reclaimWithinCohort": "Any"}, 6, ["default/old"]),
        ({"reclaimWithinCohort": "LowerPriority"}, 6, []),
        ({"reclaimWithinCohort": "Any"}, 4, []),
    ],
)
def test_a_queue_reclaims_only_its_own_quota(preemption, lender, preempts):
    own = k.queue("q", k.cpus(a=lender), cohortName="c", preemption=preemption)
    borrower = k.queue("r", k.cpus(a=8 - lender - 1), cohortName="c")
    found = standing(cluster_of(own, borrower, k.running("old", ["a1"], 4, to="r"), k.job("j", 5)))
    assert (found["status"], found["held_by"], found["preempts"]) == ("quota", ["default/old"], preempts)


@pytest.mark.parametrize(
    ("spec", "ahead", "flavors", "expected"),
    [
        ({}, 0, FLAVORS, {"first-flavor"}),
        ({}, 0, RACKS, set()),
        ({"queueingStrategy": "StrictFIFO"}, 99, RACKS, {"head-of-line"}),
        ({}, 99, RACKS, set()),
        ({"resourceGroups": k.groups(k.cpus(b=8))}, 1, RACKS, {"queue-order"}),
    ],
)
def test_what_kueues_own_way_may_miss(spec, ahead, flavors, expected):
    earlier = [k.record(k.job("first", ahead, hour=1))] * bool(ahead)
    queue = k.queue("q", k.cpus(a=8, b=8), **spec)
    cluster = cluster_of(
        queue, build.pod("filler", on="a1"), earlier, k.job("j", 2, 4, hour=2), flavors=flavors
    )
    answer = pf.check(cluster, pods="default/j")
    assert (answer.queued["flavors"].to_list(), codes(answer)) == ([["b"]], expected)
    assert ("Kueue's own order" in answer.summary) == bool(expected)
    assert codes(pf.fit(cluster, "default/j")) == expected


def test_a_bound_job_takes_its_flavor_and_its_quota():
    flavors = [
        k.flavor("a", {"pool": "a"}, tolerations=[{"key": "gpu", "operator": "Exists"}]),
        k.flavor("b"),
    ]
    cluster = cluster_of(k.queue("q", k.cpus(a=3, b=2)), k.job("j", 2), k.serving("d", 3), flavors=flavors)
    cluster = cluster.cordon(["b1", "b2"])
    bound = cluster.bind(pf.check(cluster, pods=["default/j", "default/d"]))
    assert (used(bound), set(bound.pods["state"])) == ([3, 2], {"running"})
    assert len(pf.evictions(bound.taint("pool=a", "gpu:NoExecute")).pods) == 2


def test_a_resource_quota_that_would_refuse_an_admitted_jobs_pods_blocks_it():
    quota = build.manifest("ResourceQuota", "few", namespace="default", spec={"hard": {"pods": "2"}})
    cluster = cluster_of(k.queue("q", k.cpus(a=8)), quota, k.job("j", 3), k.job("k", 2))
    assert [pf.check(cluster, pods=name).alert for name in ("default/j", "default/k")] == ["blocked", None]


def test_a_rollout_under_kueue_is_no_all_clear():
    cluster = cluster_of(k.queue("q", k.cpus(a=0)), OLD)
    answer = pf.rollout(cluster, k.serving("d", 1))
    assert (answer.alert, "queued-rollout" in codes(answer)) == ("incomplete", True)


def test_headroom_says_where_kueue_would_fill_a_flavor_beyond_its_room():
    answer = pf.headroom(cluster_of(k.queue("q", k.cpus(a=20, b=3)), k.serving("d", 0)), "default/d")
    assert (answer.count, codes(answer)) == (11, {"first-flavor"})


def test_the_formula_has_the_quota():
    cluster = cluster_of(k.queue("q", k.cpus(a=3)), k.job("j", 2), k.job("k", 2))
    verdicts = [
        pf.formula(cluster, pods=pods).check().verdict for pods in ("default/j", ["default/j", "default/k"])
    ]
    assert verdicts == ["feasible", "infeasible"]


@pytest.mark.parametrize(
    ("kept", "code"), [(0, "missing-queue"), (1, "missing-queue"), (2, "partial-queues")]
)
def test_partial_objects_are_never_a_silent_all_clear(kept, code):
    answer = pf.check(cluster_of(k.queue("q", k.cpus(a=8))[:kept], k.job("j"), flavors=[]), pods="default/j")
    assert (answer.verdict, codes(answer), answer.alert) == ("feasible", {code}, "incomplete")


def test_the_partial_dump_of_a_training_cluster(shared):
    cluster = pf.load(shared / "hard/training-cluster.json.gz")
    assert cluster.queues.select("nominal", "used", "available").rows() == [(256, 305, 0)]
    answer = pf.headroom(cluster, "research/eval-0", pods=[])
    assert (answer.count, {"partial-queues", "usage-from-pods"} <= codes(answer)) == (0, True)


def test_v1beta1_and_snapshots_read_alike_and_keep_no_environment(tmp_path):
    record = k.record(k.running("old", ["a1"], 4)[0], "a")
    record["spec"]["podSets"][0]["template"] = operators.template("old", 4)
    objects = [*k.queue("q", k.cpus(a=4), cohort="c"), *k.queue("r", k.cpus(a=3), cohort="c"), record]
    cluster = cluster_of([each | {"apiVersion": "kueue.x-k8s.io/v1beta1"} for each in objects], k.job("j", 3))
    cluster.save(path := tmp_path / "snapshot.json")
    assert "s3cret" not in path.read_text()
    for each in (cluster, pf.load(path), pickle.loads(pickle.dumps(cluster))):
        assert (each.caveats, each.queues["available"].to_list()) == ((), [3, 3])
        assert "borrows 3 cpu" in standing(each)["reason"]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"resourceGroups": k.groups(k.cpus(a="many"))}, r"resources\[0\].nominalQuota"),
        ({"resourceGroups": k.groups(k.cpus(a=(1, -1)))}, "borrowingLimit"),
        ({"resourceGroups": k.groups(k.cpus(a=1), k.cpus(b=1))}, r"resourceGroups\[1\].coveredResources"),
        ({"resourceGroups": k.groups({"a": {"cpu": 1}, "b": {"memory": 1}})}, r"flavors\[1\].resources"),
        ({"stopPolicy": "hold"}, "spec.stopPolicy"),
    ],
)
def test_a_malformed_queue_is_refused_with_its_field(spec, field):
    with pytest.raises(pf.InputError, match=field):
        k.cluster_of(k.queue("q", **spec))
