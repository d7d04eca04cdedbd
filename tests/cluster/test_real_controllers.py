"""podfit's pods and edits, against kube-controller-manager and kubectl on the test control plane."""

from collections import Counter
from contextlib import suppress

import pytest
import yaml

import podfit as pf
from podfit.model import api
from podfit.workloads.budgets import budgets
from tests.support import build
from tests.support.control_plane import CONTROLLERS
from tests.support.processes import wait_for
from tests.support.workloads import budget, job, quota, with_metadata, with_spec

KINDS = {
    "v1": ("Node", "Pod", "PersistentVolumeClaim", "LimitRange", "ResourceQuota"),
    "apps/v1": ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"),
    "batch/v1": ("Job",),
    "policy/v1": ("PodDisruptionBudget",),
    "node.k8s.io/v1": ("RuntimeClass",),
    "scheduling.k8s.io/v1": ("PriorityClass",),
    "resource.k8s.io/v1alpha3": ("DeviceTaintRule",),
}
DEVICE_KINDS = ("DeviceClass", "ResourceSlice", "ResourceClaim", "ResourceClaimTemplate")
MADE_UP_LABELS = ("hash", "uid", "generation")
CHOICES = build.first_available(hopper=build.need(1), ampere=build.need(2))
# With no kubelet, only a pod without a grace period ever finishes terminating.
BRIEF = {"terminationGracePeriodSeconds": 0}


@pytest.fixture
def plane(control_plane):
    control_plane.wipe()
    return control_plane


def dump(plane, dra=build.DRA):
    kinds = KINDS | {dra: DEVICE_KINDS}
    return pf.from_objects(
        [obj for version in kinds for kind in kinds[version] for obj in plane.list(kind, version)]
    )


def pod_facts(snapshot, pod):
    spec = pod.profile.spec
    labels = {key: value for key, value in pod.profile.labels.items() if not key.endswith(MADE_UP_LABELS)}
    volumes = [(key, snapshot.volume_claims[key].spec) for key in pod.volumes]
    claims = [snapshot.claims[key].spec for key in pod.claims if key in snapshot.claims]
    wants = (pod.profile.requests, pod.profile.priority, spec.node_selector, spec.affinity, claims, volumes)
    return repr(
        (pod.workload or pod.name, pod.state, pod.node, pod.nominated, sorted(labels.items()), *wants)
    ), frozenset(spec.tolerations)


def facts(cluster):
    """What the scheduler would see, apart from the names that controllers make up."""
    snapshot = cluster._snapshot
    found = Counter(pod_facts(snapshot, pod) for pod in snapshot.pods.values())
    found.update(cluster.nodes["node"])
    found.update(cluster.taints.rows())
    return found


def settle(plane, predicted, *, planned=0, dra=build.DRA):
    """The real cluster, once its controllers have made it what podfit predicted."""

    def agreed():
        real = dump(plane, dra)
        snapshot = real._snapshot
        made = snapshot.claims.keys() - snapshot.store.of(api.ResourceClaim).keys()
        return facts(real) == facts(predicted) and real.pods["planned"].sum() == planned and not made and real

    with suppress(TimeoutError):
        return wait_for(agreed, "the controllers", timeout=30)
    real = dump(plane, dra)
    assert (facts(real) - facts(predicted), facts(predicted) - facts(real)) == ({}, {})
    pytest.fail(
        f"podfit plans pods or claims that the controllers do not make:\n{real.pods.filter('planned')}"
    )


def run(plane, changes):
    (plane.folder / "manifests.yaml").write_text(yaml.safe_dump_all(changes.manifests))
    for command in changes.commands:
        plane.shell([command])


def follow(plane, real, edits, dra=build.DRA):
    for edit in edits:
        predicted = edit(real)
        assert facts(predicted) != facts(real), predicted.changes
        run(plane, predicted.changes)
        real = settle(plane, predicted, dra=dra)


def workloads():
    disk = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    scheduling = {"nodeSelector": {"vm": "yes"}, "tolerations": [{"key": "vm", "operator": "Exists"}]}
    limits = {"limits": [{"type": "Container", "default": {"memory": "2Gi"}, "max": {"cpu": "8"}}]}
    limit = with_metadata(quota({"requests.cpu": "2"}), namespace="team")
    return [
        build.node("plain"),
        build.node("cordoned", unschedulable=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"]),
        build.node("gpu", labels={"pool": "gpu"}, taints=["gpu:NoSchedule"]),
        build.node("offline", taints=["node.kubernetes.io/network-unavailable:NoSchedule"]),
        build.manifest("Namespace", "team"),
        build.manifest("PriorityClass", "usual", "scheduling.k8s.io/v1", value=7, globalDefault=True),
        build.manifest(
            "RuntimeClass",
            "kata",
            "node.k8s.io/v1",
            handler="kata",
            overhead={"podFixed": {"cpu": "250m"}},
            scheduling=scheduling,
        ),
        build.manifest("LimitRange", "limits", namespace="default", spec=limits),
        limit | {"status": {"hard": limit["spec"]["hard"], "used": {"requests.cpu": "0"}}},
        *(build.device_class(), build.resource_slice("gpu", 2), build.claim_template("gpus", CHOICES)),
        build.workload("web", 4, templates=["gpus"], runtimeClassName="kata"),
        build.workload("gated", 1, kind="ReplicaSet", schedulingGates=[{"name": "wait"}]),
        build.workload("greedy", 3, namespace="team"),
        build.workload("huge", 1, cpu=9),
        with_spec(
            build.workload("db", 2, kind="StatefulSet", priorityClassName="system-cluster-critical"),
            podManagementPolicy="Parallel",
            ordinals={"start": 3},
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": disk}],
        ),
        build.workload("agent", kind="DaemonSet"),
        build.workload("network", kind="DaemonSet", hostNetwork=True),
        build.workload(
            "driver",
            kind="DaemonSet",
            nodeSelector={"pool": "gpu"},
            tolerations=[{"key": "gpu", "operator": "Exists"}],
        ),
        job("few", parallelism=5, completions=2),
        job("indexed", parallelism=2, completions=5, completionMode="Indexed"),
        job("paused", suspend=True),
        budget("web", maxUnavailable="30%"),
    ]


def test_the_controllers_make_the_pods_and_claims_that_podfit_plans(plane):
    plane.create(workloads())
    predicted = pf.from_objects(workloads())
    assert Counter(predicted.pods["state"]) == {"pending": 18, "held": 4}
    with plane.controllers((*CONTROLLERS, "statefulset", "job")):
        # Never made: a pod over its quota, one over its LimitRange, and that of the suspended Job.
        assert settle(plane, predicted, planned=3).caveats == ()

        # No pod becomes ready, so this rollout stops half way, with 3 old pods and 2 new ones.
        plane.kubectl("set", "resources", "deployment", "web", "--requests=cpu=2")

        def stuck():
            web = (real := dump(plane)).pods.filter(workload="default/deployment/web")
            return sorted(web["cpu"]) == [1.25] * 3 + [2.25] * 2 and not web["planned"].any() and real

        real = wait_for(stuck, "the rollout")
    assert real.caveats == ()
    assert [len(each.pods) for each in budgets(real._snapshot)] == [5]


def test_the_commands_for_nodes_and_workloads_give_the_predicted_cluster(plane):
    def recreated(*args, **options):
        return with_spec(build.workload(*args, **options, **BRIEF), strategy={"type": "Recreate"})

    objects = [
        *(build.node(name, taints=["team=ml:NoSchedule"] * (name == "a")) for name in "abc"),
        build.node("d", unschedulable=True, taints=["node.kubernetes.io/unschedulable:NoSchedule"]),
        build.workload("web", 2, volumes=[{"name": "scratch", "emptyDir": {}}], **BRIEF),
        *(recreated("api", 1), recreated("old", 1)),
        build.workload("agent", kind="DaemonSet", **BRIEF),
        *(job("batch", completions=9), job("paused", suspend=True)),
        *(build.pod("shell", on="b", **BRIEF), build.pod("waiting")),
    ]
    plane.create(objects)
    with plane.controllers((*CONTROLLERS, "job", "garbagecollector")):
        settle(plane, pf.from_objects(objects), planned=1)
        for pod in plane.list("Pod"):
            if (name := pod["metadata"]["name"]).startswith("web"):
                binding = build.manifest("Binding", name, target={"name": "b"})
                plane.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", binding)
        edits = [
            lambda c: c.tolerate("default/paused", "team").scale("default/batch", 2).delete("default/paused"),
            lambda c: c.taint(["a", "c"], ["team=web:NoSchedule", "soft:PreferNoSchedule"]).uncordon("d"),
            lambda c: c.untaint(["a", "b"], "team").cordon(["a", "c"]).nominate("default/waiting", "d"),
            lambda c: c.tolerate(["default/api", "default/waiting"], "team=web:NoSchedule"),
            lambda c: c.drain("b").scale("default/api", 3).nominate("default/waiting", None),
            lambda c: c.apply(recreated("old", 2, cpu=3), recreated("new", 1)).delete("default/web"),
            lambda c: c.delete("default/agent").remove_nodes(["b", "c"]),
        ]
        follow(plane, dump(plane), edits)


@pytest.mark.parametrize("dra", [build.DRA, "resource.k8s.io/v1beta1"])
def test_the_commands_for_devices_give_the_predicted_cluster(plane, dra):
    gpus = [build.device(f"gpu-{n}", taints=["hot:NoSchedule", "old:NoSchedule"]) for n in range(2)]
    objects = [
        *(build.node("a"), build.device_class(), build.resource_slice("a", gpus)),
        build.taint_rule("repair", "repair:NoSchedule", pool="a"),
        build.claim_template("gpus", CHOICES, build.exactly("nic")),
        *(build.claim("own", CHOICES), build.pod("solo", claims=["own"])),
        *(
            with_spec(build.workload(name, 1, templates=["gpus"]), strategy={"type": "Recreate"})
            for name in ("one", "two")
        ),
        build.workload("db", 1, kind="StatefulSet", templates=["gpus"]),
    ]
    plane.create(objects)
    edits = [
        # kubectl would read these values as a Boolean and as numbers, were they not quoted.
        lambda c: c.taint_devices("a/gpu-0", "k=y:NoSchedule").taint_devices("a", "n=1e3:NoExecute"),
        lambda c: c.untaint_devices("a/gpu-1", ["hot", "old", "repair"]).untaint_devices("a", "old"),
        lambda c: c.tolerate("default/one", "hot").set_alternatives("default/solo", ["ampere", "hopper"]),
        lambda c: c.set_alternatives("default/db", "hopper"),
        lambda c: c.set_alternatives("default/two", "ampere"),
    ]
    with plane.controllers((*CONTROLLERS, "statefulset", "garbagecollector")):
        follow(plane, settle(plane, pf.from_objects(objects), dra=dra), edits, dra)
