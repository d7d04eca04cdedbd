"""Claim templates become claims."""

import podfit as pf
from tests.support import build
from tests.support.workloads import allocated, owned, pod_in, with_metadata


def cluster_of(*objects):
    template = build.claim_template("gpus", build.exactly(count=2))
    return pf.from_objects(
        [build.node("a"), build.device_class(), build.resource_slice("a", 2), template, *objects]
    )


def with_status(pod, **status):
    return pod | {"status": status}


def test_each_replica_gets_a_claim_of_its_own_and_shares_a_named_one():
    cluster = cluster_of(build.claim("shared"), build.workload("w", 2, templates=["gpus"], claims=["shared"]))
    assert cluster.pods["claims"].to_list() == [["default/shared", f"default/w-new-{n}-gpus"] for n in (1, 2)]
    assert cluster._snapshot.claims["default/w-new-2-gpus"].spec.devices.requests[0].exactly.count == 2


def test_a_claim_that_the_controller_has_made_is_not_made_again():
    statuses = [{"name": "gpus", "resourceClaimName": "p-gpus-x7"}]
    pod = with_status(build.pod("p", templates=["gpus"]), resourceClaimStatuses=statuses)
    cluster = cluster_of(pod, build.claim("p-gpus-x7"))
    assert pod_in(cluster, "p").claims == tuple(cluster._snapshot.claims) == ("default/p-gpus-x7",)


def test_a_claim_is_found_by_its_owner_where_the_pods_status_is_silent():
    made = owned(allocated(build.claim("x"), "a", ["gpu-0"], ["p"]), "Pod", "p")
    made = with_metadata(made, annotations={"resource.kubernetes.io/pod-claim-name": "gpus"})
    cluster = cluster_of(made, build.pod("p", on="a", templates=["gpus"]))
    assert pod_in(cluster, "p").claims == ("default/x",)
    assert cluster.caveats == ()


def test_a_status_without_a_claim_means_that_none_is_needed():
    pod = with_status(build.pod("p", templates=["gpus"]), resourceClaimStatuses=[{"name": "gpus"}])
    assert pod_in(cluster_of(pod), "p").claims == ()


def test_a_new_claim_never_takes_a_name_that_is_in_use():
    cluster = cluster_of(build.claim("p-gpus"), build.pod("p", templates=["gpus"]))
    assert pod_in(cluster, "p").claims == ("default/p-gpus-2",)


def test_a_missing_template_leaves_a_missing_claim():
    cluster = cluster_of(build.pod("p", templates=["absent"]))
    assert pod_in(cluster, "p").claims == ("default/p-absent",)
    assert not cluster._snapshot.claims


def test_an_ended_pod_frees_the_devices_that_no_one_else_uses():
    cluster = cluster_of(
        allocated(build.claim("own"), "a", ["gpu-0"], ["done"]),
        allocated(build.claim("shared"), "a", ["gpu-1"], ["done", "outside-the-input"]),
        with_status(build.pod("done", on="a", claims=["own", "shared"]), phase="Succeeded"),
    )
    assert cluster.devices["claims"].to_list() == [[], ["default/shared"]]
