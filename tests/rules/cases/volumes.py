"""Bound, missing and waiting claims, ReadWriteOncePod and attach limits."""

from tests.rules.cases.case import Case, nodes, terminating
from tests.support import build as b
from tests.support.corner_clusters import STORAGE, bound_claim, mounting, volume, volume_claim, waiting_class
from tests.support.generator.draft import nodes_where

DRIVER = "disk.example.com"
ZONES = [b.node("a", zone="x"), b.node("b", zone="y"), b.node("c")]
PROVISIONED = waiting_class(provisioner=DRIVER)


def limited(count):
    drivers = [{"name": DRIVER, "nodeID": "id", "allocatable": {"count": count}}]
    return [
        *nodes("abc"),
        *(b.manifest("CSINode", name, STORAGE, spec={"drivers": drivers}) for name in "ab"),
    ]


def for_one_pod(name):
    claim, its_volume = bound_claim(name, accessModes=["ReadWriteOncePod"])
    claim["spec"]["accessModes"] = ["ReadWriteOncePod"]
    return [claim, its_volume]


def selected(node):
    claim = volume_claim("data")
    claim["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": node}
    return claim


def disks(node, *sizes):
    return [volume(f"{node}{number}", gib, nodes_where(b.HOST, node)) for number, gib in enumerate(sizes)]


CASES = {
    "a bound volume's node affinity": Case(
        ZONES,
        bound_claim("data", where=nodes_where(b.ZONE, "x")),
        mounting("p", "data"),
        fits="a",
        why={"b": f"the volume `data` of `default/data` can only be used where `{b.ZONE}=x`"},
    ),
    "a volume names a node that is gone": Case(
        ZONES,
        bound_claim("data", where=nodes_where(b.HOST, "gone", "b")),
        mounting("p", "data"),
        fits="b",
        caveat="the volume `data` names `gone`",
    ),
    "a zone label binds only nodes that have a zone": Case(
        ZONES,
        bound_claim("data", labels={b.ZONE: "x__z"}),
        mounting("p", "data"),
        fits="a c",
        why={"b": "the volume `data` of `default/data` is in `x__z`"},
    ),
    "a missing claim": Case(
        nodes("a"),
        mounting("p", "data"),
        fits="",
        why={"a": "the volume claim `default/data` is not in the input"},
        caveat="The input has no PersistentVolumeClaims",
    ),
    "a missing volume": Case(
        nodes("a"),
        bound_claim("data")[0],
        mounting("p", "data"),
        fits="",
        why={"a": "the volume `data` of `default/data` is not in the input"},
        caveat="The input has no PersistentVolumes",
    ),
    "a claim that is being deleted": Case(
        [b.node("a"), PROVISIONED, terminating(volume_claim("data")), mounting("p", "data")],
        fits="",
        why={"a": "the volume claim `default/data` is being deleted"},
    ),
    "an unbound claim that does not wait for its pod": Case(
        [
            b.node("a"),
            PROVISIONED | {"volumeBindingMode": "Immediate"},
            volume_claim("data"),
            mounting("p", "data"),
        ],
        fits="",
        why={"a": "the volume claim `default/data` is not bound yet"},
        caveat="is bound before its pods are scheduled",
    ),
    "a claim of a missing class": Case(
        [b.node("a"), PROVISIONED, volume_claim("data", storage_class="fast"), mounting("p", "data")],
        fits="",
        why={"a": "the volume claim `default/data` is not bound yet, and its class `fast` does not exist"},
    ),
    "allowedTopologies": Case(
        ZONES,
        PROVISIONED | {"allowedTopologies": [{"matchLabelExpressions": [{"key": b.ZONE, "values": ["y"]}]}]},
        [volume_claim("data"), mounting("p", "data")],
        fits="b",
        why={"a": f"the class `local` makes volumes only where `{b.ZONE}=y`"},
    ),
    "a waiting claim has selected its node": Case(
        ZONES,
        [PROVISIONED, selected("b"), mounting("p", "data")],
        fits="b",
        why={"a": "the volume for `default/data` is being made for the node `b`"},
    ),
    "a waiting claim has selected a node that is gone": Case(
        ZONES, [PROVISIONED, selected("gone"), mounting("p", "data")], fits="", caveat="has selected `gone`"
    ),
    "an existing volume must be large enough": Case(
        [
            *ZONES,
            waiting_class(),
            *disks("a", 1),
            *disks("b", 5),
            volume_claim("data", 2),
            mounting("p", "data"),
        ],
        fits="b",
        why={"a": "the class `local` has no volume for `default/data` here, and cannot make one"},
    ),
    "two claims need two existing volumes of their size": Case(
        [*ZONES, waiting_class(), *disks("a", 1, 5), *disks("b", 5, 5)],
        [volume_claim("data", 2), volume_claim("logs", 3), mounting("p", "data", "logs")],
        fits="b",
        why={
            "a": "too few volumes of the class `local` are available: it needs 2, with 1 suitable volume left"
        },
    ),
    "a claim that picks among existing volumes": Case(
        [
            *ZONES,
            waiting_class(),
            *disks("a", 1),
            volume("ssd", 1, nodes_where(b.HOST, "b"), labels={"ssd": "yes"}),
        ],
        [volume_claim("data", selector={"matchLabels": {"ssd": "yes"}}), mounting("p", "data")],
        fits="b",
        caveat="may run out sooner",
    ),
    "ReadWriteOncePod in use": Case(
        [*nodes("ab"), *for_one_pod("data"), mounting("old", "data", on="a"), mounting("p", "data")],
        fits="",
        why={"b": "another pod uses the ReadWriteOncePod claim `default/data`"},
    ),
    "ReadWriteOncePod unused": Case(nodes("ab"), for_one_pod("data"), mounting("p", "data"), fits="a b"),
    "the scheduler does not mind ReadWriteOnce": Case(
        nodes("ab"), bound_claim("data"), mounting("old", "data", on="a"), mounting("p", "data"), fits="a b"
    ),
    "an attach limit": Case(
        [*limited(1), *bound_claim("data"), *bound_claim("logs"), mounting("old", "logs", on="a")],
        mounting("p", "data"),
        fits="b c",
        why={"a": f"`{DRIVER}` cannot attach more volumes: it needs 1, with 1 of 1 attached"},
    ),
    "a volume is attached once": Case(
        limited(1), bound_claim("data"), mounting("old", "data", on="a"), mounting("p", "data"), fits="a b c"
    ),
    "a waiting claim counts against its provisioner": Case(
        limited(1),
        PROVISIONED,
        volume_claim("data"),
        volume_claim("logs"),
        mounting("p", "data", "logs"),
        fits="c",
    ),
}
