"""Names of pods, workloads and nodes, and `pods=`."""

import polars as pl
import pytest

import podfit as pf
from podfit.workloads.lookup import find, find_pod, find_workload, select_nodes, select_pods
from tests.support import build
from tests.support.workloads import deployed, job, owned


@pytest.fixture(scope="module")
def snapshot():
    objects = [
        build.node("a", zone="z1", labels={"pool": "gpu"}),
        build.node("b", zone="z2", labels={"pool": "gpu", "spot": "true"}),
        build.node("c", zone="z2", labels={"pool": "cpu"}),
        *deployed("web", ["a", None]),
        *(build.workload("idle", 0), job("paused", suspend=True)),
        *(build.workload("twin", 1, namespace="ml"), build.pod("twin", namespace="ml")),
        owned(build.pod("notebook", namespace="ml"), "Notebook", "notebook"),
        owned(build.workload("ray", 1, kind="StatefulSet", namespace="ml"), "RayCluster", "ray"),
        build.workload("clash", 0, kind="StatefulSet", namespace="ml"),
        owned(build.pod("worker", on="a", namespace="ml"), "PyTorchJob", "clash"),
    ]
    return pf.from_objects(objects)._snapshot


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("default/web", "default/deployment/web"),
        (" default/web ", "default/deployment/web"),
        ("default/web-h1", "default/replicaset/web-h1"),
        ("default/web-h1-0", "default/pod/web-h1-0"),
        *((f"ml/{kind}/twin", "ml/deployment/twin") for kind in ("Deployment", "deploy", "deployments.apps")),
        ("ml/pod/twin", "ml/pod/twin"),
        ("ml/notebook", "ml/pod/notebook"),
        ("ml/ray", "ml/statefulset/ray"),
        ("ml/pytorchjob/clash", "ml/pytorchjob/clash"),
    ],
)
def test_names(snapshot, name, meant):
    assert find(snapshot, name).name == meant


@pytest.mark.parametrize(
    ("lookup", "name", "words"),
    [
        (find, "ml/twin", "ambiguous. Write ml/pod/twin or ml/deployment/twin"),
        (find, "ml/clash", "ambiguous"),
        (find, "web", "Did you mean 'default/web'"),
        (find, "default/wbe", "Did you mean 'default/web'"),
        (find, "default/job/web", "no pod or workload"),
        (find, None, "as text"),
        (find_pod, "default/idle", "has no pods"),
        (
            find_workload,
            "default/web-h1-0",
            "is a pod, not a workload. Did you mean 'default/deployment/web'",
        ),
        (find_workload, "ml/pytorchjob/clash", "not itself in the input"),
        (select_pods, "mll", "no namespace 'mll'. Did you mean 'ml'"),
        (select_pods, "app=nothing", "No pod has labels"),
        (select_pods, 3, "Choose pods by name"),
        (select_nodes, "d", "no node 'd'"),
        (select_nodes, "pool=gpus", "Did you mean 'pool=gpu'"),
        (select_nodes, "pol=gpu", "Did you mean 'pool"),
        (select_nodes, [None], "Choose nodes by name"),
    ],
)
def test_bad_names(snapshot, lookup, name, words):
    with pytest.raises(pf.InputError, match=words):
        lookup(snapshot, name)


def test_a_workload_stands_for_a_pending_pod(snapshot):
    assert find_pod(snapshot, "default/web").name == "default/web-h1-1"


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (None, {"web-h1-1", "twin", "twin-new-1", "notebook", "ray-0"}),
        ([], set()),
        *((namespace, {"web-h1-1"}) for namespace in ("default", "default/", "default/*")),
        ("default/web", {"web-h1-1"}),
        ("default/web-h1-0", set()),
        ("default/paused", {"paused-new-1"}),
        ("app in (web, paused, ray)", {"web-h1-1", "ray-0"}),
        ({"app": "twin"}, {"twin-new-1"}),
        (["default", "default/web", {"app": "ray"}], {"web-h1-1", "ray-0"}),
        (pl.Series(["ml/pod/twin", "ml/notebook"]), {"twin", "notebook"}),
    ],
)
def test_pods_means_waiting_pods_and_held_ones_only_by_name(snapshot, choice, names):
    assert sorted(pod.source.metadata.name for pod in select_pods(snapshot, choice)) == sorted(names)


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("node/b", "b"),
        (["c", "a", "c"], "ac"),
        ("pool=gpu,!spot", "a"),
        ("spot", "b"),
        ({build.ZONE: "z2"}, "bc"),
        (["a", "pool=cpu"], "ac"),
    ],
)
def test_nodes(snapshot, choice, names):
    assert "".join(node.name for node in select_nodes(snapshot, choice)) == names
