"""Builders of workloads that run, and of changes to them."""

from copy import deepcopy

from tests.support import build
from tests.support.workloads import allocated, member, replica_set, with_metadata


def running(name, nodes, cpu=1, kind="Deployment", **spec):
    """A stored workload, first in the list, with a pod on each of the nodes."""
    size = None if kind == "DaemonSet" else len(nodes)
    owners = [with_metadata(build.workload(name, size, cpu, kind, **spec), uid=f"uid-{name}")]
    if kind == "Deployment":
        owners.append(with_metadata(replica_set(owners[0], "h1", size), uid=f"uid-{name}-h1"))
    return [*owners, *(member(owners[-1], f"{name}-{n}", node) for n, node in enumerate(nodes))]


def changed(workload, limits=None, *, cpu=None, size=None, image="app:2", **spec):
    """The workload's manifest with a new image. `limits` are its maxSurge and maxUnavailable."""
    manifest = deepcopy(workload)
    manifest["metadata"].pop("uid", None)
    pod = manifest["spec"]["template"]["spec"]
    pod["containers"][0]["image"] = image
    pod.update(spec)
    if cpu:
        pod["containers"][0]["resources"]["requests"]["cpu"] = str(cpu)
    if size is not None:
        manifest["spec"]["replicas"] = size
    if limits:
        field = "strategy" if manifest["kind"] == "Deployment" else "updateStrategy"
        manifest["spec"][field] = {
            "rollingUpdate": dict(zip(("maxSurge", "maxUnavailable"), limits, strict=True))
        }
    return manifest


def priority_class(name, value):
    return build.manifest("PriorityClass", name, "scheduling.k8s.io/v1", value=value)


def with_gpus(objects, manifests, count):
    """Gives each node so many GPUs, and each workload's pods a claim for one."""
    objects, manifests = deepcopy(objects), deepcopy(manifests)
    added, taken = [build.device_class(), build.claim_template("gpu")], {}
    wanted = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
    for each in (*objects, *manifests):
        name = each["metadata"]["name"]
        if each["kind"] == "Node":
            added.append(build.resource_slice(name, count))
        elif "template" in each.get("spec", ()):
            each["spec"]["template"]["spec"]["resourceClaims"] = wanted
        elif "ownerReferences" in each["metadata"]:
            node = each["spec"]["nodeName"]
            taken[node] = taken.get(node, -1) + 1
            each["spec"]["resourceClaims"] = wanted
            each["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": f"{name}-x"}]
            added.append(allocated(build.claim(f"{name}-x"), node, [f"gpu-{taken[node]}"], [name]))
    return objects + added, manifests
