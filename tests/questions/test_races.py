import json
import pickle

import pytest

import podfit as pf
from podfit.model.clock import OutOfTimeError
from podfit.questions.races.checker import RaceChecker
from tests.support import build
from tests.support.build import manifest, node, pod
from tests.support.race_search import World, replay

FIXED = {"taint_when": "before", "heed_nominations": True}
SOFT = {"taint_effect": "PreferNoSchedule", "taint_when": "before", "nodes": "a"}
STORAGE = [
    manifest(
        "StorageClass",
        "disk",
        "storage.k8s.io/v1",
        provisioner="disk.example.com",
        volumeBindingMode="WaitForFirstConsumer",
    ),
    manifest(
        "PersistentVolumeClaim",
        "data",
        namespace="default",
        spec={
            "storageClassName": "disk",
            "accessModes": ["ReadWriteOnce"],
            "resources": {"requests": {"storage": "1Ti"}},
        },
    ),
]
DATABASE = pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def cluster_of(*objects):
    return pf.from_objects([node("a"), node("b"), *objects])


def with_metadata(obj, **metadata):
    return obj | {"metadata": obj["metadata"] | metadata}


def protected(obj):
    return with_metadata(obj, annotations={"karpenter.sh/do-not-disrupt": "true"})


def actions(answer, race):
    return answer.traces.filter(race=race)["action"].to_list()


def closing(answer, race):
    columns = "taint_effect", "taint_when", "heed_nominations", "safe_below_lag"
    return set(answer.remedies.filter(race=race, verdict="safe").select(columns).rows())


@pytest.fixture(scope="module")
def example():
    return pf.races(pf.example("nominations"))


def test_the_example_deletes_a_node_that_only_looks_empty(example):
    assert example.verdict == "race"
    assert example.trace.select("action", "seconds").rows() == [
        ("observe", 0), ("validate", 15), ("taint", 15), ("drain", 15), ("delete", 15),
    ]  # fmt: skip
    assert example.trace["what"][-1] == "deletes spare-1 while batch/simulation is on its way to it"
    assert example.at_risk.select("pod", "race", "node").rows() == [
        ("batch/simulation", "slow binding", "spare-1"),
        ("batch/etl", "late choice", "ssd-1"),
        ("batch/render", "late choice", "arm-1"),
        ("batch/report", "late choice", "general-1"),
    ]
    assert "NoSchedule taint before validation, and with nominations published and heeded" in example.summary
    assert example.exhaustive


def test_an_answer_is_plain_data_that_draws_itself(example):
    assert example == pf.races(pf.example("nominations")) == pickle.loads(pickle.dumps(example))
    assert json.loads(json.dumps(example.to_dict()))["trace"][0]["actor"] == "controller"
    assert '"text": "delete"' in json.dumps(example.chart("Slow binding").to_dict())
    assert "**Race.**" in pf.report(example, format="markdown")
    assert example._badge() == "race"


def test_a_pod_that_asks_not_to_be_disrupted_lands_before_the_taint_is_seen():
    answer = pf.races(cluster_of(pod("any"), protected(pod("ci"))))
    assert actions(answer, "late choice") == ["observe", "validate", "taint", "choose", "bind", "drain"]
    assert answer.trace["what"][3].endswith("default/ci: its cache does not show the taint yet")
    assert "karpenter.sh/do-not-disrupt" in answer.trace["what"][5]
    world = World("NoSchedule", "after", True, False, 2, 15, 1, 600, 1)
    assert replay(world, answer.trace.select("action", "seconds").rows()) == {"late choice"}
    assert ("NoSchedule", "before", False, 7) in closing(answer, "late choice")
    assert (
        "There is no race with a NoSchedule taint before validation, if caches lag under 7 s."
        in answer.summary
    )


def test_a_node_is_deleted_while_a_volume_is_made():
    answer = pf.races(cluster_of(*STORAGE, DATABASE), publish_nominations=False)
    assert actions(answer, "slow binding") == [
        "choose",
        "pre-bind",
        "observe",
        "validate",
        "taint",
        "drain",
        "delete",
    ]
    assert {row[2:] for row in closing(answer, "slow binding")} == {(True, 14)}
    effects = ("NoSchedule", "PreferNoSchedule")
    assert closing(answer, "late choice") == {(effect, "before", True, 7) for effect in effects}


@pytest.mark.parametrize(("lag", "verdict"), [(0.749, "safe"), (0.75, "race"), (None, "race")])
def test_the_fix_holds_while_two_lags_and_a_write_are_under_the_delay(lag, verdict):
    answer = pf.races(
        cluster_of(pod("p")), **FIXED, cache_lag=lag, validation_delay=2, write_time=0.5, restarts=0
    )
    assert (answer.verdict, answer.trace.is_empty()) == (verdict, verdict == "safe")
    assert answer.remedies.filter(race="late choice")["safe_below_lag"][0] == 0.75
    assert f"cache_lag={lag}" in answer.question


@pytest.mark.parametrize(
    ("objects", "verdict"),
    [
        ([pod("p"), pod("q")], "safe"),
        ([pod("p"), pod("full", 4, on="b")], "race"),
        ([pod("p", 3), pod("q", 3)], "race"),
        (
            [pod("p", topologySpreadConstraints=[build.spread("p", whenUnsatisfiable="ScheduleAnyway")])],
            "race",
        ),
    ],
)
def test_a_soft_taint_helps_only_with_room_elsewhere(objects, verdict):
    assert pf.races(cluster_of(*objects), **SOFT, restarts=0).verdict == verdict


def test_after_a_restart_a_volume_brings_the_pod_back():
    cluster, options = (
        cluster_of(*STORAGE, DATABASE),
        SOFT | {"prebind_time": 3, "publish_nominations": False},
    )
    assert pf.races(cluster, **options, restarts=0).verdict == "safe"
    assert "restart" in pf.races(cluster, **options).trace["action"]


def test_no_option_protects_a_pod_that_tolerates_the_taint():
    cluster = cluster_of(pod("p", tolerations=[{"key": "karpenter.sh/disrupted", "operator": "Exists"}]))
    answer = pf.races(cluster, **FIXED, restarts=0)
    assert answer.summary.endswith("under these assumptions. 1 pod (default/p) tolerates the taint.")
    assert (
        pf.races(cluster, **FIXED, restarts=0, taint_key="ToBeDeletedByClusterAutoscaler").verdict == "safe"
    )


@pytest.mark.parametrize(("conditions", "verdict"), [([], "safe"), (["example.com/attached"], "race")])
def test_only_devices_with_binding_conditions_are_slow(conditions, verdict):
    waits = {
        "bindingConditions": conditions,
        "bindingFailureConditions": ["example.com/failed"] * len(conditions),
    }
    slices = [build.resource_slice("a", 1), build.resource_slice("b", [build.device("gpu-0", **waits)])]
    cluster = cluster_of(build.device_class(), *slices, build.claim("c"), pod("p", claims=["c"]))
    answer = pf.races(cluster, taint_when="before", restarts=0)
    assert answer.verdict == verdict
    assert set(answer.at_risk.select("nodes", "node").rows()) <= {(1, "b")}


def test_a_nominee_that_waits_for_its_victims_is_on_its_way():
    victim = with_metadata(pod("victim", 4, on="a"), deletionTimestamp="2026-01-01T00:00:00Z")
    answer = pf.races(cluster_of(victim, pod("p", 4, nominated="a")), nodes="a", restarts=0)
    assert answer.at_risk.rows() == [("default/p", "slow binding", 5, 1, "a")]


def test_protected_nodes_are_never_picked():
    budget = manifest(
        "PodDisruptionBudget",
        "one",
        "policy/v1",
        "default",
        spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
    )
    running = [protected(pod("ci", on="a")), pod("web", on="b", labels={"app": "web"}), budget]
    answer = pf.races(cluster_of(protected(node("c")), *running, pod("p")))
    assert answer.verdict == "safe"
    assert answer.kept_nodes.rows() == [
        ("a", "default/ci has the annotation karpenter.sh/do-not-disrupt"),
        ("b", "the disruption budget default/one allows no eviction of default/web"),
        ("c", "it has the annotation karpenter.sh/do-not-disrupt"),
    ]


@pytest.mark.parametrize("objects", [[], [build.workload("agent", kind="DaemonSet")], [pod("huge", 99)]])
def test_without_a_pod_on_its_way_the_frames_keep_their_columns(objects, example):
    answer = pf.races(cluster_of(*objects))
    assert answer.verdict == "safe"
    assert (answer.trace.schema, answer.at_risk.schema) == (example.trace.schema, example.at_risk.schema)


def test_a_short_bound_is_owned_up_to():
    answer = pf.races(pf.example("nominations"), pods="batch/report", bound=5)
    assert (answer.verdict, answer.exhaustive) == ("safe", False)
    assert any("over 5 are not checked" in caveat for caveat in answer.caveats)


def test_running_out_of_time_is_never_safe(monkeypatch):
    answer = pf.races(pf.example("nominations"), **FIXED, timeout=0)
    assert {answer.verdict, *answer.remedies["verdict"]} == {"unknown"}

    def too_late(*_):
        raise OutOfTimeError

    monkeypatch.setattr(RaceChecker, "clearest", too_late)
    answer = pf.races(pf.example("nominations"))
    assert (answer.verdict, answer.trace.height, set(answer.remedies["verdict"])) == ("race", 5, {"unknown"})
    assert "None of the options" not in answer.summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taint_effect": "Noschedule"}, "Did you mean 'NoSchedule'"),
        ({"taint_effect": "None"}, "without quotes"),
        ({"taint_when": "first"}, "'before' or 'after'"),
        ({"taint_key": "a:NoSchedule"}, "as taint_effect"),
        ({"taint_key": "a b"}, "would refuse"),
        ({"heed_nominations": "no"}, "True or False"),
        ({"cache_lag": float("inf")}, "None for no limit"),
        ({"validation_delay": None}, "number of seconds"),
        ({"write_time": -1}, "number of seconds"),
        ({"restarts": 4}, "at most 3"),
        ({"bound": 0}, "at least 1"),
        ({"nodes": "c"}, "no node 'c'"),
        ({"nodes": []}, "at least one node"),
        ({"timeout": "1"}, "timeout"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.races(cluster_of(), **options)
