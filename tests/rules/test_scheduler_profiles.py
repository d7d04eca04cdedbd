"""A KubeSchedulerConfiguration in the input, as a user meets it."""

import json

import pytest
import yaml

import podfit as pf
from tests.support.build import ZONE, manifest, node, pod, pod_term, workload
from tests.support.random_profiles import (
    WIDGET,
    added_affinity,
    configuration,
    default_spread,
    in_zones,
    named,
    profile,
    service,
)

NODES = [node("a", zone="east"), node("b", zone="west")]
EAST_ONLY = configuration(profile("east", NodeAffinity=added_affinity(in_zones("east"))))
SPREADING = configuration(profile(PodTopologySpread=default_spread()))


def cluster(*objects):
    return pf.from_objects(list(objects))


def fit(cluster, name):
    return pf.fit(cluster, f"default/{name}")


def without(*plugins, point="multiPoint", name="lax"):
    return configuration(profile(name, {point: {"disabled": named(*plugins)}}))


def config_map(data):
    return manifest("ConfigMap", "scheduler", namespace="kube-system", data=data)


def codes(answer):
    return {caveat.code for caveat in answer.caveats}


def test_added_affinity_binds_only_its_own_pods_and_is_named_as_the_cause():
    both = cluster(*NODES, EAST_ONLY, pod("p", schedulerName="east"), pod("q"))
    answer = fit(both, "p")
    assert (answer.feasible_nodes, fit(both, "q").feasible_nodes) == (["a"], ["a", "b"])
    assert "which the profile `east` adds" in str(answer)
    assert answer.caveats == ()


def test_applying_a_configuration_changes_the_pods_that_are_there_and_says_to_restart():
    after = cluster(*NODES, pod("p", schedulerName="east")).apply(EAST_ONLY)
    assert fit(after, "p").feasible_nodes == ["a"]
    assert "so restart it" in str(after.changes)


def test_a_scheduler_with_no_profile_keeps_its_caveat():
    answer = pf.check(cluster(*NODES, EAST_ONLY, pod("p", schedulerName="volcano")))
    assert any("Another scheduler, volcano" in caveat for caveat in answer.caveats)


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_default_constraints_hold_for_replicas_that_do_not_exist_yet(kind):
    uneven = [node("a", 8, zone="east"), node("b", 1, zone="west"), workload("web", 4, kind=kind)]
    assert pf.check(cluster(*uneven)).verdict == "feasible"
    answer = pf.check(cluster(*uneven, SPREADING))
    assert answer.verdict == "infeasible"
    assert "a default of the profile `default-scheduler`" in str(answer)
    assert "missing-services" in codes(answer)


def test_a_service_gives_bare_pods_a_default_constraint_and_their_own_takes_its_place():
    labels = {"app": "web"}
    own = [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}]
    pods = [pod("old", on="a", labels=labels), pod("p", labels=labels)]
    bare = cluster(*NODES, SPREADING, *pods, pod("q", labels=labels, topologySpreadConstraints=own))
    served = bare.apply(service("web", labels))
    found = [fit(each, name).feasible_nodes for each, name in ((bare, "p"), (served, "p"), (served, "q"))]
    assert found == [["a", "b"], ["b"], ["a", "b"]]


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_a_pod_that_ignores_a_resource_still_takes_it_from_others(method):
    config = configuration(profile("lax", NodeResourcesFit={"ignoredResources": [WIDGET]}))
    base, widget = [node("a", extra={WIDGET: "1"}), config], {"extra": {WIDGET: "1"}}
    lax, strict = pod("lax", labels={"app": "lax"}, schedulerName="lax", **widget), pod("strict", **widget)
    plan = pf.place(cluster(*base, lax, strict), method=method)
    assert plan.placements.sort("order")["pod"].to_list() == ["default/strict", "default/lax"]
    assert "kubelet-admission" in codes(plan)
    follower = pod("strict", affinity={"podAffinity": pod_term("lax")}, **widget)
    assert pf.check(cluster(*base, lax, follower), method=method).verdict == "infeasible"


@pytest.mark.parametrize(
    ("config", "nodes"),
    [
        (without("TaintToleration"), ["a"]),
        (without("TaintToleration", point="filter"), ["a"]),
        (without("TaintToleration", point="score"), []),
        (without("NodeUnschedulable"), []),
        (without("*", point="filter"), ["a", "b"]),
    ],
)
def test_disabled_plugins(config, nodes):
    barred = [node("a", taints=["x:NoSchedule"]), node("b", unschedulable=True)]
    assert fit(cluster(*barred, config, pod("p", schedulerName="lax")), "p").feasible_nodes == nodes


def test_headroom_follows_the_profile():
    web = workload("web", 0, schedulerName="east")
    assert pf.headroom(cluster(*NODES, EAST_ONLY, web), "default/web").count == 4
    unlimited = cluster(node("a", 1), without("NodeResourcesFit", name="east"), web)
    with pytest.raises(pf.InputError, match="no node is ever full"):
        pf.headroom(unlimited, "default/web")


def test_nothing_is_reserved_for_pods_that_no_affinity_can_confine():
    roaming = cluster(*NODES, without("NodeAffinity"), workload("web", 1, schedulerName="lax"))
    with pytest.raises(pf.InputError, match="turns off NodeAffinity"):
        pf.taints_to_reserve(roaming, "default/web")


def test_consolidation_moves_no_pod_out_of_its_profiles_nodes():
    pods = [pod("p", on="a", schedulerName="east"), pod("q", on="b", nodeSelector={ZONE: "west"})]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "controller": True}
    pods[0]["metadata"]["ownerReferences"] = [owner]
    assert pf.consolidate(cluster(*NODES, *pods)).removable_nodes == ["a"]
    assert pf.consolidate(cluster(*NODES, *pods, EAST_ONLY)).removable_nodes == []


def test_simulate_scores_by_the_profile_unless_told_otherwise():
    packing = configuration(profile("pack", NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}}))
    both = cluster(
        *NODES, packing, pod("old", on="a", memory="4Gi"), pod("p", schedulerName="pack"), pod("q")
    )

    def landing(name, **options):
        return pf.simulate(both, pods=f"default/{name}", **options).placements["node"].item()

    assert (landing("p"), landing("q")) == ("a", "b")
    assert (landing("p", strategy="least-allocated"), landing("q", strategy="most-allocated")) == ("b", "a")


@pytest.mark.parametrize("point", ["multiPoint", "postFilter"])
def test_preemption_can_be_turned_off(point):
    full = [node("a", 1), pod("low", on="a"), pod("p", priority=9, schedulerName="lax")]
    assert pf.simulate(cluster(*full)).preempted == ["default/low"]
    assert pf.simulate(cluster(*full, without("DefaultPreemption", point=point))).preempted == []


def test_foreign_code_is_a_caveat_only_where_it_could_matter():
    extender = {"urlPrefix": "unused", "filterVerb": "filter", "managedResources": named(WIDGET)}
    config = configuration(
        profile("gangs", {"permit": {"enabled": named("Coscheduling")}}),
        profile("loads", {"score": {"enabled": named("TargetLoadPacking")}}),
        extenders=[extender],
    )
    pods = [pod(name, schedulerName=name) for name in ("gangs", "loads")]
    all_of = cluster(*NODES, config, *pods, pod("w", schedulerName="loads", extra={WIDGET: "1"}))
    found = [codes(fit(all_of, name)) for name in ("gangs", "loads", "w")]
    assert found == [{"out-of-tree-plugin"}, set(), {"scheduler-extender"}]
    assert "out-of-tree-score" in codes(pf.simulate(all_of, pods="default/loads"))


def test_other_doubts_about_a_configuration():
    def found(*configs, **spec):
        return codes(pf.check(cluster(*NODES, *configs, pod("p", schedulerName="lax", **spec))))

    assert found(without("*", point="preFilter")) == {"broken-scheduler-profile"}
    assert "disabled-filter-applied" in found(without("DynamicResources"), claims=["gpu"])
    older = config_map({"config.yaml": yaml.safe_dump(without("ImageLocality"))})
    assert found(older, without("DefaultPreemption")) == {"ambiguous-scheduler-profile"}


@pytest.mark.parametrize("form", ["yaml", "json", "config map"])
def test_a_snapshot_keeps_the_profiles_and_no_secret(tmp_path, form):
    config = configuration(
        profile("east", NodeAffinity=added_affinity(in_zones("east")), Metrics={"token": "SECRET"}),
        clientConnection={"kubeconfig": "/SECRET"},
        extenders=[{"urlPrefix": "SECRET", "tlsConfig": {"keyData": "SECRET"}}],
    )
    script = "cat <<END\nkind: KubeSchedulerConfiguration\n\tSECRET: [\nEND"
    held = config_map({"config.yaml": yaml.safe_dump(config), "password": "SECRET", "run.sh": script})
    texts = {"yaml": yaml.safe_dump(config), "json": json.dumps(config), "config map": json.dumps(held)}
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "scheduler.yaml").write_text(texts[form])
    (tmp_path / "in" / "dump.json").write_text(json.dumps([*NODES, pod("p", schedulerName="east")]))
    pf.load(tmp_path / "in").save(saved := tmp_path / "saved.json")
    assert "SECRET" not in saved.read_text()
    answer = fit(pf.load(saved), "p")
    assert (answer.feasible_nodes, answer.caveats) == (["a"], ())


ARGS = "profiles[0].pluginConfig[0].args"


@pytest.mark.parametrize(
    ("profiles", "field"),
    [
        ([profile(), profile()], "profiles[1].schedulerName"),
        (["east"], "profiles[0]"),
        ([{"plugins": {"filter": {"disabled": ["NodePorts"]}}}], "profiles[0].plugins.filter.disabled[0]"),
        ([{"pluginconfig": []}], "profiles[0].pluginconfig"),
        ([profile(NodeResourcesFit={"scoringStrategy": {"type": "Most"}})], f"{ARGS}.scoringStrategy.type"),
        ([profile(NodeResourcesFit={"resources": named("cpu")})], f"{ARGS}.resources"),
        (
            [profile(NodeResourcesFit={"scoringStrategy": {"type": "RequestedToCapacityRatio"}})],
            f"{ARGS}.scoringStrategy.requestedToCapacityRatio.shape",
        ),
        ([profile(PodTopologySpread=default_spread(skew=0))], f"{ARGS}.defaultConstraints[0].maxSkew"),
        ([profile(PodTopologySpread=default_spread() | {"defaultingType": None})], f"{ARGS}.defaultingType"),
    ],
)
def test_a_malformed_configuration_names_its_field(profiles, field):
    config = configuration(*profiles)
    for given, prefix in ((config, ""), (config_map({"c.yaml": yaml.safe_dump(config)}), "data.c.yaml: ")):
        with pytest.raises(pf.InputError) as caught:
            cluster(given)
        assert caught.value.field == prefix + field
