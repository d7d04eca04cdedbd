"""The printed commands lose nothing on a real API server, even when they fail halfway."""

import json
import os
import stat
from pathlib import Path

import pytest

import podfit as pf
from tests.cluster import compare_commands
from tests.support import awkward_objects as awkward
from tests.support import build
from tests.support.control_plane import ApiError
from tests.support.needs import program
from tests.support.workloads import job, quota, terminating, with_metadata

TEMPLATE = awkward.configured(build.claim_template, "t")
JOB = awkward.furnished(job("j"))


@pytest.fixture
def plane(control_plane):
    control_plane.wipe()
    control_plane.create([build.node("a"), build.node("b")])
    return control_plane


def read(plane):
    return pf.from_kube(kubeconfig=plane.kubeconfig, progress=False)


def reserving(plane, name):
    return pf.taints_to_reserve(read(plane), f"default/{name}", timeout=120).cluster.changes


def backups(folder):
    return sorted(folder.glob("podfit-backup-*"))


def uid(plane, manifest):
    return plane.get(manifest)["metadata"]["uid"]


def kubectl_that(folder, pattern, action):
    """Returns a PATH whose kubectl does `action` first, where its arguments match the shell pattern."""
    path = folder / "bin" / "kubectl"
    path.parent.mkdir()
    real = program("kubectl")
    path.write_text(f'#!/bin/sh\nreal={real}\ncase "$*" in {pattern}) {action} ;; esac\nexec $real "$@"\n')
    path.chmod(0o700)
    return os.pathsep.join([str(path.parent), os.defpath])


@pytest.mark.parametrize("seed", range(3))
def test_the_commands_of_each_fix_give_the_predicted_cluster(control_plane, seed):
    actions = compare_commands.FIXES_AND_REPLACEMENTS[seed::3]
    assert compare_commands.Trial(control_plane, seed).run(actions).total() >= len(actions)


def test_config_goes_with_its_alternative_and_the_original_can_be_restored(plane, tmp_path):
    plane.create([TEMPLATE])
    original = plane.get(TEMPLATE)["spec"]
    for order in (["small", "big"], ["big"]):
        plane.shell(read(plane).set_alternatives("default/t", order).changes.commands, folder=tmp_path)
    config = awkward.devices_of(plane.get(TEMPLATE))["config"]
    assert [(each["opaque"]["parameters"]["entry"], each.get("requests")) for each in config] == [
        *((1, ["gpu/big"]), (2, None), (3, ["gpu"]), (5, ["gpu/big"]))
    ]
    assert [stat.S_IMODE(path.stat().st_mode) for path in backups(tmp_path)] == [0o600, 0o600]
    plane.delete(TEMPLATE)
    plane.kubectl("create", "-f", max(backups(tmp_path), key=lambda path: path.stat().st_size))
    assert plane.get(TEMPLATE)["spec"] == original


@pytest.mark.parametrize("labels", [{"a": "b"}, {"batch.kubernetes.io/controller-uid": "of-an-earlier-job"}])
def test_a_job_keeps_its_manual_selector(plane, labels):
    plane.create([manual := awkward.manual_job("j", labels)])
    (planned,) = read(plane)._snapshot.pending
    assert planned.profile.labels == plane.get(manual)["spec"]["template"]["metadata"]["labels"]
    plane.shell(reserving(plane, "j").commands)
    spec = plane.get(manual)["spec"]
    assert (spec["selector"], spec["manualSelector"]) == ({"matchLabels": labels}, True)
    assert "dedicated" in str(spec["template"]["spec"]["affinity"])


def test_a_debugged_pod_is_recreated_without_its_node_and_ephemeral_container(plane):
    plane.create([pod := awkward.keyed_pod("p", on="a")])
    awkward.debug(plane, "p")
    before = plane.get(pod)["spec"]
    plane.shell(reserving(plane, "p").commands)
    after = plane.get(pod)["spec"]
    changed = {key for key in before | after if before.get(key) != after.get(key)}
    assert changed == {"nodeName", "ephemeralContainers", "tolerations", "affinity"}


def test_a_drain_passes_terminating_pods_and_saves_ownerless_ones(plane, tmp_path):
    scratch = [{"name": "scratch", "emptyDir": {}}]
    plane.create([terminating(build.pod("old", on="a", volumes=scratch))])
    (command,) = read(plane).drain("a").changes.commands
    plane.shell([f"{command} --dry-run=server"])
    plane.create([pod := awkward.keyed_pod("bare", on="b")])
    plane.shell(read(plane).drain("b").changes.commands, folder=tmp_path)
    plane.kubectl("create", "-f", *backups(tmp_path))
    assert plane.get(pod)["spec"]["containers"][0]["env"] == awkward.ENVIRONMENT


def test_a_suspended_job_changes_only_until_it_starts(plane):
    plane.create([queued := job("j", suspend=True)])
    before = read(plane)
    plane.shell(before.tolerate("default/j", "early").changes.commands)
    plane.patch(queued, {"status": {"startTime": "2026-01-01T00:00:00Z"}}, "/status")
    with pytest.raises(pf.InputError, match="immutable once it has started"):
        read(plane).tolerate("default/j", "late")
    operation = {"op": "add", "path": "/spec/template/spec/tolerations/-", "value": {"key": "late"}}
    with pytest.raises(ChildProcessError, match="immutable"):
        plane.kubectl("patch", "job", "j", "--type=json", "-p", json.dumps([operation]))


def full_quota(plane):
    limit = {"count/jobs.batch": "1"}
    plane.create([quota(limit) | {"status": {"hard": limit, "used": limit}}])
    assert "needs room for a replacement" in reserving(plane, "j")[-1].notes[-1]


def finalizer(plane):
    plane.patch(JOB, {"metadata": {"finalizers": ["example.com/hold"]}})


def owned_config_map(plane):
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": uid(plane, JOB)}
    plane.create([with_metadata(build.manifest("ConfigMap", "settings"), ownerReferences=[owner])])


@pytest.mark.parametrize(
    ("hindrance", "message"),
    [(full_quota, "exceeded quota"), (finalizer, "finalizers"), (owned_config_map, "ConfigMap/settings")],
)
def test_nothing_is_deleted_that_could_not_come_back(plane, hindrance, message):
    plane.create([JOB])
    hindrance(plane)
    before = uid(plane, JOB)
    done = plane.shell(reserving(plane, "j")[-1].commands, check=False)
    assert (done.returncode, message in done.stderr) == (1, True)
    assert (uid(plane, JOB), plane.get(JOB)["metadata"].get("deletionTimestamp")) == (before, None)


def test_a_claim_that_was_allocated_since_the_dump_stays(plane):
    plane.create([claim := build.claim("c")])
    plane.create([build.pod("p", claims=["c"])])
    commands, before = (
        read(plane).tolerate("default/p", "hot", devices=True).changes.commands,
        uid(plane, claim),
    )
    result = {"request": "gpu", "driver": build.GPU, "pool": "a", "device": "gpu-0"}
    plane.patch(claim, {"status": {"allocation": {"devices": {"results": [result]}}}}, "/status")
    assert "/status/allocation" in plane.shell(commands, check=False).stderr
    assert uid(plane, claim) == before


@pytest.mark.parametrize(
    ("step", "is_same_object"),
    [
        ("*--dry-run=client*", True),
        ("*--local*", True),
        ("*configmaps*", True),
        ("*--dry-run=server", True),
        ("*' delete '*", True),
        ("*'create -f -'", False),
    ],
)
def test_a_failure_at_any_step_leaves_the_job_as_it_was_and_stops_the_list(
    plane, tmp_path, step, is_same_object
):
    plane.create([JOB])
    before = plane.get(JOB)
    commands = (
        pf.taints_to_reserve(read(plane), "default/j", timeout=120).cluster.cordon("a").changes[-2:].commands
    )
    done = plane.shell(commands, folder=tmp_path, check=False, PATH=kubectl_that(tmp_path, step, "exit 1"))
    after = plane.get(JOB)
    assert done.returncode == 1
    assert after["spec"]["template"]["spec"] == before["spec"]["template"]["spec"]
    assert (after["metadata"]["uid"] == before["metadata"]["uid"]) is is_same_object
    assert not plane.get(build.node("a"))["spec"].get("unschedulable")


def test_the_copy_on_disk_restores_a_job_when_the_server_goes_away_after_the_deletion(plane, tmp_path):
    plane.create([JOB])
    before = plane.get(JOB)["spec"]["template"]["spec"]
    path = kubectl_that(tmp_path, "*--dry-run*) ;; *' create '*", "exit 1")
    done = plane.shell(reserving(plane, "j")[-1].commands, folder=tmp_path, check=False, PATH=path)
    assert (done.returncode, plane.list("Job", "batch/v1")) == (1, [])
    plane.kubectl("create", "-f", tmp_path / Path(done.stdout.splitlines()[0].split()[-1]))
    assert plane.get(JOB)["spec"]["template"]["spec"] == before


def test_an_object_that_a_controller_recreates_first_is_left_alone(plane, tmp_path):
    plane.create([TEMPLATE])
    (tmp_path / "wanted.json").write_text(json.dumps(TEMPLATE))
    path = kubectl_that(tmp_path, "*'create -f -'", "$real create -f wanted.json")
    commands = read(plane).set_alternatives("default/t", "big").changes.commands
    done = plane.shell(commands, folder=tmp_path, check=False, PATH=path)
    assert (done.returncode, awkward.devices_of(plane.get(TEMPLATE))["config"]) == (1, awkward.CONFIG)


def test_a_patch_never_overwrites_tolerations_that_came_after_the_dump(plane):
    plane.create([web := build.workload("web", 1)])
    commands = read(plane).tolerate("default/web", "ours").changes.commands
    theirs = [{"key": "theirs", "operator": "Exists"}]
    plane.patch(web, {"spec": {"template": {"spec": {"tolerations": theirs}}}})
    assert plane.shell(commands, check=False).returncode == 1
    assert plane.get(web)["spec"]["template"]["spec"]["tolerations"] == theirs


def test_podfit_refuses_the_tolerations_that_the_server_refuses(plane):
    node = build.node("versioned")
    node["status"]["nodeInfo"] = {"kubeletVersion": plane.request("GET", "/version")["gitVersion"]}
    cluster = pf.from_objects([node, build.claim("c"), build.pod("p", claims=["c"])])
    cases = [
        [{"key": key, "operator": operator, "value": value, "effect": effect}]
        for key in ("k", "a..b/k", "a-.b/k", "a.b/k")
        for operator, value in (("Exists", ""), ("Exists", "v"), ("Equal", "v"), ("Equal", "-v"), ("Gt", "1"))
        for effect in ("", "NoExecute", "PreferNoSchedule", "None")
    ]
    cases.append([{"key": f"k{n}", "operator": "Exists"} for n in range(17)])

    def refuses(call, *args, **options):
        try:
            call(*args, **options)
        except (pf.InputError, ApiError):
            return True
        return False

    for tolerations in cases:
        for devices, path, body in (
            (False, "/api/v1/namespaces/default/pods", build.pod("p", tolerations=tolerations)),
            (
                True,
                f"/apis/{build.DRA}/namespaces/default/resourceclaims",
                build.claim("c", build.exactly(tolerations=tolerations)),
            ),
        ):
            ours = refuses(cluster.tolerate, "default/p", tolerations, devices=devices)
            assert ours == refuses(plane.request, "POST", f"{path}?dryRun=All", body), (tolerations, devices)
