"""What only shows when several pods are placed: order, competition, lost nominations and gangs."""

import pytest

import podfit as pf
from tests.rules.cases.many_pods import MANY_PODS
from tests.support import build
from tests.support import build as b

each_method = pytest.mark.parametrize("method", ["auto", "exact"])


@each_method
@pytest.mark.parametrize(("objects", "most"), MANY_PODS.values(), ids=MANY_PODS)
def test_the_most_that_fit(objects, most, method):
    cluster = pf.from_objects(objects)
    answer = pf.place(cluster, method=method)
    assert (len(answer.placements), answer.optimal) == (most, True)
    assert pf.check(cluster, method=method).verdict == ("infeasible" if len(answer.unplaced) else "feasible")


@each_method
def test_a_gang_is_placed_whole_or_not_at_all(method):
    cluster = pf.from_objects([b.node("a", cpu=63), b.workload("train", 64), b.pod("other", cpu=10)])
    assert len(pf.place(cluster, method=method).placements) == 63
    whole = pf.place(cluster, together=["default/train"], method=method)
    assert (whole.placements["pod"].to_list(), whole.optimal) == (["default/other"], True)


@each_method
def test_a_gated_pod_waits_unless_it_is_asked_for(method):
    gated = b.pod("gated", cpu=4, schedulingGates=[{"name": "example.com/quota"}])
    cluster = pf.from_objects([b.node("a"), gated, b.pod("p")])
    assert pf.check(cluster, method=method).verdict == "feasible"
    assert pf.check(cluster, pods=["default/gated", "default/p"], method=method).verdict == "infeasible"


@each_method
def test_a_higher_priority_outweighs_any_number_of_pods(method):
    high = b.manifest("PriorityClass", "high", "scheduling.k8s.io/v1", value=1)
    objects = [b.node("a"), high, b.workload("small", 4), b.pod("p", cpu=4, priorityClassName="high")]
    assert pf.place(pf.from_objects(objects), method=method).placements["pod"].to_list() == ["default/p"]


@pytest.mark.parametrize("entries", [1, 2])
def test_an_unbound_claim_that_one_pod_lists_twice_needs_two_volumes(entries):
    spec = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    local = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    volumes = [{"name": f"v{n}", "persistentVolumeClaim": {"claimName": "data"}} for n in range(entries)]
    objects = [
        build.node("a"),
        build.manifest("StorageClass", "local", "storage.k8s.io/v1", **local),
        build.manifest("PersistentVolume", "disk", spec=spec | {"capacity": {"storage": "1Gi"}}),
        build.manifest("PersistentVolumeClaim", "data", spec=spec),
        build.pod("p", volumes=volumes),
    ]
    for others in ([], [build.pod("q", volumes=volumes)]):
        for method in ("auto", "exact"):
            answer = pf.check(pf.from_objects([*objects, *others]), method=method)
            assert (answer.verdict == "feasible") == (entries == 1)
    unlike = pf.check(pf.from_objects([*objects, build.pod("q", volumes=volumes[:1])]))
    assert any("more than once" in caveat for caveat in unlike.caveats) == (entries == 2)
