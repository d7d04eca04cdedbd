"""Losing one member of a group that restarts costs all of it, and every question that disrupts says so."""

import pytest

import podfit as pf
from podfit.devices.gpus import gpus_held
from tests.support import build
from tests.support.groups import gang, member, pod_group
from tests.support.workloads import allocated, owned, with_metadata

GPUS = {"nvidia.com/gpu": "8"}
WORDS = "restarts default/sft: 2 pods, 16 GPUs"


def training(zones, *, restarts=True, key=None, **second):
    """A job on the first two nodes, which have the zones given."""
    nodes = [build.node(f"n{number}", zone=zone, extra=GPUS) for number, zone in enumerate(zones)]
    pods = [
        member("sft-0", "sft", on="n0", extra=GPUS),
        member("sft-1", "sft", on="n1", extra=GPUS, **second),
    ]
    return [*nodes, pod_group("sft", 2, key, restarts=restarts), *(owned(pod, "Job", "sft") for pod in pods)]


@pytest.mark.parametrize(
    "edit",
    [
        lambda cluster: cluster.drain("n0"),
        lambda cluster: cluster.remove_nodes("n0"),
        lambda cluster: cluster.delete("default/sft-0"),
        lambda cluster: cluster.delete("node/n0"),
        lambda cluster: cluster.disrupt("n0", "terminating"),
    ],
)
def test_an_edit_restarts_the_whole_group_and_says_so(edit):
    edited = edit(pf.from_objects(training("aaa")))
    assert edited.pods["state"].to_list() == ["pending", "pending"]
    assert WORDS in edited.changes[-1].sentence
    answer = pf.check(edited)
    assert WORDS in answer.summary
    assert "group-restarts" in [caveat.code for caveat in edited.changes[-1].caveats]
    alone = edit(pf.from_objects(training("aaa", restarts=False)))
    assert alone.pods["state"].to_list() == ["pending", "running"]
    assert "restarts" not in pf.check(alone).summary


def test_deleting_a_workload_restarts_nothing():
    assert "restarts" not in pf.check(pf.from_objects(training("aa")).delete("default/job/sft")).summary


def test_a_taint_restarts_the_group_at_the_time_of_its_first_eviction():
    patient = [{"key": "xid", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]
    cluster = pf.from_objects(training("aaaa", tolerations=patient))
    later = pf.evictions(cluster.taint("n1", "xid:NoExecute"))
    assert later.pods["seconds", "restarted_by"].rows() == [(60, "default/sft-1"), (60, None)]
    assert later.summary.startswith(f"NoExecute taints evict 1 pod in 1m, which {WORDS}. Both pods can be")
    both = cluster.taint(["n0", "n1"], "xid:NoExecute")
    assert pf.evictions(both).pods["seconds", "restarted_by"].rows() == [(0, None), (0, "default/sft-0")]
    assert WORDS in pf.check(both).summary


def test_only_a_group_that_restarts_may_change_its_domain():
    restarting, staying = (
        pf.from_objects(training("aabb", restarts=r, key=build.ZONE)) for r in (True, False)
    )
    assert set(pf.check(restarting.drain("n0")).placements["node"]) == {"n2", "n3"}
    assert pf.check(staying.drain("n0")).verdict == "infeasible"
    assert len(pf.taints_to_break(staying).lost) == 1
    broken = pf.taints_to_break(restarting)
    assert (len(broken.lost), WORDS in broken.summary) == (2, True)


def test_consolidation_uses_the_room_that_a_restart_frees_on_other_nodes():
    """The web pod fits on n1 alone, once the job has left that for the other zone."""
    web = owned(build.pod("web", 3, on="n0", nodeSelector={build.ZONE: "a"}), "ReplicaSet", "web")
    objects = [*training("aabb", key=build.ZONE), web]
    objects[6]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4"
    answer = pf.consolidate(pf.from_objects(objects), candidates="n0")
    assert (answer.removable_nodes, len(answer.moves), WORDS in answer.summary) == (["n0"], 3, True)


@pytest.mark.parametrize("spare", [1, 4])
def test_consolidation_restarts_nothing_to_save_what_empty_nodes_save(spare):
    objects = training("aa" + "a" * spare)
    answer = pf.consolidate(pf.from_objects(objects), cost="gpus")
    assert (answer.saving, answer.optimal, len(answer.moves)) == (8 * spare, True, 0)


def test_what_keeps_one_member_keeps_the_nodes_of_all():
    objects = training("aaa")
    objects[-1] = with_metadata(objects[-1], annotations={"karpenter.sh/do-not-disrupt": "true"})
    answer = pf.consolidate(pf.from_objects(objects), candidates="n0")
    assert answer.kept.filter(node="n0").row(0)[1:] == (
        "do-not-disrupt",
        "Evicting `default/sft-0` restarts default/sft. `default/sft-1` has the annotation "
        "`karpenter.sh/do-not-disrupt`.",
    )


def test_a_drain_saves_the_ownerless_pods_that_a_restart_deletes():
    objects = [*training("aaa")[:-1], member("sft-1", "sft", on="n1")]
    drained = pf.from_objects(objects).drain("n0")
    assert "sft-1" in drained.changes.commands[0]
    assert pf.check(drained).alert == "disruptive"


def test_naming_one_member_lifts_taints_for_its_group():
    nodes = [build.node(name, 1, taints=["a:NoSchedule"]) for name in ("n0", "n1")]
    answer = pf.taints_to_lift(pf.from_objects([*nodes, *gang("job", 2)]), pods="default/job-0")
    assert (len(answer.taints), "since a group starts together" in answer.summary) == (2, True)


def test_no_toleration_places_part_of_a_gang():
    cluster = pf.from_objects([build.node("n0", 1, taints=["a:NoSchedule"]), *gang("job", 2)])
    answer = pf.taints_to_lift(cluster, by="tolerating")
    assert (answer.verdict, len(answer.tolerations), answer.optimal) == ("infeasible", 0, True)


def test_a_reservation_says_what_it_restarts():
    mine = build.workload("mine", 1, 4, nodeSelector={build.HOST: "n0"})
    answer = pf.taints_to_reserve(pf.from_objects([*training("aaa"), mine]), "default/mine", evict=True)
    assert (answer.moved, WORDS in answer.summary) == (["default/sft-0", "default/sft-1"], True)
    assert "sft-1" not in "".join(answer.cluster.changes.commands)


def test_a_gang_waits_on_its_way_and_a_job_with_no_gang_scheduler_races_pod_by_pod():
    waiting = pf.races(
        pf.from_objects([build.node("n0"), *gang("job", 2, restarts=True)]), taint_when="before"
    )
    assert "enough of its group" in " ".join(waiting.trace["what"])
    assert "Losing `default/job-0` restarts default/job." in waiting.summary
    assert pf.races(pf.from_objects([build.node("n0", 1), *gang("job", 2)])).verdict == "safe"
    job = [owned(build.pod(name), "PyTorchJob", "job") for name in ("job-0", "job-1")]
    for pod in job:
        pod["metadata"]["ownerReferences"][0]["apiVersion"] = "kubeflow.org/v1"
    cluster = pf.from_objects([build.node("n0", 1), *job])
    assert (len(cluster.groups), pf.races(cluster).verdict) == (1, "race")


def test_a_study_copies_no_member_of_a_group():
    cluster = pf.from_objects([*training("aa", key=build.HOST), build.workload("web", 1)])
    assert pf.taint_study(cluster, levels=[0.6], trials=1, new_pods=1).results["pending"][0] == 0
    with pytest.raises(pf.InputError, match="members of groups"):
        pf.taint_study(pf.from_objects(training("aa")))


def test_a_gpu_that_members_share_counts_once():
    claim = allocated(build.claim("shared", build.exactly(count=2)), "n0", ["gpu-0", "gpu-1"], ["a", "b"])
    pods = [build.pod(name, on="n0", claims=["shared"]) for name in "ab"]
    snapshot = pf.from_objects([build.node("n0"), build.resource_slice("n0", 4), claim, *pods])._snapshot
    assert gpus_held(snapshot, snapshot.pods.values()) == 2


def test_a_loss_breaks_where_a_successor_would_be_refused():
    pod = owned(build.pod("web", on="n0", priorityClassName="deleted", priority=5), "ReplicaSet", "web")
    other = build.manifest("PriorityClass", "other", "scheduling.k8s.io/v1", value=1)
    answer = pf.taints_to_break(pf.from_objects([build.node("n0"), build.node("n1"), other, pod]), up_to=1)
    assert (answer.lost, answer.unplaced, answer.optimal) == (["n0"], ["default/web"], True)
    assert "would not be replaced" in answer.summary
