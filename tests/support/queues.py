"""Builders of Kueue's objects, and of the jobs that it manages."""

import podfit as pf
from tests.support import build

API, LABEL = "kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/queue-name"


def groups(*quotas):
    """Each argument is `{flavor: {resource: quota}}`. A quota may be `(nominal, borrowing limit, lending limit)`."""

    def entry(name, quota):
        values = zip(("nominalQuota", "borrowingLimit", "lendingLimit"), quota, strict=False)
        return {"name": name} | {key: value for key, value in values if value is not None}

    return [
        {
            "coveredResources": list(next(iter(group.values()))),
            "flavors": [
                {
                    "name": name,
                    "resources": [entry(r, q if isinstance(q, tuple) else (q,)) for r, q in own.items()],
                }
                for name, own in group.items()
            ],
        }
        for group in quotas
    ]


def cpus(**quotas):
    return {flavor: {"cpu": quota} for flavor, quota in quotas.items()}


def queue(name, *quotas, used=None, **spec):
    """A ClusterQueue and a LocalQueue of one name. `used` is like one of the quotas, and goes in its status."""
    spec = {"namespaceSelector": {}, "resourceGroups": groups(*quotas), **spec}
    reservation = [
        {"name": flavor, "resources": [{"name": r, "total": n} for r, n in own.items()]}
        for flavor, own in (used or {}).items()
    ]
    return [
        build.manifest("ClusterQueue", name, API, spec=spec, status={"flavorsReservation": reservation}),
        build.manifest("LocalQueue", name, API, "default", spec={"clusterQueue": name}),
    ]


def cohort(name, *quotas, parent=""):
    return build.manifest("Cohort", name, API, spec={"parentName": parent, "resourceGroups": groups(*quotas)})


def flavor(name, labels=None, **spec):
    return build.manifest("ResourceFlavor", name, API, spec={"nodeLabels": labels or {}, **spec})


def topology(name, *levels):
    return build.manifest("Topology", name, API, spec={"levels": [{"nodeLabel": each} for each in levels]})


def job(name, size=1, cpu=1, *, to="q", hour=None, notes=None, suspend=True, **pod):
    """With an `hour`, it exists in the cluster."""
    template = {"metadata": {"annotations": notes or {}}, "spec": build.pod_spec(cpu, **pod)}
    spec = {"suspend": suspend, "parallelism": size, "completions": 100, "template": template}
    made = build.manifest("Job", name, "batch/v1", "default", {LABEL: to}, spec=spec)
    if hour is not None:
        made["metadata"] |= {"uid": name, "creationTimestamp": f"2026-01-01T{hour:02}:00:00Z"}
    return made


def owned(child, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"name": owner["metadata"]["name"]}
    child["metadata"]["ownerReferences"] = [reference | {"controller": True}]
    return child


def running(name, nodes, cpu=1, *, size=None, hour=0, **rest):
    """An admitted Job, with a pod on each of the nodes."""
    made = job(name, size or len(nodes), cpu, hour=hour, suspend=False, **rest)
    spec = made["spec"]["template"]["spec"]
    pods = (build.manifest("Pod", f"{name}-{n}", spec=spec | {"nodeName": on}) for n, on in enumerate(nodes))
    return [made, *(owned(each, made) for each in pods)]


def record(owner, in_flavor=None, *, priority=0, status=None, **assignment):
    """The Workload of a Job, which is admitted if it has a flavor."""
    name, size, template = owner["metadata"]["name"], owner["spec"]["parallelism"], owner["spec"]["template"]
    to, cpu = (
        owner["metadata"]["labels"][LABEL],
        template["spec"]["containers"][0]["resources"]["requests"]["cpu"],
    )
    assignment |= {"flavors": {"cpu": in_flavor}, "resourceUsage": {"cpu": int(cpu) * size}, "count": size}
    admission = {"admission": {"clusterQueue": to, "podSetAssignments": [assignment]}} if in_flavor else {}
    spec = {"queueName": to, "priority": priority, "podSets": [{"count": size, "template": template}]}
    made = build.manifest(
        "Workload", f"job-{name}", API, "default", spec=spec, status=admission | (status or {})
    )
    made["metadata"]["creationTimestamp"] = owner["metadata"].get("creationTimestamp")
    return owned(made, owner)


def serving(name, replicas, cpu=1, to="q", **pod):
    made = build.workload(name, replicas, cpu, **pod)
    made["metadata"]["labels"] = {LABEL: to}
    return made


def cluster_of(*parts):
    return pf.from_objects([each for part in parts for each in (part if isinstance(part, list) else [part])])
