"""An instance as a JSON dump, with the bulk that real pods have and scheduling does not read."""

import json
import uuid

_TIME = "2026-01-01T00:00:00Z"


def write_dump(instance, path):
    with path.open("w") as file:
        file.write('{"apiVersion": "v1", "kind": "List", "items": [')
        for number, manifest in enumerate(instance.manifests()):
            whole = _as_served(manifest, number) if manifest["kind"] == "Pod" else manifest
            file.write("," * bool(number) + json.dumps(whole))
        file.write("]}")


def _as_served(pod, number):
    uid, app = str(uuid.UUID(int=number)), pod["metadata"]["labels"]["app"]
    token, image = f"kube-api-access-{number:05x}", f"registry.example.com/{app}:1.0"
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": True}
    probe = {"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10}
    container = pod["spec"]["containers"][0] | {
        "image": image,
        "env": [{"name": f"SETTING_{n}", "value": f"a value for {app}"} for n in range(12)],
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }
    sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    spec = pod["spec"] | {
        "containers": [container],
        "volumes": [{"name": token, "projected": {"defaultMode": 420, "sources": sources}}],
        "tolerations": [
            {
                "key": f"node.kubernetes.io/{key}",
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 300,
            }
            for key in ("not-ready", "unreachable")
        ],
        "priority": 0,
        "schedulerName": "default-scheduler",
    }
    running = {
        "phase": "Running",
        "startTime": _TIME,
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": _TIME}
            for kind in (
                "PodReadyToStartContainers",
                "Initialized",
                "Ready",
                "ContainersReady",
                "PodScheduled",
            )
        ],
        "containerStatuses": [
            {
                "name": "main",
                "image": image,
                "containerID": f"containerd://{uid}",
                "ready": True,
                "restartCount": 0,
            }
        ],
    }
    metadata = pod["metadata"] | {"uid": uid, "creationTimestamp": _TIME, "ownerReferences": [owner]}
    return pod | {
        "metadata": metadata,
        "spec": spec,
        "status": running if "nodeName" in spec else {"phase": "Pending"},
    }
