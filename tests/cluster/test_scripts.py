"""Lists of commands stop at their first failure and name their cluster, and refused edits print none."""

import dataclasses
import html
import os
import re
import subprocess

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.model.store import Origin
from podfit.views.answer import blocks_of
from podfit.views.blocks import Commands
from podfit.views.render.html import fragment
from tests.support import awkward_objects as awkward
from tests.support import build
from tests.support.needs import program
from tests.support.workloads import allocated, caveats, job, member, owned, with_metadata, with_spec

ORIGIN = Origin("it's $prod | kubectl x", "/home/a b/config", {"DeviceTaintRule": "resource.k8s.io/v1beta2"})
SHELLS = ("sh", "bash", "bash --norc --noediting -i", "zsh -f -i")


def run(shell, text, folder, failing=0):
    """Returns the arguments of each call of a stand-in for kubectl, of which one fails, and the last status."""
    (folder / "kubectl").write_text(
        '#!/bin/sh\nprintf "%s\\t" "$@" >> calls; echo >> calls\n'
        f'case "$*" in *"-f -"*) cat > /dev/null ;; esac\n[ $(wc -l < calls) != {failing} ]\n'
    )
    (folder / "kubectl").chmod(0o700)
    (folder / "calls").write_text("")
    name, *flags = shell.split()
    done = subprocess.run(
        [program(name), *flags],
        input=f"{text}\necho status=$?\n",
        env={"PATH": os.pathsep.join([str(folder), os.defpath]), "HOME": str(folder)},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
        start_new_session=True,
    )
    calls = [line.split("\t") for line in (folder / "calls").read_text().splitlines()]
    return calls, int(re.search(r"status=(\d+)", done.stdout)[1])


def read_live(cluster, origin=ORIGIN):
    return from_store(dataclasses.replace(cluster._snapshot.store, origin=origin))


def edited(origin=None):
    """Its commands have a here-document, a subshell, a backup, and a node that is named like the program."""
    objects = [
        build.node("kubectl"),
        build.resource_slice("kubectl", 1),
        awkward.configured(build.claim, "c"),
    ]
    cluster = read_live(pf.from_objects(objects), origin).taint_devices("kubectl", "k:NoSchedule")
    return cluster.set_alternatives("default/c", "big").remove_nodes("kubectl")


@pytest.mark.parametrize("shell", SHELLS)
def test_a_list_stops_at_its_first_failure_and_leaves_the_shell_open(shell, tmp_path):
    text = edited().changes.script
    every, status = run(shell, text, tmp_path)
    verbs = ["apply", "get", "patch", "patch", "create", "delete", "create", "drain", "get", "delete"]
    assert ([call[0] for call in every], status) == (verbs, 0)
    for failing in range(1, len(verbs) + 1):
        calls, status = run(shell, text, tmp_path, failing)
        restoring = ["create"] if failing == 7 else []
        assert ([call[0] for call in calls], status) == (verbs[:failing] + restoring, 1)


def test_nothing_is_deleted_where_no_copy_can_be_written(tmp_path):
    (tmp_path / "mktemp").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "mktemp").chmod(0o700)
    _, replacing, removing = edited().changes.commands
    assert run("sh", replacing, tmp_path)[0] == []
    assert [call[0] for call in run("sh", removing, tmp_path)[0]] == ["drain"]


def test_a_deletion_waits_for_the_rest_of_its_edit_however_the_list_is_run(tmp_path):
    commands = pf.from_objects([build.node("a")]).remove_nodes("a").changes.commands
    calls, _ = run("sh", "\n".join(commands), tmp_path, failing=1)
    assert [call[0] for call in calls] == ["drain"]


def test_each_call_of_kubectl_names_the_cluster_that_was_read(tmp_path):
    plain, _ = run("sh", "\n".join(edited().changes.commands), tmp_path)
    commands = edited(ORIGIN).changes.commands
    calls, _ = run("sh", "\n".join(commands), tmp_path)
    flags = [f"--kubeconfig={ORIGIN.kubeconfig}", f"--context={ORIGIN.context}"]
    assert [call[:3] for call in calls] == [[*flags, call[0]] for call in plain]
    assert calls[-1][2:5] == ["delete", "node", "kubectl"]
    assert "apiVersion: resource.k8s.io/v1beta2" in commands[0]


QUESTIONS = {
    "lift": pf.taints_to_lift,
    "tolerate": lambda c: pf.taints_to_lift(c, by="tolerating"),
    "keep": lambda c: pf.taints_to_keep(c.taint("cpu-a1", "soft:PreferNoSchedule")),
    "reserve": lambda c: pf.taints_to_reserve(c, "ml/loader"),
    "break": pf.taints_to_break,
    "consolidate": lambda c: pf.consolidate(c, candidates="cpu-c1"),
    "headroom": lambda c: pf.headroom(c, "ml/loader"),
    "evictions": lambda c: pf.evictions(c.taint(["cpu-a1", "l4-a1"], "x:NoExecute")),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_every_answer_shows_commands_that_name_the_context(name):
    answer = QUESTIONS[name](read_live(pf.example("gpu-cluster"), Origin("prod")))
    (block,) = [each for each in blocks_of(answer) if isinstance(each, Commands)]
    text = "\n".join(block.lines)
    assert text.count("kubectl ") == text.count("kubectl --context=prod ") > 0
    assert all(line.endswith(" &&") for line in block.lines[:-1])
    assert answer.to_dict().get("commands", list(block.commands)) == list(block.commands)
    for shown in (repr(answer), html.unescape(fragment("", [block]))):
        assert text in shown
        assert ("To restore it" in shown) is ("podfit-backup" in text)


def fault(shared, name):
    return pf.load(shared / "faults" / name)


@pytest.mark.parametrize(
    "toleration", ["x.io/bad:PreferNoSchedule", {"key": "k", "operator": "Gt", "value": "1"}]
)
def test_devices_have_fewer_tolerations_than_nodes(shared, toleration):
    with pytest.raises(pf.InputError, match="Devices have neither"):
        fault(shared, "alternative-in-config.json").tolerate("a/w", toleration, devices=True)


def test_an_old_snapshot_shows_that_a_job_was_suspended_after_it_started(shared):
    with pytest.raises(pf.InputError, match="immutable once it has started"):
        fault(shared, "suspended-job.json").tolerate("c/j", "gpu:NoSchedule")


def test_a_drain_says_whose_empty_dir_it_deletes(shared):
    drained = fault(shared, "terminating-emptydir.json").drain("h")
    assert drained.changes.commands == ["kubectl drain h --ignore-daemonsets --delete-emptydir-data"]
    assert "emptyDir data" in caveats(drained)
    said = " ".join(pf.check(fault(shared, "drain-blockers.yaml").drain("n0")).caveats)
    assert all(blocker in said for blocker in ("ownerless pod", "disruption budget", "emptyDir data"))


def stored(manifest):
    return with_metadata(manifest, uid="stored")


def on_release(minor):
    node = build.node("a")
    node["status"]["nodeInfo"] = {"kubeletVersion": f"v1.{minor}.0"}
    return pf.from_objects([node, build.resource_slice("a", 1), build.pod("p")])


def test_what_a_release_lacks_is_refused():
    comparing = {"key": "k", "operator": "Gt", "value": "1"}
    for edit in (lambda c: c.tolerate("default/p", comparing), lambda c: c.taint_devices("a", "k:None")):
        assert edit(on_release(35)).changes.commands
        with pytest.raises(pf.InputError, match=r"1\.34, which would refuse"):
            edit(on_release(34))
    with pytest.raises(pf.InputError, match="does not serve DeviceTaintRules"):
        read_live(on_release(35), Origin("prod", None, {"Node": "v1"})).taint_devices("a", "k:NoSchedule")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.apply(job("j", cpu=2)), "spec.template"),
        (lambda c: c.apply(build.claim_template("t", build.exactly(count=2))), "immutable"),
        (
            lambda c: c.apply(with_spec(build.workload("w"), selector={"matchLabels": {"a": "b"}})),
            "spec.selector",
        ),
        (lambda c: c.scale("default/j", 100_001), "at most 100,000"),
        (lambda c: c.tolerate("default/j", "k"), "immutable"),
        (lambda c: c.delete("namespace/default"), "would refuse"),
        (lambda c: c.taint("a", "a..b/k:NoSchedule"), "would refuse"),
    ],
)
def test_an_edit_that_the_server_would_refuse_is_an_input_error(edit, message):
    objects = [
        job("j", completions=1, completionMode="Indexed"),
        build.claim_template("t"),
        build.workload("w"),
    ]
    objects += [build.node("a"), build.manifest("Namespace", "default")]
    with pytest.raises(pf.InputError, match=message):
        edit(pf.from_objects(list(map(stored, objects))))


def test_no_command_deletes_a_job_that_its_controller_would_put_back():
    child = owned(stored(job("j")), "Pipeline", "nightly")
    answer = pf.taints_to_reserve(
        pf.from_objects([build.node("a"), child, member(child, "j-1", "a")]), "default/j"
    )
    assert not any("delete" in command for command in answer.cluster.changes.commands)
    assert "pod template of default/pipeline/nightly" in repr(answer)


def test_no_toleration_is_proposed_for_a_job_that_cannot_take_it():
    objects = [build.node("a", taints=["gpu:NoSchedule"]), stored(started := job("j"))]
    assert pf.taints_to_lift(pf.from_objects(objects), by="tolerating").verdict == "infeasible"
    (command,) = pf.taints_to_lift(
        pf.from_objects([*objects, member(started, "j-1")]), by="tolerating"
    ).commands
    assert command.startswith("kubectl patch pod j-1")


def test_a_lost_device_can_be_supposed_where_it_cannot_be_tainted():
    held = allocated(build.claim("c"), "a", ["gpu-0"], ["p"])
    user = owned(build.pod("p", on="a", claims=["c"]), "ReplicaSet", "r")
    objects = [build.node("a"), build.device_class(), build.resource_slice("a", 1), held, user]
    cluster = read_live(pf.from_objects(objects), Origin("prod", None, {"Node": "v1"}))
    answer = pf.taints_to_break(cluster, by="device")
    assert (answer.taints.height, answer.commands) == (1, [])


def test_a_pod_that_no_rollout_replaces_is_saved_before_it_is_deleted(tmp_path):
    replicas = build.workload("set", 1, kind="ReplicaSet")
    cluster = pf.from_objects([build.node("a"), replicas, member(replicas, "set-1", "a")])
    commands = pf.taints_to_reserve(cluster, "default/set").cluster.changes[-1].commands
    calls, _ = run("sh", "\n".join(commands), tmp_path)
    assert [call[:2] for call in calls] == [["patch", "pod"], ["patch", "replicaset"], ["delete", "pod"]]
    assert "--dry-run=client" in calls[0]
    assert len(list(tmp_path.glob("podfit-backup-default-pod-set-1.*"))) == 1
