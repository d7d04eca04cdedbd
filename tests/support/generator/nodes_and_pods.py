"""Nodes, pods, and the rules that look at one node: resources, selectors, taints, ports and nominations."""

from copy import deepcopy

from tests.support import build
from tests.support.build import HOST, ZONE
from tests.support.generator.draft import RACK, expression, name_of

APPS = ("web", "db", "cache")
FPGA = "example.com/fpga"
TAINT_KEYS = ("example.com/dedicated", "example.com/repair")
CORDON = "node.kubernetes.io/unschedulable"
PRIORITIES = {"low": -10, "mid": 100, "high": 1000}


def add_nodes(draft, count):
    for number in range(count):
        name = f"n{number}"
        if draft.nodes and draft.chance(0.3):
            node = deepcopy(draft.pick(*draft.nodes))
            draft.twins[name] = name_of(node)
            node["metadata"]["name"] = node["metadata"]["labels"][HOST] = name
        else:
            node = _node(draft, name)
        draft.nodes.append(node)


def _node(draft, name):
    labels = {RACK: draft.pick("1", "2", "10")} if draft.chance(0.8) else {}
    zone = draft.pick("a", "a", "b", "b", "c") if draft.chance(0.92) else None
    extra, taints, spec = {}, [], {}
    if draft.has("resources"):
        extra = {"pods": draft.pick("2", "3", "110", "110"), "ephemeral-storage": "10Gi"}
        extra |= draft.pick({}, {FPGA: "1"}, {FPGA: "2"})
    if draft.has("taints", 0.6):
        effects = ("NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule")
        taints = [f"{key}={draft.pick('1', '2')}:{draft.pick(*effects)}" for key in draft.some(TAINT_KEYS)]
    if draft.has("taints", 0.1):
        # Admission lets every pod tolerate the NoExecute one.
        taints.append(f"node.kubernetes.io/unreachable:{draft.pick('NoExecute', 'NoExecute', 'NoSchedule')}")
    if draft.has("taints", 0.15):
        spec["unschedulable"] = True
        taints += draft.pick([], [f"{CORDON}:NoSchedule"])
    return build.node(
        name, draft.pick(2, 4, 4), draft.pick("4Gi", "8Gi"), zone, labels, taints, extra, **spec
    )


def _pod(draft, name, cpu, **spec):
    labels = {"app": draft.pick(*APPS), "version": draft.pick("v1", "v1", "v2")}
    spans_namespaces = draft.features & {"affinity", "anti-affinity", "spread", "admin-access"}
    share = 0.5 if draft.has("admin-access") else 0.2
    namespace = draft.other_namespace() if spans_namespaces and draft.chance(share) else "default"
    pod = build.pod(name, cpu, labels=labels, namespace=namespace, **spec)
    if draft.has("ports", 0.6):
        _open_port(draft, pod["spec"])
    return pod


def add_running_pods(draft):
    for number in range(draft.random.randint(0, len(draft.nodes) + 1)):
        on = draft.pick(*draft.node_names(stale=draft.chance(0.2)))
        pod = _pod(draft, f"r{number}", draft.pick("100m", "500m", "1"), on=on)
        pod["status"] = {"phase": "Running"}
        if draft.has("resources", 0.5):
            _shape_resources(draft, pod["spec"])
        if draft.features & {"resources", "spread", "ports", "affinity"}:
            if draft.chance(0.12):
                pod["status"] = {"phase": draft.pick("Succeeded", "Failed")}
            elif draft.chance(0.15):
                pod["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
        draft.running.append(pod)


def pending_pod(draft, name):
    tight = draft.features & {"resources", "nominations"} or len(draft.features) < 2
    pod = _pod(draft, name, draft.pick("500m", "1", "2", "3") if tight else draft.pick("100m", "1", "1", "2"))
    spec = pod["spec"]
    if draft.has("resources", 0.8):
        _shape_resources(draft, spec)
    if draft.has("selectors", 0.7):
        _select_nodes(draft, spec)
    if draft.has("taints", 0.7):
        spec["tolerations"] = [draft.toleration([*TAINT_KEYS, *TAINT_KEYS, CORDON]) for _ in range(2)]
        if draft.newest and draft.chance(0.3):
            numeric = {"operator": draft.pick("Gt", "Lt"), "value": draft.pick("1", "2")}
            spec["tolerations"].append({"key": draft.pick(*TAINT_KEYS), **numeric})
    if draft.has("nominations", 0.7):
        level = draft.pick(*PRIORITIES)
        priority_class = build.manifest(
            "PriorityClass", level, "scheduling.k8s.io/v1", value=PRIORITIES[level]
        )
        spec["priorityClassName"] = draft.add_once(priority_class)
    return pod


def nominate(draft):
    for pod in draft.pending:
        if draft.chance(0.45):
            node = draft.pick(*draft.node_names(stale=draft.chance(0.3)))
            pod["status"] = {"phase": "Pending", "nominatedNodeName": node}


def _container(name, **rest):
    return {"name": name, "image": "app", **rest}


def _shape_resources(draft, spec):
    main = spec["containers"][0]["resources"]
    main["requests"] |= draft.pick({}, {"memory": "1Gi"}, {"memory": "3G"}, {"ephemeral-storage": "6Gi"})
    if draft.chance(0.25):
        main["limits"], main["requests"] = main["requests"], {}
    elif draft.chance(0.1):
        main["requests"] = {}
    if draft.chance(0.25):
        main["limits"][FPGA] = draft.pick("1", "1", "2")
    if draft.chance(0.2):
        # A pod's own figure may not be less than its containers', so this goes without further containers.
        cpu = main["requests"].get("cpu") or main["limits"].get("cpu") or "1"
        spec["resources"] = {draft.pick("requests", "limits"): {"cpu": draft.pick(cpu, "3", "3500m")}}
    else:
        for number in range(draft.pick(0, 0, 1, 2, 3)):
            sidecar = draft.chance(0.5)
            cpu = draft.pick("250m", "500m") if sidecar else draft.pick("500m", "1500m", "2", "3")
            container = _container(
                f"init{number}", resources={draft.pick("requests", "limits"): {"cpu": cpu}}
            )
            spec.setdefault("initContainers", []).append(
                container | ({"restartPolicy": "Always"} if sidecar else {})
            )
    if draft.chance(0.2):
        overhead = {"podFixed": {"cpu": "500m", "memory": "1Gi"}}
        sandbox = build.manifest(
            "RuntimeClass", "sandbox", "node.k8s.io/v1", handler="kata", overhead=overhead
        )
        if draft.has("taints"):
            sandbox["scheduling"] = {"tolerations": [{"key": TAINT_KEYS[0], "operator": "Exists"}]}
        elif draft.has("selectors"):
            sandbox["scheduling"] = {"nodeSelector": {RACK: "1"}}
        spec["runtimeClassName"] = draft.add_once(sandbox)


def _open_port(draft, spec):
    number = draft.pick(80, 80, 443)
    port = {"containerPort": number} | draft.pick({}, {}, {"protocol": "TCP"}, {"protocol": "UDP"})
    if draft.chance(0.15):
        spec["hostNetwork"] = True
    else:
        addresses = ({}, {}, {"hostIP": "0.0.0.0"}, {"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"})
        port |= {"hostPort": number} | draft.pick(*addresses)
    if draft.chance(0.2):
        policy = draft.pick({}, {"restartPolicy": "Always"})
        spec["initContainers"] = [_container("proxy", ports=[port], **policy)]
    else:
        spec["containers"][0]["ports"] = [port]


def _select_nodes(draft, spec):
    if draft.chance(0.25):
        spec["nodeSelector"] = draft.pick({ZONE: "a"}, {ZONE: "b"}, {RACK: "1"})
        if draft.chance(0.7):
            return
    terms = [_node_term(draft) for _ in range(draft.pick(1, 1, 2))]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    spec.setdefault("affinity", {})["nodeAffinity"] = required


def _node_term(draft):
    names = draft.node_names(stale=True)
    expressions = (
        expression(ZONE, draft.pick("In", "NotIn"), *draft.some("abc")),
        expression(HOST, draft.pick("In", "NotIn"), *draft.some(names, 1, 3)),
        expression(RACK, draft.pick("Exists", "Exists", "DoesNotExist")),
        expression(RACK, draft.pick("Gt", "Lt"), draft.pick("1", "2", "9")),
    )
    by_labels = {"matchExpressions": draft.some(expressions, 1, draft.pick(1, 2))}
    by_name = {"matchFields": [expression("metadata.name", draft.pick("In", "NotIn"), draft.pick(*names))]}
    return (
        {}
        if draft.chance(0.04)
        else draft.pick(by_labels, by_labels, by_labels, by_name, by_labels | by_name)
    )
