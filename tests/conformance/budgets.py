"""Seeded disruption budgets, judged by the disruption controller and the Eviction API."""

import random
from contextlib import suppress

import podfit as pf
from podfit.workloads.budgets import budgets, budgets_of, eviction_refusal
from tests.support import build
from tests.support.control_plane import ApiError
from tests.support.processes import wait_for
from tests.support.workloads import job, terminating, with_metadata

CUSTOM = "example.com/v1"
SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet")
UNSEEN = ("missing", "Scalable", "Unscalable")
"""podfit does not read these owners, so only a budget's status tells of them."""
OWNERS = (*SCALABLE * 4, "Job", "DaemonSet", "bare", "bare", "Scalable", *UNSEEN)
STATES = (*["ready"] * 8, "unready", "unready", "starting", "unbound", "terminating", "ended")
AMOUNTS = (0, 1, 1, 2, 3, "0%", "25%", "34%", "50%", "100%")
DUMPED = {
    "v1": ("Pod",),
    "apps/v1": (*SCALABLE, "DaemonSet"),
    "batch/v1": ("Job",),
    "policy/v1": ("PodDisruptionBudget",),
}
LABELS = {"team": "x"}


def definition(kind, **version):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema, **version}],
    }
    name = f"{kind.lower()}s.example.com"
    return build.manifest("CustomResourceDefinition", name, "apiextensions.k8s.io/v1", spec=spec)


def define_custom_kinds(plane):
    scale = {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}
    plane.create([definition("Scalable", subresources={"scale": scale}), definition("Unscalable")])

    def are_served():
        with suppress(ApiError):
            return len(plane.request("GET", f"/apis/{CUSTOM}")["resources"]) == 3

    wait_for(are_served, "the custom kinds")


def random_budget(rng):
    limit = rng.choice([*["minAvailable", "maxUnavailable"] * 8, None])
    spec = {limit: rng.choice(AMOUNTS)} if limit else {}
    selector = rng.choice([*[{"matchLabels": LABELS}] * 5, {"matchLabels": {"app": "w0"}}, {}, None])
    spec |= {} if selector is None else {"selector": selector}
    return spec | ({"unhealthyPodEvictionPolicy": "AlwaysAllow"} if rng.random() < 0.3 else {})


def random_case(seed):
    """Returns the owners, each as its kind, its replicas and its pods' states, and the budgets' specs."""
    rng, owners = random.Random(seed), []
    for kind in rng.choices(OWNERS, k=rng.choice([1, 1, 2])):
        states = rng.choices(STATES, k=rng.randint(1, 4))
        active = sum(state not in ("terminating", "ended") for state in states)
        owners.append((kind, active if kind == "bare" else len(states) + (rng.random() < 0.2), states))
    return owners, [random_budget(rng) for _ in range(1 + (rng.random() < 0.15))]


def with_all_ready(owners):
    return [(kind, replicas, ["ready"] * replicas) for kind, replicas, _ in owners]


def create_owner(plane, namespace, name, kind, replicas):
    """Returns the `ownerReferences` for its pods."""

    def created(manifest):
        plane.create([manifest])
        uid = plane.get(manifest)["metadata"]["uid"]
        kept = {key: manifest[key] for key in ("apiVersion", "kind")}
        return [kept | {"name": name, "uid": uid, "controller": True}]

    if kind == "bare":
        return []
    if kind == "missing":
        return [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": "0", "controller": True}]
    if kind in UNSEEN:
        return created(build.manifest(kind, name, CUSTOM, namespace, spec={"replicas": replicas}))
    if kind == "Job":
        manifest = job(name, namespace=namespace, parallelism=replicas)
    else:
        manifest = build.workload(
            name, None if kind == "DaemonSet" else replicas, kind=kind, namespace=namespace
        )
    manifest["spec"]["template"]["metadata"]["labels"] = LABELS | {"app": name}
    references = created(manifest)
    if kind == "Deployment":
        return created(with_metadata(manifest | {"kind": "ReplicaSet"}, ownerReferences=references))
    return references


def pod_in_state(name, state, **options):
    pod = build.pod(name, on=None if state == "unbound" else "n", **options)
    phase = {"starting": "Pending", "unbound": "Pending", "ended": "Succeeded"}.get(state, "Running")
    ready = {"type": "Ready", "status": str(state in ("ready", "terminating"))}
    pod |= {"status": {"phase": phase, "conditions": [ready]}}
    return terminating(pod) if state == "terminating" else pod


def create_case(plane, namespace, owners, specs):
    plane.create([build.manifest("Namespace", namespace)])
    for index, (kind, replicas, states) in enumerate(owners):
        name = f"w{index}"
        references = create_owner(plane, namespace, name, kind, replicas)
        pods = (
            pod_in_state(f"{name}-{n}", state, namespace=namespace, labels=LABELS | {"app": name})
            for n, state in enumerate(states)
        )
        plane.create(with_metadata(pod, ownerReferences=references) for pod in pods)
    plane.create(
        build.manifest("PodDisruptionBudget", f"b{n}", "policy/v1", namespace, spec=spec)
        for n, spec in enumerate(specs)
    )


def evicts(plane, name, *, dry_run):
    namespace, short = name.split("/")
    path = f"/api/v1/namespaces/{namespace}/pods/{short}/eviction" + "?dryRun=All" * dry_run
    try:
        plane.request("POST", path, build.manifest("Eviction", short, "policy/v1", namespace))
    except ApiError as error:
        if error.code != 429 and "more than one PodDisruptionBudget" not in str(error):
            raise
        return False
    return True


def dump(plane):
    found = {}
    for obj in (obj for api, kinds in DUMPED.items() for kind in kinds for obj in plane.list(kind, api)):
        found.setdefault(obj["metadata"]["namespace"], []).append(obj)
    return found


def budgets_in(objects):
    return [obj for obj in objects if obj["kind"] == "PodDisruptionBudget"]


def snapshot_of(objects):
    return pf.from_objects([build.node("n"), *objects])._snapshot


def compare_figures(owners, objects, when_ready):
    """Yields what podfit works out beside what the controller wrote. podfit sees a status only if it must."""
    kinds = {kind for kind, _, _ in owners}
    if kinds.isdisjoint(UNSEEN):
        objects_given = [obj | {"status": {}} if obj in budgets_in(objects) else obj for obj in objects]
    else:
        objects_given = objects
    ours = budgets(snapshot_of(objects_given))
    for own, real, ready in zip(ours, budgets_in(objects), budgets_in(when_ready), strict=True):
        has_failed = real["status"]["conditions"][0]["reason"] == "SyncFailed"
        yield "allowed", own.name, own.allowed, real["status"]["disruptionsAllowed"]
        yield "uncomputable", own.name, bool(own.failure), has_failed
        if kinds.isdisjoint((*UNSEEN, "DaemonSet")):
            yield (
                "allowed when ready",
                own.name,
                own.allowed_when_ready,
                ready["status"]["disruptionsAllowed"],
            )


def compare_evictions(plane, objects):
    """Yields each pod's fate alone, and then how many of each budget's pods go at once."""
    snapshot = snapshot_of(objects)
    pods = [pod for pod in snapshot.pods.values() if not pod.planned]
    for pod in pods:
        refusal = eviction_refusal(snapshot, pod)
        what = f"eviction ({refusal.kind if refusal else 'accepted'})"
        yield what, pod.name, refusal is None, evicts(plane, pod.name, dry_run=True)
    gone = {pod.name for pod in pods if evicts(plane, pod.name, dry_run=False)}
    for budget in budgets(snapshot):
        own = {p.name for p in pods if p.name in budget.guarded and len(budgets_of(snapshot, p)) == 1}
        yield "at once", budget.name, min(budget.allowed, len(own)), len(own & gone)


def compare(plane, seeds):
    """Yields what was compared, its subject, podfit's value and the real one."""
    plane.wipe()
    define_custom_kinds(plane)
    cases = {f"seed-{seed}": random_case(seed) for seed in seeds}
    for namespace, (owners, specs) in cases.items():
        create_case(plane, namespace, owners, specs)
        create_case(plane, f"{namespace}-ready", with_all_ready(owners), specs)
    with plane.controllers(["disruption"]) as manager:
        manager.wait_for(
            lambda: all(
                each["status"].get("conditions") for each in plane.list("PodDisruptionBudget", "policy/v1")
            ),
            "the budgets' statuses",
        )
    found = dump(plane)
    for namespace, (owners, _) in cases.items():
        yield from compare_figures(owners, found[namespace], found[f"{namespace}-ready"])
    # With the controller stopped, a changed budget stays stale, and an eviction stays in `disruptedPods`.
    for seed, namespace in zip(seeds, cases, strict=True):
        if seed % 5 == 0:
            plane.patch(
                budgets_in(found[namespace])[0], {"spec": {"minAvailable": 0, "maxUnavailable": None}}
            )
        elif seed % 5 == 1:
            evicts(plane, f"{namespace}/w0-0", dry_run=False)
    found = dump(plane)
    for namespace in cases:
        yield from compare_evictions(plane, found.get(namespace, []))
