"""Asking the real kube-scheduler where each pending pod fits, and which alternatives it takes there."""

import json
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass

from tests.support import build
from tests.support.control_plane import GATES, ControlPlane
from tests.support.extender import Extender, serve_extender
from tests.support.processes import Process
from tests.support.random_clusters import pending_pods

PROFILE = {
    "plugins": {
        # After a failure it would take a claim's allocation away, and the next pod would see another cluster.
        "postFilter": {"disabled": [{"name": "DynamicResources"}]},
        # It would wait for a provisioner. The node that it chose stays in the scheduler's cache.
        "preBind": {"disabled": [{"name": "VolumeBinding"}]},
    }
}


@dataclass
class Bench:
    """A running scheduler that binds only what the extender allows."""

    plane: ControlPlane
    extender: Extender
    process: Process

    def settle(self, pod):
        """The pod as the API server has it, once the scheduler has bound or refused it."""

        def settled():
            now = self.plane.get(pod)
            return (now["spec"].get("nodeName") or now["status"].get("conditions")) and now

        return self.process.wait_for(settled, f"an attempt on {full_name(pod)}")

    def feasible_nodes(self, pod):
        """Empty too where an error, such as a failing selector, stopped the scheduler on this pod."""
        return sorted(self.extender.offered[self.settle(pod)["metadata"]["uid"]])

    def offer(self, pod, node):
        """Create the pod and let it through to this node alone."""
        self.extender.allowed[full_name(pod)] = node
        self.plane.create([{key: value for key, value in pod.items() if key != "status"}])
        return self.settle(pod)

    def allocated(self, claim):
        return self.plane.get(claim)["status"]["allocation"]["devices"]["results"]


@contextmanager
def bench(plane, objects):
    plane.wipe()
    objects, config = apart_from_configuration(objects)
    plane.create(objects)
    config["profiles"] = [
        each | {"plugins": each.get("plugins", {}) | PROFILE["plugins"]} for each in config["profiles"]
    ]
    with (
        serve_extender() as extender,
        plane.scheduler(extender=extender.url, gates=gates_for(objects), **config) as process,
    ):
        yield Bench(plane, extender, process)


def apart_from_configuration(objects):
    """The objects for the API server, and the settings for the scheduler."""
    given = [o for o in objects if o["kind"] == "KubeSchedulerConfiguration"]
    default = {"profiles": [{"schedulerName": "default-scheduler"}]}
    return [o for o in objects if o not in given], dict(given[0] if given else default)


def gates_for(objects):
    """Consumable capacity is off if unused: with it, 1.34 can crash on a request that spans slices."""
    text = json.dumps(
        [o["spec"] for o in objects if o["kind"].startswith(("ResourceSlice", "ResourceClaim"))]
    )
    used = ('"allowMultipleAllocations"', '"distinctAttribute"', '"capacity": {"requests"')
    return GATES if any(field in text for field in used) else GATES.replace("Capacity=true", "Capacity=false")


def full_name(manifest):
    return f"{manifest['metadata'].get('namespace', 'default')}/{manifest['metadata']['name']}"


def refusal(pod):
    return pod["status"]["conditions"][0].get("message")


def by_name(objects, kind):
    return {full_name(o): o for o in objects if o["kind"] == kind}


def claims_of(pod, claims):
    namespace = pod["metadata"].get("namespace", "default")
    return [
        claims[f"{namespace}/{use['resourceClaimName']}"] for use in pod["spec"].get("resourceClaims", [])
    ]


def prepared(objects):
    """A copy that needs no controller, in which a refused pod preempts nobody and keeps its nomination."""
    objects = json.loads(json.dumps(objects))  # Unlike deepcopy, this parts the dicts that manifests share.
    classes = [o for o in objects if o["kind"] == "PriorityClass"]
    values = {o["metadata"]["name"]: o["value"] for o in classes}
    usual = next((o["value"] for o in classes if o.get("globalDefault")), 0)
    templates = by_name(objects, "ResourceClaimTemplate")
    added = {}
    for pod in pending_pods(objects).values():
        value = values.get(pod["spec"].get("priorityClassName"), usual)
        name = pod["spec"]["priorityClassName"] = f"patient{value}"
        added[name] = build.manifest(
            "PriorityClass", name, "scheduling.k8s.io/v1", value=value, preemptionPolicy="Never"
        )
        namespace = pod["metadata"].get("namespace", "default")
        for use in pod["spec"].get("resourceClaims", []):
            if template := use.pop("resourceClaimTemplateName", None):
                name = use["resourceClaimName"] = f"{pod['metadata']['name']}-{use['name']}"
                spec = deepcopy(templates[f"{namespace}/{template}"]["spec"]["spec"])
                added[namespace, name] = build.manifest(
                    "ResourceClaim", name, build.DRA, namespace, spec=spec
                )
    return [o for o in objects if o["kind"] not in ("PriorityClass", "ResourceClaimTemplate")] + [
        *added.values()
    ]


def verdicts(plane, objects):
    """`fits`: each pending pod's feasible nodes. `chosen`: the alternatives that it gets on one."""
    objects = prepared(objects)
    pods, claims = pending_pods(objects), by_name(objects, "ResourceClaim")
    first = _first_look(plane, objects, pods)
    with bench(plane, objects) as scheduler:
        fits = {name: scheduler.feasible_nodes(pod) for name, pod in pods.items()}
        fits |= {name: sorted({*nodes} & {*fits[name]}) for name, nodes in first.items()}
        for name, pod in pods.items():
            if nominated := pod.get("status", {}).get("nominatedNodeName"):
                kept = plane.get(pod)["status"].get("nominatedNodeName")
                assert kept == nominated, f"{name} lost its nomination, so the other verdicts are unsure"
        ranked = [name for name, pod in pods.items() if fits[name] and _only_ranks(pod, claims)]
        for pod in pods.values() if ranked else ():
            plane.delete(pod)
        chosen = []
        for number, name in enumerate(ranked):
            node = fits[name][number % len(fits[name])]
            requests = _choices(scheduler, pods[name], claims, node, f"probe{number}")
            chosen.append({"pod": name, "node": node, "requests": requests})
    return {"fits": fits, "chosen": chosen}


def _first_look(plane, objects, pods):
    """A scheduler that starts may try a pod before it has queued a nominee that waits for its claims.

    That rare miss can only add nodes, so such a cluster is asked twice.
    """
    nominees = (pod for pod in pods.values() if pod.get("status", {}).get("nominatedNodeName"))
    if not any(pod["spec"].get("resourceClaims") for pod in nominees):
        return {}
    with bench(plane, objects) as scheduler:
        return {name: scheduler.feasible_nodes(pod) for name, pod in pods.items()}


def _only_ranks(pod, claims):
    """Whether the pod has a choice to make, which its own unallocated claims decide alone."""
    own = claims_of(pod, claims)
    limits = [name for c in pod["spec"]["containers"] for name in c.get("resources", {}).get("limits", {})]
    return (
        any("firstAvailable" in request for claim in own for request in claim["spec"]["devices"]["requests"])
        and not any("status" in claim for claim in own)
        and not any("/" in name for name in limits)
    )


def _choices(scheduler, pod, claims, node, name):
    """Bind a stand-in that has only the pod's claims, read them, and take it away again.

    The copies have new names. The scheduler waits to see them, and by then has seen the last ones go.
    """
    copies = [
        claim | {"metadata": claim["metadata"] | {"name": f"{name}-{number}"}}
        for number, claim in enumerate(claims_of(pod, claims))
    ]
    probe = build.pod(
        name,
        cpu=0,
        namespace=pod["metadata"].get("namespace", "default"),
        claims=[copy["metadata"]["name"] for copy in copies],
        tolerations=[{"operator": "Exists"}],
        priorityClassName=pod["spec"]["priorityClassName"],
    )
    probe["metadata"]["labels"] = pod["metadata"].get("labels", {})
    scheduler.plane.create(copies)
    now = scheduler.offer(probe, node)
    assert now["spec"].get("nodeName") == node, f"{full_name(pod)} passed on {node}, but then: {refusal(now)}"
    requests = [result["request"] for copy in copies for result in scheduler.allocated(copy)]
    scheduler.plane.delete(probe)
    for copy in copies:
        scheduler.plane.patch(copy, {"metadata": {"finalizers": None}})
        scheduler.plane.delete(copy)
    return sorted({request for request in requests if "/" in request})
