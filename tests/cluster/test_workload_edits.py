"""Scaling, applying, deleting and nominating."""

import pytest
import yaml

import podfit as pf
from tests.support import build
from tests.support.workloads import (
    allocated,
    caveats,
    deployed,
    in_state,
    job,
    member,
    owned,
    pod_in,
    replica_set,
    states,
    with_metadata,
    with_spec,
)


def cluster_of(*objects):
    return pf.from_objects([build.node("a"), build.node("b"), *objects])


def test_scaling_up_adds_pending_replicas_to_the_current_replica_set():
    cluster = cluster_of(*deployed("web", ["a"])).scale("default/web", 3)
    assert states(cluster) == {"web-h1-0": "running", "web-new-1": "pending", "web-new-2": "pending"}
    assert pod_in(cluster, "web-new-2").profile.labels == pod_in(cluster, "web-h1-0").profile.labels
    assert cluster.caveats == ()


def test_scaling_down_takes_the_pods_that_the_controller_would():
    objects = deployed("web", [None, "b", "a", "a", "a", "b"])
    objects[3]["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    objects[4] = with_metadata(objects[4], annotations={"controller.kubernetes.io/pod-deletion-cost": "-5"})
    objects[5] = with_metadata(objects[5], creationTimestamp="2026-01-01T00:00:00Z")
    cluster = cluster_of(*objects)
    for replicas in range(7):
        assert list(states(cluster.scale("default/web", replicas))) == [
            f"web-h1-{n}" for n in range(6 - replicas, 6)
        ]


@pytest.mark.parametrize("replicas", [0, 2, 4, 9])
def test_scaling_in_a_rollout_gives_exactly_that_many(replicas):
    web = build.workload("web", 4, cpu=2)
    old, new = replica_set(web, "old", 3, cpu=1), replica_set(web, "new", 2)
    cluster = cluster_of(web, old, new, *(member(old, f"o{n}", "a") for n in range(3)), member(new, "n"))
    assert len(cluster.scale("default/web", replicas).pods) == replicas


def test_a_stateful_set_loses_its_highest_ordinals():
    db = build.workload("db", 3, kind="StatefulSet")
    cluster = cluster_of(db, member(db, "db-0"), member(db, "db-2", "a"))
    assert states(cluster.scale("default/db", 2)) == {"db-0": "pending", "db-1": "pending"}


def test_a_job_scales_as_far_as_it_has_work():
    cluster = cluster_of(job("j", completions=3)).scale("default/j", 5)
    assert len(cluster.pods) == 3
    assert cluster.changes[0].notes == ("The Job has work left for only 3 pods.",)


@pytest.mark.parametrize("edit", [lambda c: c.scale("default/web", 0), lambda c: c.delete("default/web")])
def test_pods_that_go_free_their_devices(edit):
    held = allocated(build.claim("c"), "a", ["gpu-0"], ["web-h1-0"])
    cluster = edit(cluster_of(*deployed("web", ["a"], claims=["c"]), held, build.resource_slice("a", 1)))
    assert cluster.pods.is_empty()
    assert cluster.devices["claims"].to_list() == [[]]


def test_apply_takes_dictionaries_text_files_and_folders(tmp_path):
    manifest = build.workload("web", 2)
    text = yaml.safe_dump(manifest)
    (tmp_path / "web.yaml").write_text(text)
    for source in (manifest, [manifest], text, tmp_path / "web.yaml", str(tmp_path)):
        assert in_state(cluster_of().apply(source), "pending") == ["web-new-1", "web-new-2"]


@pytest.mark.parametrize(("replicas", "running", "pending"), [(1, 1, 0), (3, 2, 1), (None, 2, 0)])
def test_applying_the_same_template_only_scales(replicas, running, pending):
    web, *rest = deployed("web", ["a", "b"])
    cluster = cluster_of(with_metadata(web, uid="1"), *rest).apply(
        build.workload("web", replicas, cpu="1000m")
    )
    assert (len(in_state(cluster, "running")), len(in_state(cluster, "pending"))) == (running, pending)
    assert cluster.caveats == ()


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "DaemonSet"])
def test_applying_a_new_template_makes_every_replica_pending(kind):
    size = None if kind == "DaemonSet" else 2
    old = build.workload("web", size, kind=kind)
    objects = deployed("web", "ab") if kind == "Deployment" else [old, member(old, "web-0", "a")]
    cluster = cluster_of(*objects).apply(build.workload("web", size, cpu=3, kind=kind))
    assert cluster.pods.select("state", "cpu").rows() == [("pending", 3)] * 2
    (caveat,) = cluster.caveats
    assert "every replica is pending with the new one" in caveat


def test_applying_a_further_toleration_leaves_running_pods_where_they_are():
    tolerant = build.workload("web", 2, tolerations=[{"key": "k", "operator": "Exists"}])
    cluster = cluster_of(*deployed("web", ["a", None])).apply(tolerant)
    assert states(cluster) == {"web-h1-0": "running", "web-new-1": "pending"}
    assert pod_in(cluster, "web-new-1").profile.spec.tolerations[0].key == "k"


def test_a_job_can_be_suspended_and_resumed_but_not_changed():
    batch = job("j", parallelism=2)
    cluster = cluster_of(batch, member(batch, "j-1", "a"))
    paused = cluster.apply(with_spec(batch, suspend=True))
    assert list(states(paused).values()) == ["held"] * 2
    assert list(states(paused.apply(with_spec(batch, suspend=False))).values()) == ["pending"] * 2
    assert paused.caveats == ()
    assert "would refuse to change the template of Job default/j" in caveats(cluster.apply(job("j", cpu=2)))


def test_apply_names_an_unknown_kind_with_a_pod_template():
    spec = {"workers": {"template": {"spec": build.pod_spec()}}}
    run = build.manifest("TrainingRun", "t", "example.com/v1", "default", spec=spec)
    assert "TrainingRun default/t has a pod template" in caveats(cluster_of().apply(run))


def test_the_record_of_an_apply_repeats_no_environment_value():
    pod = build.pod("p")
    pod["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    changes = cluster_of().apply(pod).changes
    assert "hunter2" not in f"{changes!r}{changes.python}{changes._repr_html_()}"
    assert changes.manifests == [pod]


@pytest.mark.parametrize(
    ("name", "gone", "now_pending"),
    [
        ("default/shell", {"shell"}, []),
        ("default/web-h1-0", set(), ["web-h1-0"]),
        ("default/deploy/web", {"web-h1-0"}, []),
        ("default/web-h1", {"web-h1-0"}, ["web-new-1"]),
        ("ml/pytorchjob/absent", {"ml/worker"}, []),
        ("namespace/ml", {"ml/worker"}, []),
    ],
)
def test_delete(name, gone, now_pending):
    worker = owned(build.pod("worker", on="a", namespace="ml"), "PyTorchJob", "absent")
    cluster = cluster_of(
        *deployed("web", ["a"]), build.pod("shell", on="a"), worker, build.manifest("Namespace", "ml")
    )
    after = cluster.delete(name)
    assert states(cluster).keys() - states(after).keys() == gone
    assert in_state(after, "pending") == now_pending


def test_a_claim_can_be_deleted_only_with_its_pod():
    cluster = cluster_of(build.claim("c"), build.pod("p", on="a", claims=["c"]))
    with pytest.raises(pf.InputError, match="as long as it is in use"):
        cluster.delete("default/c")
    after = cluster.delete("default/c", "default/p")
    assert not after._snapshot.claims
    deletions = after.changes.commands[0].splitlines()[-2:]
    assert [line.split()[1:3] for line in deletions] == [["delete", "pod"], ["delete", "resourceclaim"]]


def test_a_static_pod_cannot_be_deleted():
    mirror = with_metadata(build.pod("p", on="a"), annotations={"kubernetes.io/config.mirror": "1"})
    with pytest.raises(pf.InputError, match="kubelet keeps"):
        cluster_of(mirror).delete("default/p")


def test_a_nomination_can_be_set_and_cleared_even_on_a_planned_replica():
    cluster = cluster_of(build.workload("web", 2)).nominate("default/web-new-2", "a")
    assert dict(cluster.pods.select("pod", "nominated").rows()) == {
        "default/web-new-1": None,
        "default/web-new-2": "a",
    }
    assert cluster.pods["planned"].all()
    assert cluster.nominate("default/web-new-2", None).pods["nominated"].null_count() == 2
    assert "does not exist: a" in caveats(cluster.remove_nodes("a"))
