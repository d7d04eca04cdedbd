"""What all the edits have in common: errors, immutability, reuse, and the record that they leave."""

import json
import os
import pickle
import random
import subprocess
from contextlib import suppress
from copy import deepcopy

import numpy as np
import pytest
import yaml

import podfit as pf
from podfit.cluster.cluster import EDITS, replay_edit, without_taints
from podfit.devices.inventory import inventory
from podfit.workloads.resolve import resolve
from tests.support import build
from tests.support.workloads import contents, deployed, owned

GOOD = [
    ("disrupt", "cpu-a1", "terminating"),
    ("taint", "pool=cpu", ["a=b:NoSchedule", "c:NoExecute"]),
    ("untaint", "cpu-c2", "example.com/dedicated"),
    ("taint_devices", ["l4-a1", "h100-a1/gpu-5"], "repair:NoSchedule"),
    ("untaint_devices", "h100-b1", "example.com/repair"),
    ("tolerate", "ml/train", ["example.com/repair", {"key": "k", "operator": "Gt", "value": "3"}]),
    ("tolerate", {"app": "gateway"}, "example.com/dedicated=ci:NoSchedule"),
    ("set_alternatives", "ml/train", ["ampere", "hopper"]),
    ("cordon", {"pool": "l4"}),
    ("uncordon", "cpu-c1"),
    ("drain", ("h100-a1", "cpu-a1")),
    ("remove_nodes", f"{build.ZONE}=zone-b"),
    ("add_nodes", "h100-b1", 2),
    ("scale", "serving/inference", 1),
    ("scale", "ml/train", 5),
    ("apply", build.workload("loader", 3, cpu=2, namespace="ml")),
    ("apply", build.workload("logs", kind="DaemonSet")),
    ("apply", build.manifest("PriorityClass", "usual", "scheduling.k8s.io/v1", value=5, globalDefault=True)),
    ("delete", "ml/train-1", "serving/gateway"),
    ("nominate", "ml/train-2", "a100-c1"),
    ("bind", {"ml/train-0": None}),
]
BAD = [
    ("taint", "cpu-a2", "k:NoSchedule", "no node 'cpu-a2'. Did you mean 'cpu-"),
    ("taint", [], "k:NoSchedule", "at least one node"),
    ("taint", "cpu-a1", "k=v", "has no effect"),
    ("taint", "cpu-a1", "k:Noschedule", "Did you mean 'NoSchedule'"),
    ("taint", "cpu-a1", "k:NoSchedule-", "call untaint"),
    ("taint", "cpu-a1", "a b:NoSchedule", "Kubernetes would refuse"),
    ("untaint", "cpu-c2", "example.com/dedicate", "Did you mean 'example.com/dedicated=ci:NoSchedule'"),
    ("taint_devices", "h100-a1", "Say which devices and which taint"),
    ("taint_devices", "h100-a1/gpu-9", "k:NoSchedule", "no device or node"),
    ("taint_devices", "cpu-a1", "k:NoSchedule", "No device belongs to"),
    ("taint_devices", "l4-a1", "k:PreferNoSchedule", "not an effect that applies here"),
    ("untaint_devices", "Say which devices"),
    ("untaint_devices", "l4-a1", "no such taint"),
    ("tolerate", "ml/train", "a b", "Kubernetes would refuse"),
    ("tolerate", "ml/train", {"kye": "k"}, "Did you mean 'key'"),
    ("tolerate", "ml/train", {"key": "k", "operator": "Exists", "value": "v"}, "Exists takes no value"),
    ("tolerate", "ml/train", {"key": "k", "operator": "Gt", "value": "v"}, "needs a whole number"),
    ("tolerate", "ml/train", {"key": "k", "tolerationSeconds": 5}, "Only a toleration of NoExecute"),
    ("set_alternatives", "ml/train", "hoper", "Did you mean 'hopper'"),
    ("set_alternatives", "ml/train", [], "at least one alternative"),
    ("set_alternatives", "ml/loader", "hopper", "no request with firstAvailable"),
    ("drain", "pool=tpu", "No node has labels"),
    ("add_nodes", "cpu-a1", 10**9, "at most 20,000"),
    *(("scale", "ml/train", count, "whole number") for count in (-1, 1.5, "2", True)),
    ("scale", "monitoring/agent", 2, "cannot be scaled"),
    ("scale", "ml/trian", 2, "Did you mean 'ml/train'"),
    ("apply", "nothing to apply"),
    ("apply", "no-such-file.yaml", "no-such-file.yaml"),
    ("delete", "ml/nothing", "no object 'ml/nothing'"),
    ("delete", "ml/train-2", "does not exist yet"),
    ("nominate", "ml/train-0", "cpu-a1", "is running"),
    ("nominate", "ml/train-2", "pool=l4", "means 3 nodes"),
]


@pytest.fixture(scope="module")
def cluster():
    return pf.example("gpu-cluster")


def edited(cluster, method, *args):
    return getattr(cluster, method)(*args)


def replayed(cluster, changes):
    names = {"cluster": cluster}
    exec(changes.python, names)
    return names["cluster"]


def test_every_edit_has_a_case():
    assert {method for method, *_ in GOOD} == set(EDITS)


@pytest.mark.parametrize("edit", GOOD, ids=lambda edit: edit[0])
def test_an_edit_returns_a_new_cluster_that_its_record_reproduces(cluster, edit):
    before, given = deepcopy(contents(cluster._snapshot)), deepcopy(edit)
    after = edited(cluster, *edit)
    assert contents(cluster._snapshot) == before != contents(after._snapshot)
    assert (edit, len(cluster.changes), len(after.changes)) == (given, 0, 1)
    assert after._baseline is cluster._snapshot
    saved = json.loads(json.dumps(vars(after.changes[0].call)))
    for again in (
        replayed(cluster, after.changes),
        replay_edit(cluster, **saved),
        pickle.loads(pickle.dumps(after)),
    ):
        assert contents(again._snapshot) == contents(after._snapshot)


@pytest.mark.parametrize("edit", BAD, ids=lambda edit: f"{edit[0]}: {edit[-1]}")
def test_a_bad_edit_says_what_is_wrong(cluster, edit):
    with pytest.raises(pf.InputError, match=edit[-1]):
        edited(cluster, *edit[:-1])


@pytest.mark.parametrize("edit", GOOD, ids=lambda edit: edit[0])
def test_an_argument_of_the_wrong_type_is_an_input_error(cluster, edit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # `apply` takes text for a path.
    for place in range(1, len(edit)):
        for wrong in (1.5, b"a", "", " ", "a/", [None], [[]], {}, {1: 2}, object(), np.array([1, 2])):
            with pytest.raises(pf.InputError):
                edited(cluster, *edit[:place], wrong, *edit[place + 1 :])


@pytest.mark.parametrize(
    ("method", "args", "options"),
    [
        ("taint_devices", ("l4-a1", "k:NoSchedule"), ("driver", "pool", "device", "name")),
        ("untaint_devices", ("h100-a1",), ("driver", "pool", "device", "rule")),
        ("tolerate", ("ml/train", "k:NoExecute"), ("devices", "seconds")),
        ("set_alternatives", ("ml/train", "hopper"), ("request",)),
        ("add_nodes", ("l4-a1",), ("labels",)),
    ],
)
def test_an_option_of_the_wrong_type_is_an_input_error(cluster, method, args, options):
    for option in options:
        for wrong in (1.5, "No Such", [None], {"a b": "c"}, object()):
            with pytest.raises(pf.InputError):
                getattr(cluster, method)(*args, **{option: wrong})


@pytest.mark.parametrize("seed", range(25))
def test_what_a_run_of_edits_reuses_is_what_a_fresh_start_gives(cluster, seed, tmp_path):
    now = cluster
    for edit in random.Random(seed).choices(GOOD, k=10):
        with suppress(pf.InputError):
            now = edited(now, *edit)
        assert contents(now._snapshot) == contents(resolve(now._snapshot.store))
    assert len(now.changes) >= 4
    assert contents(replayed(cluster, now.changes)._snapshot) == contents(now._snapshot)
    now.save(tmp_path / "saved.json")
    loaded = pf.load(tmp_path / "saved.json")
    assert all(
        getattr(loaded, name).equals(getattr(now, name)) for name in ("nodes", "pods", "devices", "taints")
    )


def test_an_edit_reuses_the_nodes_and_pods_that_it_does_not_touch(cluster):
    before, after = cluster._snapshot, cluster.drain("cpu-a1")._snapshot
    assert [node.name for node in after.nodes if node not in before.nodes] == ["cpu-a1"]
    assert [name for name, pod in after.pods.items() if pod is not before.pods[name]] == [
        "ml/loader-7b5dc-4gzts",
        "serving/gateway-58c4b-9fjlw",
    ]


def test_lifting_taints_of_every_origin_leaves_a_record_that_replays():
    device = build.device("gpu-0", taints=["hot:NoSchedule", "hot=2:NoSchedule"])
    cluster = pf.from_objects(
        [
            build.node("a", taints=["k=v:NoSchedule"], unschedulable=True),
            build.resource_slice("a", [device]),
            build.taint_rule("rule", "hot:NoSchedule", pool="a"),
        ]
    )
    taints = [*cluster._snapshot.nodes[0].taints, *inventory(cluster._snapshot).devices[0].taints]
    for chosen in (taints, *([each] for each in taints)):
        lifted = without_taints(cluster, chosen)
        assert (len(lifted.taints), len(lifted.changes)) == (5 - len(chosen), len(chosen))
        assert contents(replayed(cluster, lifted.changes)._snapshot) == contents(lifted._snapshot)


def test_the_record_is_safe_from_the_callers_objects(cluster):
    manifest = build.workload("web", 1)
    after = cluster.apply(manifest).cordon(np.array(["l4-a1"])[0]).scale("ml/train", np.int64(1))
    before = deepcopy((contents(after._snapshot), after.changes.manifests))
    manifest["spec"]["template"]["metadata"]["labels"]["app"] = "changed"
    assert (contents(after._snapshot), after.changes.manifests) == before
    assert (
        after.changes[1:].python
        == "cluster = cluster.cordon('l4-a1')\ncluster = cluster.scale('ml/train', 1)"
    )


def test_a_saved_call_can_name_nothing_but_an_edit(cluster):
    with pytest.raises(pf.InputError, match="no edit 'save'"):
        replay_edit(cluster, "save", ["file"], {})
    with pytest.raises(pf.InputError, match="do not fit drain"):
        replay_edit(cluster, "drain", [], {"node": "a"})


def test_a_replica_set_is_scaled_through_its_deployment():
    with pytest.raises(pf.InputError, match="Scale default/deployment/web instead"):
        pf.from_objects(deployed("web", [None])).scale("default/web-h1", 2)


@pytest.mark.parametrize("name", ["a; echo $(id) `id` 'x' \"y\"", "--all", "a\nEOF\necho b", "<b>&amp;"])
def test_odd_names_stay_text(name, tmp_path):
    objects = [build.node(name), build.resource_slice(name, 2), build.workload(name, 1)]
    start = pf.from_objects([*objects, owned(build.pod("p"), "Thing", name + "x")])
    after = start.taint(name, "k:NoSchedule").untaint(name, "k").taint_devices(name, "k:NoSchedule")
    after = after.scale(f"default/{name}", 2).delete(f"default/thing/{name}x").remove_nodes(name)
    assert contents(replayed(start, after.changes)._snapshot) == contents(after._snapshot)
    assert "<b>&amp;" not in after.changes._repr_html_()

    # The shell runs the commands with a function in kubectl's place, which prints what it is given.
    script = "\n".join(
        ["kubectl() { printf '%s\\0' \"$@\" \"$(cat)\"; printf '\\1'; }", *after.changes.commands]
    )
    done = subprocess.run(
        ["sh", "-c", script],
        input="",
        capture_output=True,
        text=True,
        check=True,
        cwd=tmp_path,
        env={"PATH": os.defpath},
        timeout=60,
    )
    *calls, rest = (call.split("\0") for call in done.stdout.split("\1"))
    assert ([words[0] for words in calls], rest) == (
        ["taint", "taint", "apply", "scale", "delete", "drain", "delete"],
        [""],
    )
    assert yaml.safe_load(calls.pop(2)[-2])["spec"]["deviceSelector"]["pool"] == name
    for words in calls:
        place = next(n for n, word in enumerate(words) if word in (name, name + "x"))
        assert not name.startswith("-") or "--" in words[:place]
