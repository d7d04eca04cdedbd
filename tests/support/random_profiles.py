"""Seeded scheduler configurations, and clusters whose pods are split among their profiles."""

from random import Random

from tests.support import build
from tests.support.random_clusters import TOPOLOGY, pending_pods, random_cluster

NAMES = ("default-scheduler", "second", "third")
WIDGET, GADGET = "example.com/widget", "other.example/gadget"
_MIXES = (
    ({"resources", "ports"}, ("NodeResourcesFit", "NodePorts")),
    ({"selectors", "taints", "spread"}, ("NodeAffinity", "TaintToleration", "PodTopologySpread")),
    (TOPOLOGY, ("InterPodAffinity", "PodTopologySpread")),
    ({"volumes"}, ("VolumeRestrictions", "NodeVolumeLimits")),
    ({"nominations", "resources", "anti-affinity"}, ("NodeResourcesFit", "InterPodAffinity")),
)
"""Features of a cluster, each with the filters that then matter."""
_SCORERS = (
    *("NodeResourcesFit", "NodeResourcesBalancedAllocation", "TaintToleration"),
    *("NodeAffinity", "InterPodAffinity", "PodTopologySpread"),
)


def configuration(*profiles, **rest):
    kind = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    return kind | {"profiles": list(profiles), **rest}


def profile(name="default-scheduler", plugins=None, **args):
    entries = [{"name": plugin, "args": each} for plugin, each in args.items() if each]
    return {"schedulerName": name, "plugins": plugins or {}, "pluginConfig": entries}


def named(*names):
    return [{"name": name} for name in names]


def in_zones(*zones):
    return {"matchExpressions": [{"key": build.ZONE, "operator": "In", "values": list(zones)}]}


def added_affinity(term):
    return {
        "addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }


def default_spread(key=build.ZONE, skew=1, action="DoNotSchedule", **rest):
    constraint = {"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": action, **rest}
    return {"defaultingType": "List", "defaultConstraints": [constraint]}


def service(name, selector, namespace="default"):
    return build.manifest(
        "Service", name, namespace=namespace, spec={"selector": selector, "clusterIP": "None"}
    )


def cluster_with_profiles(seed, **options):
    random, (features, filters) = Random(f"profiles {seed}"), _MIXES[seed % len(_MIXES)]
    objects = random_cluster(seed, features=features, **options)
    nodes = [each for each in objects if each["kind"] == "Node"]
    for node in nodes:
        for amounts in node["status"].get("capacity", {}), node["status"].get("allocatable", {}):
            amounts |= {WIDGET: str(seed % 3), GADGET: "1"} if amounts else {}
    groups = {}
    for pod in pending_pods(objects).values():
        pod["spec"]["schedulerName"] = random.choice(NAMES)
        if random.random() < 0.4:
            resources = pod["spec"]["containers"][0].setdefault("resources", {})
            resources.setdefault("limits", {})[random.choice([WIDGET, GADGET])] = "1"
        app = pod["metadata"].setdefault("labels", {}).setdefault("app", "plain")
        groups.setdefault((pod["metadata"].get("namespace", "default"), app), []).append(pod)
    for (namespace, app), pods in groups.items():
        objects += _selecting(random, namespace, app, pods)
    managed = [{"urlPrefix": "", "managedResources": [{"name": GADGET, "ignoredByScheduler": True}]}]
    profiles = [filtering_profile(random, name, filters, nodes) for name in NAMES]
    return [*objects, configuration(*profiles, extenders=managed if random.random() < 0.15 else [])]


def _selecting(random, namespace, app, pods):
    """Nothing, a Service or a controller, from which default constraints take their selector."""
    kind = random.choice([None, "Service", "ReplicaSet", "StatefulSet"])
    if kind in (None, "Service"):
        return [service(app, {"app": app}, namespace)] if kind else []
    for pod in pods:
        owner = {"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": app, "controller": True}
        pod["metadata"]["ownerReferences"] = [owner]
    return [build.workload(app, 0, kind=kind, namespace=namespace)]


def filtering_profile(random, name, filters, nodes):
    off = [each for each in filters if random.random() < 0.35]
    off += ["NodeUnschedulable"] * ("TaintToleration" in off and random.random() < 0.5)
    plugins = {random.choice(["multiPoint", "filter"]): {"disabled": named(*off)}}
    if off and random.random() < 0.2:
        plugins = {"multiPoint": {"disabled": named(*off), "enabled": named(*off[-2:])}}
    host = {"key": build.HOST, "operator": "NotIn", "values": [random.choice(nodes)["metadata"]["name"]]}
    ignoring = [
        {"ignoredResources": [WIDGET, "cpu"]},
        {"ignoredResourceGroups": ["other.example"]},
        {"ignoredResources": []},
    ]
    policy = random.choice(
        [{}, {"nodeTaintsPolicy": "Honor"}, {"nodeAffinityPolicy": "Ignore"}, {"minDomains": 3}]
    )
    return profile(
        name,
        plugins,
        NodeAffinity=random.random() < 0.3 and added_affinity({"matchExpressions": [host]}),
        NodeResourcesFit=random.choice(ignoring),
        PodTopologySpread=random.random() < 0.5
        and default_spread(random.choice([build.ZONE, build.HOST]), **policy),
    )


def scoring_configuration(seed, pods, extended):
    """A configuration whose profiles score differently. Each pod is given one of them."""
    random = Random(f"scores {seed}")
    for pod in pods:
        pod["spec"]["schedulerName"] = random.choice(NAMES)
    return configuration(*(_scoring_profile(random, name, extended) for name in NAMES))


def _scoring_profile(random, name, extended):
    def weighted(names, least=0):
        chosen = random.sample(names, random.randint(least, 3))
        return [{"name": each, "weight": random.randint(0, 5)} for each in chosen]

    resources = ("cpu", "memory", extended)
    strategy = {"type": random.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])}
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(random.sample(range(101), random.randint(1, 4)))
        shape = [{"utilization": each, "score": random.randint(0, 10)} for each in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    off = random.choice([(), (), random.sample(_SCORERS, 2), ["*"]])
    score = {"enabled": weighted(_SCORERS, least=1), "disabled": named(*off)}
    host = {"key": build.ZONE, "operator": random.choice(["Exists", "DoesNotExist"])}
    preferred = [{"weight": random.randint(1, 100), "preference": {"matchExpressions": [host]}}]
    soft = default_spread(random.choice([build.ZONE, build.HOST]), random.randint(1, 3), "ScheduleAnyway")
    return profile(
        name,
        {"multiPoint": {"enabled": weighted(_SCORERS)}, "score": score},
        NodeResourcesFit={"scoringStrategy": strategy | {"resources": weighted(resources)}},
        NodeResourcesBalancedAllocation={"resources": named(*random.sample(resources, random.randint(2, 3)))},
        NodeAffinity=random.random() < 0.5
        and {"addedAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}},
        InterPodAffinity={
            "hardPodAffinityWeight": random.choice([0, 1, 50]),
            "ignorePreferredTermsOfExistingPods": random.random() < 0.4,
        },
        PodTopologySpread=random.choice([None, soft, soft, {"defaultingType": "List"}]),
    )
