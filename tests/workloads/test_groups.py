"""The groups that schedulers and queues declare."""

import pytest

import podfit as pf
from podfit.cluster.cluster import snapshot_of
from tests.support import build
from tests.support.build import ZONE
from tests.support.groups import composite, gang, groups_in, member, pod_group


def loaded(*objects):
    return pf.from_objects([build.node("n", zone="a"), *objects])


def shapes(cluster):
    """Each group's members, minimum, minimum of parts and topology key."""
    found = groups_in(cluster).items()
    return {name: (len(g.pods), g.spec.minimum, g.spec.min_parts, g.spec.topology_key) for name, g in found}


@pytest.mark.parametrize(
    ("version", "mode", "restarts"),
    [
        ("v1alpha2", "PodGroup", True),
        ("v1alpha2", "Pod", False),
        ("v1alpha3", {"all": {}}, True),
        ("v1beta1", {"single": {}}, False),
    ],
)
def test_a_pod_group_in_each_version(version, mode, restarts, tmp_path):
    group = pod_group("g", 2, ZONE, disruptionMode=mode) | {"apiVersion": f"scheduling.k8s.io/{version}"}
    cluster = loaded(group, member("a", "g", on="n"), member("b", "g"), member("c", "g"), build.pod("other"))
    cluster.save(tmp_path / "saved.json")
    for each in (cluster, pf.load(tmp_path / "saved.json")):
        assert shapes(each) == {"default/g": (3, 2, 0, ZONE)}
        assert (groups_in(each)["default/g"].spec.restarts, each.caveats) == (restarts, ())


def test_each_replica_key_of_a_workload_is_a_gang():
    listed = {"podGroups": [{"name": "w", "policy": {"gang": {"minCount": 2}}}]}
    workload = build.manifest("Workload", "job", "scheduling.k8s.io/v1alpha1", "default", spec=listed)
    refs = [{"name": "job", "podGroup": "w", "podGroupReplicaKey": key} for key in "00111"]
    cluster = loaded(workload, *(build.pod(f"p{i}", workloadRef=ref) for i, ref in enumerate(refs)))
    assert shapes(cluster) == {"default/job/w/0": (2, 2, 0, ""), "default/job/w/1": (3, 2, 0, "")}


def test_composites_nest():
    cluster = loaded(
        composite("top", 2, ZONE),
        composite("mid", 1, parent="top"),
        *gang("a", 2, parent="mid"),
        *gang("b", 1, parent="top"),
    )
    (top,) = snapshot_of(cluster).groups.values()
    assert [part.spec.title for part in top.parts] == ["default/mid", "default/b"]
    assert shapes(cluster) == {
        "default/top": (3, 0, 2, ZONE),
        "default/mid": (2, 0, 1, ""),
        "default/a": (2, 2, 0, ""),
        "default/b": (1, 1, 0, ""),
    }


def test_a_missing_object_or_a_cycle_is_a_caveat():
    cluster = loaded(
        member("a", "g"), member("b", "g"), composite("c", parent="c"), *gang("h", 2, parent="c")
    )
    assert {"default/g": (2, 2, 0, ""), "default/h": (2, 2, 0, "")}.items() <= shapes(cluster).items()
    assert [each.code for each in cluster.caveats] == ["missing-pod-group"] * 2


def test_a_basic_group_and_an_ended_pod_bind_nothing():
    ended = member("h-2", "h") | {"status": {"phase": "Failed"}}
    cluster = loaded(pod_group("g"), member("a", "g"), member("b", "g"), *gang("h", 2, minimum=3), ended)
    assert shapes(cluster) == {"default/h": (2, 3, 0, "")}
