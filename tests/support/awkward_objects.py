"""Objects with the fields that make a live object hard to copy, and that podfit mostly does not read."""

from tests.support import build
from tests.support.workloads import job, with_metadata, with_spec

# With no kubelet, only a pod without a grace period ever finishes terminating.
BRIEF = {"terminationGracePeriodSeconds": 0}
ENVIRONMENT = [{"name": "TOKEN", "value": "it's $HOME \\n `id` 100%s!"}]
ALTERNATIVES = ("big", "medium", "small")
SIZES = build.first_available(big=build.need(1), medium=build.need(2), small=build.need(3))
CONFIG = [
    {"opaque": {"driver": build.GPU, "parameters": {"entry": index}}} | ({"requests": names} if names else {})
    for index, names in enumerate(
        (["gpu/small"], ["gpu/medium", "gpu/big", "gpu/small"], [], ["gpu"], ["gpu/medium"], ["gpu/big"])
    )
]
CONSTRAINTS = [
    {"matchAttribute": f"{build.GPU}/model", "requests": names}
    for names in (["gpu/small"], ["gpu/big", "gpu/medium"])
]


def config_for(devices):
    """The entries of CONFIG that a claim should have, given the alternatives that it has kept."""
    kept = {"gpu", *(f"gpu/{each['name']}" for each in devices["requests"][0]["firstAvailable"])}
    narrowed = [
        entry | {"requests": [name for name in entry["requests"] if name in kept]}
        if "requests" in entry
        else entry
        for entry in CONFIG
    ]
    return [entry for entry in narrowed if entry.get("requests") != []]


def devices_of(manifest):
    return manifest["spec"].get("spec", manifest["spec"])["devices"]


def pod_spec_of(manifest):
    return manifest["spec"].get("template", manifest)["spec"]


def configured(make, name):
    """A claim or a claim template, by `build.claim` or `build.claim_template`."""
    made = make(name, SIZES, constraints=CONSTRAINTS)
    devices_of(made)["config"] = CONFIG
    return made


def furnished(manifest, **spec):
    """The pod or workload with an environment value, and with these fields in its pod spec."""
    pod_spec_of(manifest).update(BRIEF, **spec)
    pod_spec_of(manifest)["containers"][0]["env"] = ENVIRONMENT
    return with_metadata(manifest, annotations={"example.com/note": "kept"})


def claiming(template):
    return {"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": template}]}


def deployment(name, replicas=1, **spec):
    """No pod gets ready without a kubelet, so its rollouts must not wait for that."""
    return with_spec(furnished(build.workload(name, replicas), **spec), strategy={"type": "Recreate"})


def manual_job(name, labels, **spec):
    made = furnished(job(name, manualSelector=True, selector={"matchLabels": labels}), **spec)
    made["spec"]["template"]["metadata"]["labels"] |= labels
    return made


def keyed_pod(name, on=None, **spec):
    """The server merges its `matchLabelKeys` into its selectors."""
    keys = {"matchLabelKeys": ["revision"]}
    term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": build.HOST, **keys}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    spread = [build.spread(name, build.HOST, whenUnsatisfiable="ScheduleAnyway", **keys)]
    made = build.pod(name, on=on, labels={"app": name, "revision": "1"})
    return furnished(
        made, topologySpreadConstraints=spread, **spec | {"affinity": affinity | spec.get("affinity", {})}
    )


def debug(plane, name):
    """Gives the pod an ephemeral container, as `kubectl debug` does."""
    body = {"spec": {"ephemeralContainers": [{"name": "debugger", "image": "tools"}]}}
    plane.patch(build.pod(name), body, "/ephemeralcontainers")


def placement(rng):
    """Tolerations and node affinity in each of the shapes that a patch has to add to."""
    anywhere = {"matchExpressions": [{"key": build.HOST, "operator": "Exists"}]}
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["none"]}]}
    affinities = (
        {},
        {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": anywhere}]},
        {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [by_name, anywhere]}},
    )
    choices = {
        "affinity": {"nodeAffinity": rng.choice(affinities)},
        "tolerations": [{"key": "team", "value": "ml", "effect": "NoExecute", "tolerationSeconds": 30}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.6}


def seeded_objects(rng):
    """Seven nodes, of which `g0` and `g1` have devices, and every kind of workload. `web` is there to be bound."""

    def template(own):
        return claiming(rng.choice(("shared", own)))

    def gpus():
        return [build.device(f"gpu-{n}", taints=["hot:NoSchedule"] * (rng.random() < 0.2)) for n in range(12)]

    selector = rng.choice(({"run": "manual"}, {"batch.kubernetes.io/controller-uid": "of-an-earlier-job"}))
    stateful = furnished(build.workload("db", 1, kind="StatefulSet"), **placement(rng), **template("db"))
    return [
        *(build.node(f"n{n}", 16, taints=["old:NoSchedule"] * (rng.random() < 0.3)) for n in range(5)),
        *(build.node(name, 32) for name in ("g0", "g1")),
        *(build.resource_slice(name, gpus()) for name in ("g0", "g1")),
        build.device_class(),
        *(configured(build.claim_template, name) for name in ("shared", "api", "db", "set", "batch", "solo")),
        configured(build.claim, "own"),
        deployment("web", rng.randint(2, 3), **placement(rng)),
        deployment("api", **placement(rng), **template("api")),
        with_spec(stateful, podManagementPolicy="Parallel"),
        furnished(build.workload("set", 1, kind="ReplicaSet"), **placement(rng), **template("set")),
        furnished(build.workload("agent", kind="DaemonSet", cpu=0), nodeSelector={build.HOST: "n0"}),
        furnished(job("batch", completions=9), **placement(rng), **template("batch")),
        furnished(job("queued", suspend=True), **placement(rng)),
        manual_job("manual", selector, **placement(rng)),
        keyed_pod("debugged", on=f"n{rng.randrange(5)}", **placement(rng)),
        furnished(build.pod("solo"), **placement(rng), **template("solo")),
        furnished(build.pod("named", claims=["own"])),
        furnished(build.pod("picky", nodeSelector={build.HOST: "n0"})),
    ]
