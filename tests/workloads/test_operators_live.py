"""The kinds of operators on a real API server, with CRDs that stand in for theirs."""

import re

import pytest

import podfit as pf
from podfit.cluster.cluster import snapshot_of
from podfit.read import kinds
from podfit.workloads.node_pools import NodePool, NodeRequirement
from tests.read.test_live import MANUAL, by_name, grant, read
from tests.support import build, queues
from tests.support.processes import wait_for
from tests.support.workloads import with_metadata
from tests.workloads import operators as make

CUSTOM = [
    kind
    for kind in kinds.plurals()
    if not kinds.is_built_in(kind) and ".k8s.io" not in kind.default_api_version
]
REQUIREMENT = {
    "key": "karpenter.k8s.aws/instance-gpu-count",
    "operator": "Gte",
    "values": ["4"],
    "minValues": 1,
}
NEW_NODE = {
    "requirements": [REQUIREMENT],
    "taints": [build.taint("gpu:NoSchedule")],
    "nodeClassRef": {"name": "a"},
}
POOL = {
    "template": {"metadata": {"labels": {"a": "b"}}, "spec": NEW_NODE},
    "limits": {"cpu": "1k"},
    "weight": 5,
}
NAMES = {builder: builder.__name__.replace("_", "-") for builder in make.PODS}


def definition(kind, version=None):
    group, _, own = kind.default_api_version.partition("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version or own, "served": True, "storage": True, "schema": schema}
    if getattr(kind, "has_scale", False):
        served["subresources"] = {
            "scale": {"specReplicasPath": f".{kind.size_field}", "statusReplicasPath": ".status.n"}
        }
    if group == "kueue.x-k8s.io":
        served["subresources"] = {"status": {}}
    scope = "Namespaced" if kind.namespaced else "Cluster"
    spec = {
        "group": group,
        "scope": scope,
        "names": {"kind": kind.__name__, "plural": kind.plural},
        "versions": [served],
    }
    return build.manifest(
        "CustomResourceDefinition", f"{kind.plural}.{group}", "apiextensions.k8s.io/v1", spec=spec
    )


@pytest.fixture(scope="module")
def plane(control_plane):
    control_plane.wipe()
    definitions = [definition(kind, "v9" if kind.plural == "trainingruntimes" else None) for kind in CUSTOM]
    control_plane.create(definitions)
    groups = {each["spec"]["group"] for each in definitions}
    wait_for(
        lambda: groups <= {g["name"] for g in control_plane.request("GET", "/apis")["groups"]}, "the CRDs"
    )
    control_plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    objects = [with_metadata(builder(2), name=name) for builder, name in NAMES.items()]
    objects += [
        build.node("n", 99),
        make.runtime(),
        build.manifest("NodePool", "gpu", "karpenter.sh/v1", spec=POOL),
    ]
    for api in (
        "scheduling.x-k8s.io/v1alpha1",
        "scheduling.volcano.sh/v1beta1",
        "scheduling.run.ai/v2alpha2",
    ):
        objects.append(make.manifest("PodGroup", api, minMember=2))
    admitted = queues.record(queues.job("gone", 3), "a")
    del admitted["metadata"]["ownerReferences"]
    objects += [*queues.queue("q", queues.cpus(a=8), cohortName="c"), queues.cohort("c", queues.cpus(a=2))]
    objects += [queues.flavor("a"), queues.topology("t", "rack"), admitted]
    control_plane.create(objects)
    grant(control_plane, "reader")
    yield control_plane
    control_plane.wipe()


def live(plane):
    return pf.from_kube(kubeconfig=plane.kubeconfig, progress=False)


def pods_of(cluster, name):
    return [pod for pod in snapshot_of(cluster).pods.values() if pod.workload.endswith(f"/{name}")]


def test_the_manuals_role_and_commands_read_them(plane, tmp_path):
    store = read(plane.kubeconfig_for("reader"))
    plane.shell(
        re.findall(r"^kubectl get .* > (?:dump|add-ons).json$", MANUAL, re.MULTILINE), folder=tmp_path
    )
    dump = snapshot_of(pf.load(tmp_path / "dump.json", tmp_path / "add-ons.json")).store
    assert by_name(store) == by_name(dump)
    assert len([kind for kind in store.tables if kind.__name__ == "PodGroup"]) == 3
    assert [re.search(r"does not serve (\w+)", gap)[1] for gap in store.gaps] == ["trainingruntimes"]
    assert (store.origin.api_versions["Job"], store.origin.api_versions["Job.batch.volcano.sh"]) == (
        "batch/v1",
        "batch.volcano.sh/v1alpha1",
    )
    pool = store.of(NodePool)["gpu"].spec
    assert (pool.weight, pool.limits, pool.template.metadata.labels) == (5, {"cpu": "1k"}, {"a": "b"})
    assert pool.template.spec.requirements == (NodeRequirement(REQUIREMENT["key"], "Gte", ("4",), 1),)
    assert pool.template.spec.taints[0].key == "gpu"


def test_kueues_objects_give_the_queues_usage(plane):
    assert live(plane).queues.select("queue", "used", "available").rows() == [("q", 3, 7)]


def test_the_commands_do_what_the_edits_show(plane, tmp_path):
    edited = live(plane)
    for builder, name in NAMES.items():
        edited = edited.scale(f"default/{name}", 4)
        if builder in (make.leader_worker_set, make.mpi_job, make.ray_service):
            edited = edited.tolerate(f"default/{name}", "gpu:NoSchedule")
    plane.shell(edited.changes.commands, folder=tmp_path)
    after = live(plane)
    for builder, name in NAMES.items():
        # A stored CronJob has no pods between its runs.
        expected = 0 if builder is make.cron_job else sum(make.PODS[builder](4))
        real = [(pod.name, pod.profile.spec) for pod in pods_of(after, name)]
        assert real == [(pod.name, pod.profile.spec) for pod in pods_of(edited, name)][:expected]
        assert len(real) == expected


def test_a_malformed_custom_object_does_not_stop_the_reading(plane):
    broken = make.pytorch_job(cpu="lots")
    plane.create([broken])
    (caveat,) = [each for each in live(plane).caveats if "left out" in each]
    plane.delete(broken)
    assert "PyTorchJob default/x: spec.pytorchReplicaSpecs.Worker.template" in caveat
