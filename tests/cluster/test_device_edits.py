"""Device taints, tolerations and alternatives."""

import pytest

import podfit as pf
from tests.support import build
from tests.support.workloads import allocated, deployed, job, member, pod_in

NIC = "nic.example.com"
CHOICES = build.first_available(hopper=build.need(1), ampere=build.need(2), ada=build.need(4))


def cluster_of(*objects):
    gpus = [build.device("gpu-0", taints=["hot=1:NoSchedule", "hot=2:NoSchedule"]), build.device("gpu-1")]
    return pf.from_objects(
        [
            *(
                build.node("a", taints=["team=ml:NoSchedule"]),
                build.node("b", zone="z"),
                build.device_class(),
            ),
            *(build.resource_slice("a", gpus), build.resource_slice("b", 2)),
            build.resource_slice("b", [build.device("nic-0")], driver=NIC),
            *objects,
        ]
    )


def tainted(cluster, key):
    rows = cluster.devices.select("pool", "device", "taints").rows()
    return {f"{pool}/{name}" for pool, name, taints in rows if any(each.startswith(key) for each in taints)}


def request_of(cluster, pod):
    (key,) = pod_in(cluster, pod).claims
    return cluster._snapshot.claims[key].spec.devices.requests[0]


def order_of(cluster, pod):
    return [each.name for each in request_of(cluster, pod).first_available]


def tolerates(holder, key):
    return any(each.key == key for each in holder.tolerations)


@pytest.mark.parametrize(
    ("choice", "devices", "rules"),
    [
        ({"devices": f"{build.GPU}/a/gpu-1"}, {"a/gpu-1"}, 1),
        ({"devices": ["a/gpu-1", "b/nic-0"]}, {"a/gpu-1", "b/nic-0"}, 2),
        ({"devices": "b"}, {"b/gpu-0", "b/gpu-1", "b/nic-0"}, 2),
        ({"devices": {build.ZONE: "z"}, "driver": build.GPU}, {"b/gpu-0", "b/gpu-1"}, 1),
        ({"devices": "b", "device": "gpu-0"}, {"b/gpu-0"}, 1),
        ({"device": "gpu-0"}, {"a/gpu-0", "b/gpu-0"}, 1),
        ({"driver": NIC, "name": "nics"}, {"b/nic-0"}, 1),
    ],
)
def test_taint_devices(choice, devices, rules):
    cluster = cluster_of().taint_devices(taint="repair:NoSchedule", **choice)
    assert tainted(cluster, "repair") == devices
    assert len(cluster.taints.filter(origin="rule")) == len(cluster.changes.manifests) == rules


@pytest.mark.parametrize(
    ("choice", "repair", "hot"),
    [
        ({"rule": "all"}, set(), {"a/gpu-0"}),
        ({"devices": "all"}, set(), {"a/gpu-0"}),
        ({"devices": "repair:NoSchedule"}, set(), {"a/gpu-0"}),
        ({"devices": "a/gpu-0"}, {"a/gpu-1", "b/gpu-0", "b/gpu-1"}, set()),
        ({"devices": "a", "taint": "repair"}, {"b/gpu-0", "b/gpu-1"}, {"a/gpu-0"}),
        ({"devices": "a", "keep_rules": True}, {"a/gpu-0", "a/gpu-1", "b/gpu-0", "b/gpu-1"}, set()),
    ],
)
def test_untaint_devices_leaves_the_other_devices_tainted(choice, repair, hot):
    cluster = cluster_of(build.taint_rule("all", "repair:NoSchedule", driver=build.GPU)).untaint_devices(
        **choice
    )
    assert (tainted(cluster, "repair"), tainted(cluster, "hot")) == (repair, hot)


def test_one_of_two_values_of_a_device_taint_can_go():
    assert cluster_of().untaint_devices("a", "hot=1").devices["taints"][0].to_list() == ["hot=2:NoSchedule"]


@pytest.mark.parametrize(
    ("taint", "devices", "on_pod", "on_claim"),
    [
        ("team=ml:NoSchedule", None, True, False),
        ("hot", None, False, True),
        ("future", None, True, False),
        ("future", True, False, True),
        ("hot", False, True, False),
    ],
)
def test_a_toleration_goes_where_the_taint_is(taint, devices, on_pod, on_claim):
    cluster = cluster_of(build.claim_template("gpus"), *deployed("web", [None], templates=["gpus"]))
    cluster, key = cluster.tolerate("default/web", taint, devices=devices), taint.partition("=")[0]
    for pod in ("web-h1-0", "web-new-1"):
        grown = cluster.scale("default/web", 2)
        assert tolerates(pod_in(grown, pod).profile.spec, key) is on_pod
        assert tolerates(request_of(grown, pod).exactly, key) is on_claim


@pytest.mark.parametrize("with_set", [True, False])
def test_a_drained_pod_comes_back_with_the_toleration(with_set):
    objects = [each for each in deployed("web", ["b"]) if with_set or each["kind"] != "ReplicaSet"]
    cluster = cluster_of(*objects).tolerate("default/web", "team:NoSchedule").drain("b")
    assert tolerates(pod_in(cluster, "web-h1-0").profile.spec, "team")
    assert cluster.caveats == ()


def test_a_toleration_of_no_execute_reaches_running_pods():
    batch = job("batch")
    cluster = cluster_of(*deployed("web", ["b"]), batch, member(batch, "batch-1", "b"))
    cluster = cluster.tolerate(["default/web", "default/batch"], "k:NoExecute", seconds=60)
    for pod in ("web-h1-0", "batch-1"):
        assert pod_in(cluster, pod).profile.spec.tolerations[-1].toleration_seconds == 60
    assert [command.split()[2:4] for command in cluster.changes.commands] == [
        ["deployment", "web"],
        ["pod", "batch-1"],
    ]


def test_one_planned_replica_can_tolerate_alone():
    cluster = cluster_of(build.workload("web", 2)).tolerate("default/web-new-1", "team")
    assert [tolerates(pod.profile.spec, "team") for pod in cluster._snapshot.pending] == [True, False]
    assert cluster.changes.commands == []


def test_tolerating_twice_changes_nothing():
    twice = cluster_of(build.pod("p")).tolerate("default", "team").tolerate("default", "team")
    assert (len(twice.changes.commands), twice.changes[1].notes) == (1, ("Nothing changes.",))


def test_others_who_use_the_same_template_are_left_alone():
    users = [build.workload(name, 1, templates=["gpus"]) for name in ("one", "two")]
    cluster = cluster_of(build.claim_template("gpus", CHOICES), *users)
    edited = cluster.tolerate("default/one", "hot").set_alternatives("default/one", ["ada", "gpu/hopper"])
    assert order_of(edited, "one-new-1") == ["ada", "hopper"]
    assert all(tolerates(each, "hot") for each in request_of(edited, "one-new-1").first_available)
    assert request_of(edited, "two-new-1") == request_of(cluster, "two-new-1")
    assert order_of(cluster.set_alternatives("default/gpus", "ampere"), "two-new-1") == ["ampere"]


@pytest.mark.parametrize("name", ["default/web", "default/resourceclaimtemplate/gpus"])
def test_alternatives_change_in_waiting_claims_and_not_in_allocated_ones(name):
    objects = deployed("web", ["a", None], templates=["gpus"])
    for n, pod in enumerate(objects[2:]):
        pod["status"]["resourceClaimStatuses"] = [{"name": "gpus", "resourceClaimName": f"c{n}"}]
    held = allocated(build.claim("c0", CHOICES), "a", ["gpu-1"], ["web-h1-0"], "gpu/hopper")
    cluster = cluster_of(*objects, held, build.claim("c1", CHOICES), build.claim_template("gpus", CHOICES))
    cluster = cluster.set_alternatives(name, "ada")
    assert order_of(cluster, "web-h1-0") == ["hopper", "ampere", "ada"]
    assert order_of(cluster, "web-h1-1") == order_of(cluster.drain("a"), "web-h1-0") == ["ada"]


def test_a_constraint_goes_with_the_last_alternative_that_it_names():
    constraints = [
        {"matchAttribute": "example.com/numa", "requests": requests}
        for requests in (["gpu/hopper"], ["gpu/hopper", "gpu/ada"], [])
    ]
    cluster = cluster_of(build.claim("c", CHOICES, constraints=constraints)).set_alternatives(
        "default/c", "ada"
    )
    kept = cluster._snapshot.claims["default/c"].spec.devices.constraints
    assert [each.requests for each in kept] == [("gpu/ada",), ()]


def test_alternatives_that_two_requests_share_need_the_requests_name():
    cluster = cluster_of(build.claim("c", CHOICES, CHOICES | {"name": "second"}))
    with pytest.raises(pf.InputError, match="request=: gpu or second"):
        cluster.set_alternatives("default/c", "ada")
    claim = cluster.set_alternatives("default/c", "ada", request="second")._snapshot.claims["default/c"]
    assert [len(each.first_available) for each in claim.spec.devices.requests] == [3, 1]
