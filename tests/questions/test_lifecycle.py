"""The stages of disruption as an edit, and the study of a taint on candidates."""

import json

import polars as pl
import pytest

import podfit as pf
from podfit.views.charts.vega import spec_of
from tests.support import build as b

KEY = "karpenter.sh/disruption"


def running(name, node, **spec):
    owner = {
        "apiVersion": "apps/v1",
        "kind": spec.pop("kind", "ReplicaSet"),
        "name": name,
        "controller": True,
    }
    pod = b.pod(name, on=node, labels={"app": name}, **spec)
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner]}}


def taints(cluster):
    return [taint.spelling for node in cluster._snapshot.nodes for taint in node.taints]


def states(cluster):
    return {name.removeprefix("default/"): state for name, state in cluster.pods["pod", "state"].rows()}


@pytest.fixture(scope="module")
def cluster():
    stubborn = {"key": KEY, "operator": "Exists"}
    passing = stubborn | {"effect": "NoExecute", "tolerationSeconds": 60}
    return pf.from_objects(
        [
            *(b.node("a", 8), b.node("b", 2), running("web", "a"), running("agent", "a", kind="DaemonSet")),
            *(running("stays", "a", tolerations=[stubborn]), running("lingers", "a", tolerations=[passing])),
            *(b.pod("bare", on="a"), b.pod("new")),
        ]
    )


@pytest.mark.parametrize(
    ("effect", "node", "feasible"), [(None, "a", "ab"), ("default", "b", "ab"), ("NoSchedule", "b", "b")]
)
def test_a_candidates_effect_decides_where_a_new_pod_goes(effect, node, feasible):
    edited = pf.from_objects([b.node("a", 8), b.node("b", 2), b.pod("new")]).disrupt("a", effect=effect)
    assert pf.simulate(edited).placements["node"].to_list() == [node]
    assert pf.fit(edited, "default/new").feasible_nodes == list(feasible)


def test_each_stage_replaces_the_last(cluster):
    edited = cluster.taint("a", ["karpenter.sh/disrupted:NoSchedule", "own:NoSchedule"]).disrupt("a")
    assert taints(edited) == ["own:NoSchedule", f"{KEY}=candidate:PreferNoSchedule"]
    edited = edited.disrupt("a", "disrupting")
    assert taints(edited) == ["own:NoSchedule", f"{KEY}=disrupting:NoSchedule"]
    assert edited.changes[-1].commands == (
        f"kubectl taint nodes a {KEY}=disrupting:NoSchedule --overwrite",
        f"kubectl taint nodes a {KEY}=candidate:PreferNoSchedule-",
    )
    assert states(edited) == states(cluster)
    assert taints(edited.disrupt("a", None)) == ["own:NoSchedule"]


def test_terminating_evicts_whoever_does_not_tolerate_it_for_good(cluster):
    edited = cluster.disrupt("a", "terminating")
    assert states(edited) == {"web": "pending", "lingers": "pending", "stays": "running", "new": "pending"}
    assert "2 pods become pending" in edited.changes[0].sentence
    assert any("ownerless" in caveat for caveat in edited.caveats)
    milder = cluster.disrupt("a", "terminating", effect="NoSchedule")
    assert states(milder) == states(edited) | {"agent": "running"}
    assert milder.changes.commands[-1].splitlines()[-1].startswith("kubectl drain a")
    assert milder.changes.commands[-1].endswith("&& kubectl uncordon a")


def test_the_record_repeats_the_edit(cluster):
    edited = cluster.disrupt(["a", "b"], effect="NoSchedule").disrupt("a", "terminating", effect=None)
    names = {"cluster": cluster}
    exec(edited.changes.python, names)
    assert (taints(names["cluster"]), states(names["cluster"])) == (taints(edited), states(edited))


def test_kubectl_takes_a_node_through_the_stages(control_plane):
    control_plane.wipe()
    control_plane.create(nodes := [b.node("a"), b.node("b")])
    edited = pf.from_objects(nodes).disrupt("a").disrupt(["a", "b"], "disrupting")
    edited = edited.disrupt("b", effect="NoSchedule").disrupt("a", "terminating")
    control_plane.shell(edited.changes.commands)
    assert taints(pf.from_objects(control_plane.list("Node"))) == taints(edited)


@pytest.mark.parametrize(
    ("stage", "effect", "message"),
    [
        ("candidates", "default", "Did you mean 'candidate'"),
        ("candidate", "noschedule", "Did you mean 'NoSchedule'"),
        ("candidate", "None", "give None"),
        (None, "NoSchedule", "give no effect"),
    ],
)
def test_a_bad_stage_or_effect(cluster, stage, effect, message):
    with pytest.raises(pf.InputError, match=message):
        cluster.disrupt("a", stage, effect=effect)


@pytest.fixture(scope="module")
def even():
    """Sixteen equal slots, so every figure can be worked out by hand."""
    return pf.from_objects([*map(b.node, "abcd"), running("web", "a", memory="1Gi")])


def figures(study, level):
    return study.results.filter(level=level)["on_candidates", "pending"].rows()


def test_a_soft_taint_holds_until_the_other_nodes_are_full(even):
    study = pf.taint_study(even, candidates="d", levels=[0.25, 0.75, 1], new_pods=4, trials=2)
    assert study.results["effect"].to_list() == ["no taint", "PreferNoSchedule", "NoSchedule"] * 3
    assert figures(study, 0.25) == [(1, 0), (0, 0), (0, 0)]
    assert figures(study, 0.75) == [(1, 0), (1, 0), (0, 1)]
    assert figures(study, 1) == [(0, 4)] * 3
    assert study.results["share"].to_list() == [0.25, 0, 0, 0.25, 0.25, 0, None, None, None]
    assert "At 75% utilisation, 25%" in study.summary
    assert "leaves 1.0 of 4 pending on average, against 0.0 with PreferNoSchedule" in study.summary


def test_pods_that_tolerate_the_taint_ignore_it():
    pods = running("web", "a", tolerations=[{"operator": "Exists"}]), running("plain", "b")
    cluster = pf.from_objects([*map(b.node, "abcd"), *pods])
    options = {"candidates": "d", "levels": [0.25], "new_pods": 8, "trials": 1}
    assert figures(pf.taint_study(cluster, pods="app=web", **options), 0.25) == [(2, 0)] * 3
    assert figures(pf.taint_study(cluster, pods="default/plain", **options), 0.25)[2] == (0, 0)


def test_gpus_that_come_through_claims_count_as_utilisation():
    slices = [b.resource_slice(name, 4) for name in "ab"]
    nodes = [b.node(name, 64) for name in "ab"]
    train = b.workload("train", 1, templates=["gpu"])
    cluster = pf.from_objects([b.device_class(), *nodes, *slices, b.claim_template("gpu"), train])
    study = pf.taint_study(cluster, levels=[0.75], new_pods=3, trials=1)
    assert study.results["utilisation"].to_list() == [0.75] * 3
    assert figures(study, 0.75) == [(1, 1), (1, 1), (0, 2)]


def test_the_packed_example():
    cluster, options = pf.example("packed"), {"levels": [0.4, 0.9], "trials": 6}
    study = pf.taint_study(cluster, **options)
    bare, soft, hard = study.results.partition_by("effect")
    assert soft["share"][0] < 0.1 < 0.3 < min(bare["share"][0], soft["share"][1])
    assert hard["share"].to_list() == [0, 0]
    assert hard["pending"][1] > soft["pending"][1]
    assert study == pf.taint_study(cluster, **options)
    drawn = study.chart("candidates")
    assert [layer["mark"]["type"] for layer in spec_of(drawn)["layer"]] == ["line"] * 3 + ["circle"]
    assert pl.concat(layer.data for layer in drawn.layer[:3])["share"].sum() == pytest.approx(
        study.results["share"].sum()
    )
    assert len(json.loads(json.dumps(study.to_dict()))["results"]) == 6


def test_a_level_that_cannot_be_reached_and_no_time_are_said():
    cluster = pf.from_objects([b.node("a"), b.node("b"), b.pod("p", 3)])
    study = pf.taint_study(cluster, levels=[0.3, 0.9], trials=1)
    assert study.results["level"].unique().to_list() == [0.3]
    assert "does not come to 90%" in " ".join(repr(study).split())
    hurried = pf.taint_study(cluster, timeout=0)
    assert (hurried.finished, hurried.results.columns) == (False, study.results.columns)
    assert "time ran out" in repr(hurried)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [50, 90]}, "from 0 to 1"),
        ({"levels": []}, "from 0 to 1"),
        ({"trials": 0}, "at least 1"),
        ({"new_pods": 1.5}, "whole number"),
        ({"candidates": []}, "at least one node"),
        ({"candidates": "e"}, "'e'"),
        ({"pods": "app=none"}, "No pod has labels"),
    ],
)
def test_bad_arguments_of_the_study(even, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.taint_study(even, **options)


def test_a_study_needs_pods_to_copy():
    with pytest.raises(pf.InputError, match="none to copy"):
        pf.taint_study(pf.from_objects([b.node("a"), running("agent", "a", kind="DaemonSet")]))
