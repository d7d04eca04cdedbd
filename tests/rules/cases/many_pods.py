"""Clusters with several pending pods, each with the most that can be placed together."""

from tests.rules.cases.case import nodes
from tests.rules.cases.devices import card, cluster, memory, parts, shareable
from tests.rules.cases.nodes import listening
from tests.rules.cases.topology import ZONES, apart, app, near, term
from tests.rules.cases.volumes import disks, for_one_pod, limited
from tests.support import build as b
from tests.support.corner_clusters import bound_claim, mounting, volume, volume_claim, waiting_class
from tests.support.generator.draft import nodes_where


def pinned(name, node, of="db", **rest):
    return app(name, None, of, nodeSelector={b.HOST: node}, **rest)


def claiming(count, *requests):
    return [
        b.claim_template("gpu", *requests),
        *(b.pod(f"p{n}", cpu=0, templates=["gpu"]) for n in range(count)),
    ]


def storing(*sizes):
    return [
        o for n, gib in enumerate(sizes) for o in (volume_claim(f"d{n}", gib), mounting(f"p{n}", f"d{n}"))
    ]


def sharing(claim):
    return [mounting(node, claim, nodeSelector={b.HOST: node}) for node in "ab"]


SPREAD = {"topologySpreadConstraints": [b.spread("db")]}
TWO_ZONES = [b.node("a", zone="x"), b.node("c", zone="y")]
SHARERS = [b.claim("shared"), pinned("p", "a", claims=["shared"]), pinned("q", "b", claims=["shared"])]

MANY_PODS = {
    "a follower comes after its leader": ([*ZONES, b.pod("a", affinity=near(term())), app("z", None)], 2),
    "two pods that each wait for the other": (
        [*ZONES, app("p", None, "web", affinity=near(term())), app("q", None, affinity=near(term("web")))],
        0,
    ),
    "a group follows its first pod": (
        [*TWO_ZONES, *(app(f"p{n}", None, cpu=2, affinity=near(term())) for n in range(3))],
        2,
    ),
    "anti-affinity holds whichever comes first": (
        [*ZONES, pinned("p", "a", affinity=apart(term())), pinned("q", "b")],
        1,
    ),
    "a skew that only later pods make": (
        [*TWO_ZONES, pinned("p", "a", **SPREAD), pinned("q", "a"), pinned("r", "a")],
        3,
    ),
    "a full zone holds the others back": (
        [
            b.node("a", zone="x"),
            b.node("c", cpu=1, zone="y"),
            *(app(f"p{n}", None, **SPREAD) for n in range(4)),
        ],
        3,
    ),
    "a host port for each node": ([*nodes("ab"), *map(listening, "pqr")], 2),
    "pods nominated to each other's node": (
        [*nodes("ab"), pinned("p", "a", cpu=4, nominated="b"), pinned("q", "b", cpu=4, nominated="a")],
        2,
    ),
    "a nominee that fits keeps its room": (
        [b.node("a"), b.pod("nominee", cpu=4, nominated="a"), b.pod("p"), b.pod("q")],
        1,
    ),
    "one user of a ReadWriteOncePod claim": ([*nodes("ab"), *for_one_pod("data"), *sharing("data")], 1),
    "an attach limit": (
        [
            *limited(1),
            *(o for n in "pq" for o in (*bound_claim(n), mounting(n, n, nodeSelector={b.HOST: "a"}))),
        ],
        1,
    ),
    "small disks serve only small claims": (
        [*nodes("ab"), waiting_class(), *disks("a", 1, 1, 5), *storing(1, 5, 5)],
        2,
    ),
    "a volume that two nodes reach is taken once": (
        [*ZONES, waiting_class(), volume("zonal", 1, nodes_where(b.ZONE, "x")), *storing(1, 1)],
        1,
    ),
    "a shared claim ties its pods to one disk": (
        [
            *nodes("ab"),
            waiting_class(),
            *disks("a", 1),
            *disks("b", 1),
            volume_claim("data", mode="ReadWriteMany"),
            *sharing("data"),
        ],
        1,
    ),
    "a shared claim takes one volume": (
        [*nodes("ab"), waiting_class(), volume("anywhere"), volume_claim("data"), *sharing("data")],
        2,
    ),
    "a shared claim ties its pods to one node": ([*cluster(a=1, b=1), *SHARERS], 1),
    "a shared claim on a pool that spans nodes": (
        [*cluster(a=None, b=None), b.resource_slice("fabric", 1, allNodes=True), *SHARERS],
        2,
    ),
    "a device that spans nodes is taken once": (
        [*cluster(a=None, b=None), b.resource_slice("fabric", 1, allNodes=True), *claiming(2)],
        1,
    ),
    "later alternatives serve more pods": (
        [*cluster(a=3), *claiming(3, b.first_available(many=b.need(3), few=b.need()))],
        3,
    ),
    "small partitions serve more pods than the whole": (
        [*cluster(a=None), b.resource_slice("a", parts(4, 2, 2), sharedCounters=card()), *claiming(3)],
        2,
    ),
    "capacity runs out": ([*cluster(a=shareable("8Gi")), *claiming(3, memory("3Gi"))], 2),
}
