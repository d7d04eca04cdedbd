"""Resources, ports, selectors and taints."""

from tests.rules.cases.case import Case, node_affinity, nodes, on_label, on_name, terminating
from tests.support import build as b

SIZES = [b.node("a", cpu=2), b.node("b", cpu=3), b.node("c", cpu=4)]
LABELLED = [b.node("a", labels={"size": "1"}), b.node("b", labels={"size": "10"}), b.node("c")]
TAINTED = [
    b.node("a", taints=["tier=1:NoSchedule"]),
    b.node("b", taints=["tier=10:NoExecute"]),
    b.node("c", taints=["other:NoSchedule"]),
    b.node("d", taints=["soft:PreferNoSchedule"]),
]
NUMERIC = "it rejects the operators Gt and Lt"
PLUGIN = "example.com/fpga"


def container(name, cpu=0, **rest):
    return {"name": name, "image": "app", "resources": {"requests": {"cpu": str(cpu)}}} | rest


def sidecar(cpu=0, **rest):
    return container("sidecar", cpu, restartPolicy="Always", **rest)


def listening(name, on=None, **port):
    ports = [{"containerPort": 80, "hostPort": 80} | port]
    return b.pod(name, on=on, containers=[container("main", ports=ports)])


def in_phase(phase, pod):
    return pod | {"status": {"phase": phase}}


def selecting(*terms, **rest):
    return b.pod("p", affinity=node_affinity(*terms), **rest)


def tolerating(**toleration):
    return b.pod("p", tolerations=[toleration])


CASES = {
    "containers add up": Case(
        SIZES,
        b.pod("p", containers=[container("x", 1), container("y", 2)]),
        fits="b c",
        why={"a": "there is too little cpu: it needs 3, and the whole node has 2"},
    ),
    "running pods take room": Case(
        nodes("ab"),
        b.pod("old", memory="12Gi", on="a"),
        b.pod("p", memory="6Gi"),
        fits="b",
        why={"a": "too little memory is free: it needs 6Gi, with 4Gi of 16Gi free"},
    ),
    "init containers run one at a time": Case(
        SIZES, b.pod("p", cpu=2, initContainers=[container("x", 3), container("y", 3)]), fits="b c"
    ),
    "a sidecar runs beside the containers": Case(
        SIZES, b.pod("p", cpu=2, initContainers=[sidecar(1)]), fits="b c"
    ),
    "a sidecar runs beside later init containers": Case(
        SIZES, b.pod("p", initContainers=[sidecar(1), container("x", 3)]), fits="c"
    ),
    "a sidecar starts after earlier init containers": Case(
        SIZES, b.pod("p", initContainers=[container("x", 3), sidecar(1)]), fits="b c"
    ),
    "a RuntimeClass adds overhead": Case(
        SIZES,
        b.manifest("RuntimeClass", "vm", "node.k8s.io/v1", handler="vm", overhead={"podFixed": {"cpu": "1"}}),
        b.pod("p", cpu=2, runtimeClassName="vm"),
        fits="b c",
    ),
    "pod-level requests replace the containers'": Case(
        SIZES, b.pod("p", resources={"requests": {"cpu": "3"}}), fits="b c"
    ),
    "a limit with no request is the request": Case(
        SIZES, b.pod("p", containers=[container("x", resources={"limits": {"cpu": "3"}})]), fits="b c"
    ),
    "a request of nothing fits on an overdrawn node": Case(
        nodes("a"),
        b.pod("old", cpu=5, on="a"),
        b.pod("p", cpu=0),
        fits="a",
        caveat="ask for more than is allocatable",
    ),
    "extended resources": Case(
        nodes("ab", extra={PLUGIN: "2"}),
        b.node("c"),
        b.pod("old", extra={PLUGIN: "1"}, on="a"),
        b.pod("p", extra={PLUGIN: "2"}),
        fits="b",
        why={
            "a": "too little example.com/fpga is free: it needs 2, with 1 of 2 free",
            "c": "there is no example.com/fpga: it needs 2",
        },
    ),
    "the pod count": Case(
        nodes("ab", extra={"pods": "1"}),
        b.pod("old", cpu=0, on="a"),
        b.pod("p", cpu=0),
        fits="b",
        why={"a": "no pod slot is free: the node has 1"},
    ),
    "ended pods hold nothing": Case(
        nodes("ab"),
        in_phase("Succeeded", b.pod("done", cpu=4, on="a")),
        in_phase("Failed", b.pod("failed", cpu=4, on="b")),
        b.pod("p"),
        fits="a b",
    ),
    "terminating pods hold their room": Case(
        nodes("ab"), terminating(b.pod("old", cpu=4, on="a")), b.pod("p"), fits="b"
    ),
    "a pod on a node that is gone holds nothing": Case(
        nodes("a"), b.pod("old", cpu=4, on="gone"), b.pod("p"), fits="a", caveat="does not exist: gone"
    ),
    "host ports clash by number and protocol": Case(
        nodes("abc"),
        [listening("x", "a"), listening("y", "b", protocol="UDP"), listening("z", "c", hostPort=81)],
        listening("p"),
        fits="b c",
        why={"a": "host port 80/TCP is taken"},
    ),
    "host ports clash by address, or on every address": Case(
        nodes("abc"),
        [listening("x", "a", hostIP="10.0.0.1"), listening("y", "b", hostIP="10.0.0.2"), listening("z", "c")],
        listening("p", hostIP="10.0.0.1"),
        fits="b",
    ),
    "the host network makes a container's port a host port": Case(
        nodes("ab"),
        b.pod("old", on="a", hostNetwork=True, containers=[container("x", ports=[{"containerPort": 80}])]),
        listening("p"),
        fits="b",
    ),
    "a sidecar holds its host port, and an init container does not": Case(
        nodes("ab"),
        b.pod("x", on="a", initContainers=[sidecar(ports=[{"containerPort": 80, "hostPort": 80}])]),
        b.pod("y", on="b", initContainers=[container("x", ports=[{"containerPort": 80, "hostPort": 80}])]),
        listening("p"),
        fits="b",
    ),
    "a node selector": Case(
        LABELLED,
        b.pod("p", nodeSelector={"size": "1"}),
        fits="a",
        why={
            "b": "the node selector `size=1` does not match: the node has `size=10`",
            "c": "the node selector `size=1` does not match: the node has no `size`",
        },
    ),
    "In": Case(
        LABELLED,
        selecting(on_label("size", "In", "1", "2")),
        fits="a",
        why={"b": "the node affinity `size in (1, 2)` does not match: the node has `size=10`"},
    ),
    "NotIn": Case(LABELLED, selecting(on_label("size", "NotIn", "1")), fits="b c"),
    "Exists": Case(LABELLED, selecting(on_label("size", "Exists")), fits="a b"),
    "DoesNotExist": Case(LABELLED, selecting(on_label("size", "DoesNotExist")), fits="c"),
    "Gt compares numbers": Case(LABELLED, selecting(on_label("size", "Gt", "9")), fits="b"),
    "Lt is strict": Case(LABELLED, selecting(on_label("size", "Lt", "10")), fits="a"),
    "any term will do": Case(LABELLED, selecting(on_label("size", "In", "1"), on_name("c")), fits="a c"),
    "an empty term selects nothing": Case(LABELLED, selecting({}, on_name("c")), fits="c"),
    "the selector and the affinity must both hold": Case(
        LABELLED, selecting(on_label("size", "Exists"), nodeSelector={"size": "10"}), fits="b"
    ),
    "matchFields with NotIn, beside labels": Case(
        LABELLED, selecting(on_name("a", "NotIn") | on_label("size", "Exists")), fits="b"
    ),
    "matchFields names a node that is gone": Case(
        LABELLED,
        selecting(on_name("gone"), on_name("b")),
        fits="b",
        caveat="`gone`, which is not a node here",
    ),
    "an affinity names a host that is gone": Case(
        LABELLED,
        selecting(on_label(b.HOST, "In", "gone", "b")),
        fits="b",
        caveat="affinity of `default/p` names `gone`",
    ),
    "a selector names a host that is gone": Case(
        LABELLED,
        b.pod("p", nodeSelector={b.HOST: "gone"}),
        fits="",
        caveat="selector of `default/p` names `gone`",
    ),
    "only PreferNoSchedule lets a pod in": Case(
        TAINTED, b.pod("p"), fits="d", why={"a": "the taint `tier=1:NoSchedule` is not tolerated"}
    ),
    "a toleration is Equal by default": Case(TAINTED, tolerating(key="tier", value="10"), fits="b d"),
    "a toleration of any value": Case(TAINTED, tolerating(key="tier", operator="Exists"), fits="a b d"),
    "a toleration of one effect": Case(
        TAINTED, tolerating(operator="Exists", effect="NoSchedule"), fits="a c d"
    ),
    "a toleration of everything": Case(TAINTED, tolerating(operator="Exists"), fits="a b c d"),
    "a toleration that runs out still lets a pod in": Case(
        TAINTED,
        tolerating(operator="Exists", effect="NoExecute", tolerationSeconds=0),
        fits="b d",
        caveat="only for a time",
    ),
    "a toleration of greater values": Case(
        TAINTED, tolerating(key="tier", operator="Gt", value="9"), fits="b d", unchecked=NUMERIC
    ),
    "a toleration of lesser values": Case(
        TAINTED, tolerating(key="tier", operator="Lt", value="10"), fits="a d", unchecked=NUMERIC
    ),
    "a numeric toleration needs a plain integer": Case(
        [
            b.node(n, taints=[f"tier={value}:NoSchedule"])
            for n, value in zip("abc", ("07", "7.5", "7"), strict=True)
        ],
        tolerating(key="tier", operator="Gt", value="1"),
        fits="c",
        unchecked=NUMERIC,
    ),
    "a cordon": Case(
        b.node("a", unschedulable=True), b.node("b"), b.pod("p"), fits="b", why={"a": "the node is cordoned"}
    ),
    "a cordon can be tolerated": Case(
        b.node("a", unschedulable=True),
        tolerating(key="node.kubernetes.io/unschedulable", operator="Exists"),
        fits="a",
    ),
}
