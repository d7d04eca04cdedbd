"""Builders of controllers and their pods, and ways to look at a cluster."""

from copy import deepcopy

from tests.support import build


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def with_spec(manifest, **fields):
    return manifest | {"spec": manifest["spec"] | fields}


def owned(manifest, kind, name):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
    return with_metadata(manifest, ownerReferences=[reference])


def terminating(manifest):
    return with_metadata(manifest, deletionTimestamp="2026-01-01T00:00:00Z")


def member(owner, name, on=None, phase=None, **status):
    """A pod that the controller has made from its template."""
    template = deepcopy(owner["spec"]["template"])
    namespace, labels = owner["metadata"]["namespace"], template["metadata"]["labels"]
    spec = template["spec"] | ({"nodeName": on} if on else {})
    status["phase"] = phase or ("Running" if on else "Pending")
    pod = build.manifest("Pod", name, namespace=namespace, labels=labels, spec=spec, status=status)
    return owned(with_metadata(pod, uid=f"uid-{name}"), owner["kind"], owner["metadata"]["name"])


def replica_set(deployment, revision, replicas, cpu=None):
    """One of the Deployment's ReplicaSets. With `cpu`, that of an older template."""
    spec, name = deepcopy(deployment["spec"]), deployment["metadata"]["name"]
    spec.pop("strategy", None)
    labels = spec["template"]["metadata"]["labels"] | {"pod-template-hash": revision}
    spec["template"]["metadata"]["labels"] = labels
    if cpu:
        spec["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = str(cpu)
    spec |= {"replicas": replicas, "selector": {"matchLabels": labels}}
    namespace = deployment["metadata"]["namespace"]
    made = build.manifest("ReplicaSet", f"{name}-{revision}", "apps/v1", namespace, labels, spec=spec)
    return owned(made, "Deployment", name)


def deployed(name, nodes, **options):
    """A Deployment, its ReplicaSet and a pod for each of the nodes. None gives a pending one."""
    deployment = build.workload(name, len(nodes), **options)
    replicas = replica_set(deployment, "h1", len(nodes))
    return [deployment, replicas, *(member(replicas, f"{name}-h1-{n}", on) for n, on in enumerate(nodes))]


def job(name, cpu=1, status=None, namespace="default", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": build.pod_spec(cpu, restartPolicy="Never")}
    made = build.manifest("Job", name, "batch/v1", namespace, spec={"template": template, **spec})
    return made | ({"status": status} if status else {})


def quota(hard, **spec):
    return build.manifest("ResourceQuota", "quota", namespace="default", spec={"hard": hard, **spec})


def budget(app, **spec):
    spec["selector"] = {"matchLabels": {"app": app}}
    return build.manifest("PodDisruptionBudget", app, "policy/v1", "default", spec=spec)


def allocated(claim, pool, devices, users, request="gpu"):
    results = [{"request": request, "driver": build.GPU, "pool": pool, "device": name} for name in devices]
    reserved = [{"resource": "pods", "name": name, "uid": f"uid-{name}"} for name in users]
    return claim | {"status": {"allocation": {"devices": {"results": results}}, "reservedFor": reserved}}


def states(cluster):
    """By the pod's name, without the default namespace."""
    return {name.removeprefix("default/"): pod.state for name, pod in cluster._snapshot.pods.items()}


def in_state(cluster, state):
    return sorted(name for name, found in states(cluster).items() if found == state)


def pod_in(cluster, name):
    return cluster._snapshot.pods[name if "/" in name else f"default/{name}"]


def caveats(cluster):
    return " ".join(cluster.caveats)


def contents(snapshot):
    """All that an answer could depend on, in a form that compares by value."""
    pods = [
        (
            *(pod.name, pod.state, pod.node, pod.nominated, pod.owners, pod.claims, pod.volumes, pod.held_by),
            *(pod.planned, pod.source, pod.profile.spec, pod.profile.requests, pod.profile.labels),
        )
        for pod in snapshot.pods.values()
    ]
    nodes = [(node.index, node.name, node.labels, node.allocatable, node.taints) for node in snapshot.nodes]
    objects = {(type(obj), obj.key): obj for obj in snapshot.store}
    return pods, nodes, objects, snapshot.claims, snapshot.volume_claims, snapshot.gaps
