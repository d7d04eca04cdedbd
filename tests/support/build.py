"""Tiny builders of manifests. Keyword arguments that they do not name go into `spec` as they are."""

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
GPU = "gpu.example.com"
DRA = "resource.k8s.io/v1"


def manifest(kind, name, api="v1", namespace=None, labels=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": api, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, **rest}


def taint(spelling):
    pair, effect = spelling.rsplit(":", 1)
    key, _, value = pair.partition("=")
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def node(name, cpu=4, memory="16Gi", zone=None, labels=None, taints=(), extra=None, **spec):
    room = {"cpu": str(cpu), "memory": memory, "pods": "110", **(extra or {})}
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    spec = {"taints": [taint(t) for t in taints], **spec}
    return manifest("Node", name, labels=labels, spec=spec, status={"capacity": room, "allocatable": room})


def pod_spec(cpu=1, memory=None, extra=None, claims=(), templates=(), **spec):
    resources = {
        "requests": {"cpu": str(cpu), **({"memory": memory} if memory else {})},
        "limits": extra or {},
    }
    wanted = [{"name": name, "resourceClaimName": name} for name in claims]
    wanted += [{"name": name, "resourceClaimTemplateName": name} for name in templates]
    containers = [{"name": "main", "image": "app", "resources": resources}]
    return {"containers": containers, **({"resourceClaims": wanted} if wanted else {}), **spec}


def pod(name, cpu=1, on=None, labels=None, namespace="default", nominated=None, **spec):
    spec = pod_spec(cpu, **spec) | ({"nodeName": on} if on else {})
    status = {"status": {"nominatedNodeName": nominated}} if nominated else {}
    return manifest("Pod", name, namespace=namespace, labels=labels, spec=spec, **status)


def workload(name, replicas=None, cpu=1, kind="Deployment", namespace="default", **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(cpu, **spec)}
    body = {"selector": {"matchLabels": labels}, "template": template}
    body |= {} if replicas is None else {"replicas": replicas}
    return manifest(kind, name, "apps/v1", namespace, spec=body)


def pod_term(app, key=HOST):
    terms = [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]
    return {"requiredDuringSchedulingIgnoredDuringExecution": terms}


def spread(app, key=ZONE, skew=1, **rest):
    selector = {"matchLabels": {"app": app}}
    return {
        "maxSkew": skew,
        "topologyKey": key,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    } | rest


def selectors(*expressions):
    return [{"cel": {"expression": expression}} for expression in expressions]


def device_class(name="gpu", driver=GPU, **spec):
    return manifest(
        "DeviceClass", name, DRA, spec={"selectors": selectors(f'device.driver == "{driver}"'), **spec}
    )


def device(name, model="H100", taints=(), attributes=None, **rest):
    attributes = {"model": {"string": model}, **(attributes or {})}
    return {"name": name, "attributes": attributes, "taints": [taint(t) for t in taints], **rest}


def resource_slice(pool, devices, driver=GPU, name=None, generation=1, slices=1, **spec):
    """On the node that is named like the pool, unless `spec` says where."""
    if isinstance(devices, int):
        devices = [device(f"gpu-{i}") for i in range(devices)]
    if not spec.keys() & {"allNodes", "nodeSelector", "nodeName", "perDeviceNodeSelection"}:
        spec["nodeName"] = pool
    pool_spec = {"name": pool, "generation": generation, "resourceSliceCount": slices}
    body = {"driver": driver, "pool": pool_spec, "devices": devices, **spec}
    return manifest("ResourceSlice", name or f"{pool}-{driver}", DRA, spec=body)


def need(count=1, model=None, device_class="gpu", **rest):
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    which = {"selectors": selectors(f'device.attributes["{GPU}"].model == "{model}"')} if model else {}
    return {"deviceClassName": device_class, **amount, **which, **rest}


def exactly(name="gpu", *args, **kwargs):
    return {"name": name, "exactly": need(*args, **kwargs)}


def first_available(name="gpu", **alternatives):
    return {"name": name, "firstAvailable": [{"name": key, **value} for key, value in alternatives.items()]}


def claim(name, *requests, constraints=(), namespace="default"):
    devices = {"requests": list(requests or [exactly()]), "constraints": list(constraints)}
    return manifest("ResourceClaim", name, DRA, namespace, spec={"devices": devices})


def claim_template(name, *requests, namespace="default", **kwargs):
    spec = claim(name, *requests, **kwargs)["spec"]
    return manifest("ResourceClaimTemplate", name, DRA, namespace, spec={"spec": spec})


def taint_rule(name, spelling, **selector):
    spec = {"deviceSelector": selector, "taint": taint(spelling)}
    return manifest("DeviceTaintRule", name, "resource.k8s.io/v1alpha3", spec=spec)
