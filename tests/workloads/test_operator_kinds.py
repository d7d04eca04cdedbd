"""The kinds of operators give the pods and the groups that their controllers would."""

import hashlib
import json
from collections import Counter
from itertools import compress, product

import pytest
import yaml
from msgspec.structs import replace

import podfit as pf
from podfit.asking.replicas import Replicas
from podfit.cluster.cluster import snapshot_of
from podfit.edits import kubectl
from tests.support import build, needs
from tests.support.build import ZONE
from tests.support.groups import groups_in
from tests.support.workloads import caveats, contents, job, pod_in, replica_set, with_metadata, with_spec
from tests.workloads import operators as make
from tests.workloads.operators import JOB_SET, LWS, PODS, below, running

every_kind = pytest.mark.parametrize("builder", PODS)
X = "default/x"


def loaded(*objects, cpu=64):
    return pf.from_objects([build.node("n", cpu, zone="a"), make.runtime(), *objects])


def roles(cluster, *states):
    pods = [
        pod for pod in snapshot_of(cluster).pods.values() if pod.state in (states or ("running", "pending"))
    ]
    counts = Counter(pod.profile.labels.get("app") for pod in pods)
    return counts["lead"], counts["worker"]


def sizes(cluster):
    return {name: (len(each.pods), each.spec.minimum) for name, each in groups_in(cluster).items()}


def all_running(cluster):
    snapshot = snapshot_of(cluster)
    pods = (replace(pod.source, spec=replace(pod.source.spec, node_name="n")) for pod in snapshot.pending)
    return pf.from_objects(kubectl.plain(list(snapshot.store.put(pods))))


def stored(manifest, **status):
    return with_metadata(manifest, uid="1") | ({"status": status} if status else {})


@every_kind
@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_it_loads_and_is_saved_without_its_environment(builder, dump, tmp_path):
    (tmp_path / "in").write_text(dump([build.node("n"), make.runtime(), builder(3)]))
    cluster = pf.load(tmp_path / "in")
    assert roles(cluster) == PODS[builder](3)
    assert [each for each in cluster.caveats if "Another scheduler" not in each] == []
    cluster.save(tmp_path / "saved.json")
    assert "s3cret" not in (tmp_path / "saved.json").read_text()
    assert contents(snapshot_of(pf.load(tmp_path / "saved.json"))) == contents(snapshot_of(cluster))


@every_kind
def test_it_applies_scales_and_is_deleted(builder):
    cluster = loaded().apply(builder(2))
    assert roles(cluster) == PODS[builder](2)
    started = all_running(cluster)
    assert roles(started, "running") == PODS[builder](2)
    assert [roles(started.scale(X, size)) for size in (1, 5)] == [PODS[builder](size) for size in (1, 5)]
    assert roles(started.drain("n"), "pending") == PODS[builder](2)
    assert sizes(started.drain("n")) == sizes(cluster)
    assert roles(started.delete(X)) == (0, 0)


@every_kind
def test_further_units_are_what_scaling_adds(builder):
    cluster = loaded(builder(2))
    replicas = Replicas(snapshot_of(cluster), X)
    snapshot, units = replicas.units(3)
    assert [len(unit) for unit in units] == [sum(PODS[builder](3)) - sum(PODS[builder](2))] * 3
    assert roles(replicas.added_to(cluster, 3)) == PODS[builder](5)
    for group in (each for top in snapshot.groups.values() for each in top.walk()):
        old = [pod for pod in group.pods if pod in snapshot_of(cluster).pods]
        assert group.spec.minimum == len(old or group.pods)
    found = {each.pods for top in snapshot.groups.values() for each in top.walk()}
    assert all(len(unit) == 1 or tuple(pod.name for pod in unit) in found for unit in units)


@pytest.mark.parametrize("builder", [each for each in PODS if each is not make.train_job])
def test_a_malformed_one_names_its_field(builder):
    with pytest.raises(pf.InputError, match=r"(replicas|parallelism): must be at least 0"):
        pf.from_objects(builder(-1))
    with pytest.raises(
        pf.InputError, match=r"spec\..*emplate\.spec\.containers\[0\]\.resources\.requests\.cpu"
    ):
        pf.from_objects(builder(cpu="lots"))


@pytest.mark.parametrize(
    ("manifest", "expected", "restarts"),
    [
        (make.job_set(), {X: (5, 5)}, True),
        (make.leader_worker_set(), {f"{X}/0": (3, 3), f"{X}/1": (3, 3)}, True),
        (make.leader_worker_set(1, policy={"restartPolicy": "None"}), {f"{X}/0": (3, 3)}, False),
        (make.pytorch_job(), {X: (3, 3)}, True),
        (with_spec(make.pytorch_job(4), elasticPolicy={"minReplicas": 2}), {X: (5, 3)}, False),
        (with_spec(make.mpi_job(4), runPolicy={"schedulingPolicy": {"minAvailable": 3}}), {X: (5, 3)}, True),
        (make.train_job(4), {X: (4, 4)}, True),
        (make.ray_cluster(1), {f"{X}/x-gpu-0": (2, 2)}, True),
        (make.ray_job(), {X: (4, 4)}, False),
        (make.ray_service(), {}, None),
        (with_spec(make.volcano_job(4), minAvailable=2), {X: (5, 2)}, False),
        (
            with_spec(make.volcano_job(), policies=[{"event": "PodEvicted", "action": "RestartJob"}]),
            {X: (3, 3), f"{X}/lead": (1, 1), f"{X}/worker": (2, 2)},
            True,
        ),
    ],
)
def test_its_groups(manifest, expected, restarts):
    cluster = loaded(manifest)
    assert sizes(cluster) == expected
    assert all(each.spec.restarts == restarts for each in snapshot_of(cluster).groups.values())


def job_set_family(top=None):
    """A JobSet's chain of owners, and three of its five pods."""
    owner = make.job_set()
    jobs, pods = [], []
    for name, width, started in (("x-worker-0", 2, 2), ("x-worker-1", 2, 0), ("x-lead-0", 1, 1)):
        role = name.split("-")[1]
        labels = {JOB_SET + "jobset-name": "x", JOB_SET + "replicatedjob-name": role}
        jobs.append(below(job(name, parallelism=width, completions=width), owner))
        jobs[-1]["spec"]["template"]["metadata"]["labels"] = labels | {"app": role}
        pods += [running(f"{name}-{n}-abc", jobs[-1], role, labels) for n in range(started)]
    return [[owner], jobs], pods, (1, 4)


def leader_worker_family():
    owner, sets, pods = make.leader_worker_set(), [], []
    for name, role, size in (("x", "lead", 2), ("x-0", "worker", 2), ("x-1", "worker", 2)):
        labels = {LWS + "name": "x"} | ({LWS + "group-index": name[-1]} if role == "worker" else {})
        labels |= {LWS + "worker-index": "0"} if role == "lead" else {}
        made = with_spec(build.workload(name, size, kind="StatefulSet"), ordinals={"start": int(name != "x")})
        made["spec"]["template"]["metadata"]["labels"] = labels | {"app": role}
        sets.append(below(made, owner if name == "x" else build.pod(name)))
        first = made["spec"]["ordinals"]["start"]
        pods += [running(f"{name}-{first + n}", made, role, labels) for n in range(1 if name == "x-1" else 2)]
    return [[owner], sets], pods, (2, 4)


def mpi_family():
    owner, prefix = make.mpi_job(), "training.kubeflow.org/"
    launcher = below(job("x-launcher"), owner)
    pods = [
        running(f"x-{name}", above, role, {prefix + "job-name": "x", prefix + "job-role": name.split("-")[0]})
        for name, above, role in (("launcher-abc", launcher, "lead"), ("worker-1", owner, "worker"))
    ]
    return [[owner], [launcher]], pods, (1, 2)


def ray_family():
    owner = stored(make.ray_job(1), rayClusterName="x-abc")
    cluster, submitter = below(make.ray_cluster(1, 1, "x-abc"), owner), below(job("x"), owner)
    pods = [running("head", cluster, "lead", {"ray.io/node-type": "head"})]
    return (
        [[owner], [cluster], [submitter]],
        [*pods, running("x-1", submitter, "lead", {"job-name": "x"})],
        (2, 1),
    )


def rollout_family():
    owner, labels = make.rollout(3), {"rollouts-pod-template-hash": "h1"}
    replicas = below(replica_set(owner, "h1", 3), owner)
    return [[owner], [replicas]], [running("x-h1-a", replicas, "worker", labels)], (0, 3)


@pytest.mark.parametrize(
    "family", [job_set_family, leader_worker_family, mpi_family, ray_family, rollout_family]
)
def test_each_pod_counts_once_whichever_owners_are_in_the_dump(family):
    levels, pods, whole = family()
    for present in product([True, False], repeat=len(levels)):
        cluster = loaded(*pods, *(each for level in compress(levels, present) for each in level))
        found = roles(cluster)
        if present[0] or (all(present[1:]) and family is not mpi_family):
            assert found == whole, present
        assert sum(roles(cluster, "running")) == len(pods)
        assert all(map(int.__le__, found, whole))
        if family is not ray_family or present[0]:
            assert len({pod.workload for pod in snapshot_of(cluster).pods.values()}) == 1, present


def test_a_group_is_recognised_from_its_pods_alone():
    assert sizes(loaded(*job_set_family()[1])) == {X: (3, 3)}
    assert sizes(loaded(*mpi_family()[1]).drain("n")) == {X: (2, 2)}
    assert sizes(loaded(*leader_worker_family()[1])) == {f"{X}/0": (3, 3), f"{X}/1": (2, 2)}


def test_a_leader_worker_set_is_inferred_from_its_stateful_sets():
    (_, sets), pods, _ = leader_worker_family()
    cluster = loaded(*sets, *pods)
    replicas = Replicas(snapshot_of(cluster), X)
    assert [pod.name for pod in replicas.grown(1)[1]] == [f"{X}-2", f"{X}-2-1", f"{X}-2-2"]
    assert roles(replicas.added_to(cluster, 2)) == (4, 8)
    assert (
        "scale leaderworkerset.leaderworkerset.x-k8s.io x -n default --replicas=4" in replicas.commands(2)[0]
    )


def test_a_running_ray_cluster_has_the_size_and_not_its_job():
    ((owner,), (cluster,), _), pods, _ = ray_family()
    cluster["spec"]["workerGroupSpecs"][0]["replicas"] = 3
    before = loaded(owner, cluster, *pods)
    assert (roles(before), roles(before.scale(X, 5))) == ((2, 3), (2, 5))
    assert "patch raycluster.ray.io x-abc" in before.scale(X, 5).changes[-1].commands[0]


@pytest.mark.parametrize(
    "manifest",
    [
        stored(make.job_set(), conditions=[{"type": "Completed", "status": "True"}]),
        stored(make.pytorch_job(), conditions=[{"type": "Failed", "status": "True"}]),
        stored(make.ray_job(), jobDeploymentStatus="Complete"),
        stored(make.volcano_job(), state={"phase": "Aborted"}, conditions=[{"status": "Pending"}]),
        stored(make.cron_job()),
        with_spec(make.mpi_job(), runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"}),
    ],
)
def test_one_that_has_no_work_makes_no_pods(manifest):
    assert not snapshot_of(loaded(manifest)).pods


def test_a_suspended_one_is_held_and_pods_that_succeeded_are_not_made_again():
    assert roles(loaded(with_spec(make.job_set(), suspend=True)), "held") == (1, 4)
    assert roles(loaded(with_spec(make.mpi_job(), runPolicy={"suspend": True})), "held") == (1, 2)
    done = stored(make.job_set(), replicatedJobsStatus=[{"name": "lead", "succeeded": 1}])
    assert sizes(loaded(done)) == {X: (4, 4)}
    labels = {"training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": "0"}
    ended = running("x-worker-0", make.pytorch_job(), "worker", labels, phase="Succeeded")
    assert [pod.name for pod in snapshot_of(loaded(make.pytorch_job(), ended)).pending] == [
        f"{X}-master-0",
        f"{X}-worker-1",
    ]


def test_a_changed_cron_job_asks_for_its_next_run_and_leaves_the_present_one_alone():
    owner = stored(make.cron_job())
    cluster = loaded(owner, below(job("x-1"), owner))
    assert roles(cluster.apply(make.cron_job())) == (0, 0)
    assert roles(cluster.apply(make.cron_job(cpu=2))) == (0, 2)
    assert Replicas(snapshot_of(cluster), "default/x-1").name == "default/x-1"


@pytest.mark.parametrize(
    ("builder", "key"),
    [
        (make.job_set, "alpha.jobset.sigs.k8s.io/exclusive-topology"),
        (make.leader_worker_set, LWS + "exclusive-topology"),
    ],
)
def test_exclusive_topology_takes_a_domain_for_each(builder, key):
    manifest = with_metadata(builder(2), annotations={key: ZONE})
    needed = 3 if builder is make.job_set else 2
    for zones, verdict in ((needed - 1, "infeasible"), (needed, "feasible")):
        nodes = [build.node(f"n{n}", 16, zone=f"z{n}") for n in range(zones)]
        assert pf.check(pf.from_objects([*nodes, manifest])).verdict == verdict


def test_a_replica_that_loses_its_domain_may_start_in_another():
    owner, notes = make.leader_worker_set(1, 2), {LWS + "exclusive-topology": ZONE}
    leader = running("x-0", owner, "lead", {LWS + "name": "x", LWS + "worker-index": "0"}, notes=notes)
    worker = with_spec(
        running("x-0-1", owner, "worker", {LWS + "name": "x"}, notes=notes), nodeSelector={ZONE: "a"}
    )
    drained = loaded(build.node("m", zone="b"), leader, worker).drain("n")
    assert pf.check(drained).placements["node"].to_list() == ["m", "m"]


def test_the_labels_of_job_sets_and_subgroups():
    labels = pod_in(loaded(make.job_set()), "x-lead-0-0").profile.labels
    assert labels[JOB_SET + "job-key"] == hashlib.sha1(b"default/x-lead-0").hexdigest()
    assert (labels[JOB_SET + "job-global-index"], labels[JOB_SET + "priority"]) == ("2", "0")
    for width, expected in ((4, "0011"), (5, "00011")):
        cluster = loaded(make.leader_worker_set(1, width, {"subGroupPolicy": {"subGroupSize": 2}}))
        assert (
            "".join(p.profile.labels[LWS + "subgroup-index"] for p in snapshot_of(cluster).pending)
            == expected
        )


SELECTOR = {"nodeSelector": {"pool": "a"}}
PATCHED = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": SELECTOR}}}}]}


@pytest.mark.parametrize(
    "patch",
    [
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **SELECTOR}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": SELECTOR}]},
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": {"spec": PATCHED}}}]},
    ],
)
def test_a_train_job_patches_its_runtime(patch):
    profile = pod_in(loaded(make.train_job(cpu=3, **patch)), "x-node-0-0").profile
    assert (profile.spec.node_selector, profile.requests["cpu"]) == ({"pool": "a"}, 3000)


def test_a_train_jobs_size_and_a_missing_runtime():
    assert roles(loaded(with_spec(make.train_job(), trainer=None))) == (0, 3)
    assert roles(loaded(make.runtime(mpi=True), make.train_job(4))) == (1, 3)
    spec = make.runtime(mpi=True)["spec"]["template"]["spec"]
    made = below(make.manifest("JobSet", "jobset.x-k8s.io/v1alpha2", **spec), make.train_job())
    assert roles(pf.from_objects([make.train_job(4), made])) == (1, 3)
    bare = pf.from_objects([build.node("n", 5), make.train_job(2, cpu=3)])
    assert (pf.check(bare).verdict, "lacks the runtime" in caveats(bare)) == ("infeasible", True)
    for edit in (lambda c: c.tolerate(X, "a:NoSchedule"), lambda c: pf.taints_to_reserve(c, X)):
        with pytest.raises(pf.InputError, match="the ClusterTrainingRuntime torch"):
            edit(loaded(make.train_job()))


def test_a_train_jobs_own_annotations_are_not_saved(tmp_path):
    loaded(make.train_job(annotations={"note": "s3cret"})).save(tmp_path / "saved.json")
    assert "s3cret" not in (tmp_path / "saved.json").read_text()


def test_a_rollout_may_borrow_a_deployments_template():
    borrower = with_spec(
        make.rollout(3), workloadRef={"name": "worker"}, template={"spec": {"containers": []}}
    )
    assert roles(loaded(borrower, build.workload("worker", 0))) == (0, 3)
    assert "lacks the Deployment" in caveats(loaded(borrower))


@pytest.mark.parametrize("builder", [make.job_set, make.train_job])
def test_an_immutable_size_is_not_patched(builder):
    cluster = loaded(stored(builder(2)))
    with pytest.raises(pf.InputError, match="is immutable"):
        cluster.apply(builder(3))
    assert "kubectl create" in cluster.scale(X, 3).changes[-1].commands[0]
    assert loaded(builder(2)).scale(X, 3).changes[-1].commands == ()


def test_the_training_cluster_has_no_unknown_kind_and_no_phantom_pod():
    cluster = pf.load(needs.shared_folder() / "hard/training-cluster.json.gz")
    assert "does not know" not in caveats(cluster)
    assert not any(pod.planned for pod in snapshot_of(cluster).pods.values())
    assert sizes(cluster) == {
        "research/llama": (16, 16),
        "research/pretrain": (12, 12),
        **{f"research/sft-{name}": (4, 4) for name in "ab"},
        **{f"serving/deepseek/{index}": (2, 2) for index in "01"},
    }
