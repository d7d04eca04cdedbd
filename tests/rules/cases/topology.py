"""Pod affinity, anti-affinity and spread."""

from tests.rules.cases.case import REQUIRED, Case, on_release, terminating
from tests.support import build as b

ZONES = [b.node("a", zone="x"), b.node("b", zone="x"), b.node("c", zone="y"), b.node("d")]
TEAMS = [b.manifest("Namespace", name, labels={"team": name}) for name in ("default", "ml", "web")]
IN_TEAMS = [
    b.pod("db", on=node, labels={"app": "db"}, namespace=namespace)
    for node, namespace in zip("abc", ("default", "ml", "web"), strict=True)
]
VERSIONS = [b.pod(f"db-{n}", on=n, labels={"app": "db", "version": v}) for n, v in (("a", "1"), ("c", "2"))]


def app(name, on, of="db", **rest):
    return b.pod(name, on=on, labels={"app": of}, **rest)


def term(of="db", key=b.ZONE, **rest):
    return b.pod_term(of, key)[REQUIRED][0] | rest


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def spreading(of="db", pod=None, **constraint):
    return app("p", None, of, topologySpreadConstraints=[b.spread("db", **constraint)], **(pod or {}))


def one_zone_barred(**node):
    return [b.node("a", zone="x"), b.node("c", zone="y", **node), app("old", "a")]


CASES = {
    "affinity": Case(
        ZONES,
        app("db", "a"),
        b.pod("p", affinity=near(term())),
        fits="a b",
        why={
            "c": "its affinity to `app=db` is not met: "
            f"no pod of the namespace `default` in `{b.ZONE}=y` matches",
            "d": f"the label `{b.ZONE}`, which its pod affinity needs, is missing",
        },
    ),
    "affinity to nobody": Case(ZONES, b.pod("p", affinity=near(term())), fits=""),
    "the first of a group that attracts itself is free": Case(
        ZONES, app("p", None, affinity=near(term())), fits="a b c"
    ),
    "one pod must match every affinity term": Case(
        ZONES,
        [app("db", "a"), app("cache", "a", "cache")],
        b.pod("p", affinity=near(term(key=b.HOST), term("cache", b.HOST))),
        fits="",
        why={
            "a": "its affinity to `app=db` and `app=cache` is not met: "
            "no pod of the namespace `default` on the node matches every term"
        },
    ),
    "another pod's affinity asks nothing of this one": Case(
        ZONES, app("db", "a", affinity=near(term("web"))), app("p", None, "web"), fits="a b c d"
    ),
    "a terminating pod attracts": Case(
        ZONES, terminating(app("db", "c")), b.pod("p", affinity=near(term())), fits="c"
    ),
    "anti-affinity": Case(
        ZONES,
        app("db", "a"),
        b.pod("p", affinity=apart(term())),
        fits="c d",
        why={"b": f"its anti-affinity to `app=db` keeps it out: 1 pod in `{b.ZONE}=x` matches"},
    ),
    "another pod's anti-affinity": Case(
        ZONES,
        app("db", "a", affinity=apart(term("web", b.HOST))),
        app("p", None, "web"),
        fits="b c d",
        why={"a": "another pod's anti-affinity to `app=web` keeps it out: 1 pod on the node has that rule"},
    ),
    "another pod's anti-affinity stays in its namespace": Case(
        ZONES, TEAMS, app("db", "a", namespace="ml", affinity=apart(term())), app("p", None), fits="a b c d"
    ),
    "another pod's anti-affinity selects this namespace": Case(
        ZONES,
        TEAMS,
        app(
            "db",
            "a",
            namespace="ml",
            affinity=apart(term(namespaceSelector={"matchLabels": {"team": "default"}})),
        ),
        app("p", None),
        fits="c d",
    ),
    "a term with no selector matches no pod": Case(
        ZONES, app("db", "a"), b.pod("p", affinity=apart({"topologyKey": b.ZONE})), fits="a b c d"
    ),
    "a term with an empty selector matches every pod": Case(
        ZONES, app("db", "a"), b.pod("p", affinity=apart(term(labelSelector={}))), fits="c d"
    ),
    **{
        name: Case(ZONES, TEAMS, IN_TEAMS, b.pod("p", affinity=near(term(key=b.HOST, **scope))), fits=fits)
        for name, scope, fits in (
            ("a term's own namespace", {}, "a"),
            ("listed namespaces", {"namespaces": ["ml"]}, "b"),
            ("selected namespaces", {"namespaceSelector": {"matchLabels": {"team": "web"}}}, "c"),
            ("every namespace", {"namespaceSelector": {}}, "a b c"),
            (
                "listed and selected namespaces",
                {"namespaces": ["ml"], "namespaceSelector": {"matchLabels": {"team": "web"}}},
                "b c",
            ),
        )
    },
    "namespaces that are selected by NotIn": Case(
        [*ZONES[:3], on_release(34, "d")],
        TEAMS,
        IN_TEAMS,
        b.pod(
            "p",
            affinity=near(
                term(
                    key=b.HOST,
                    namespaceSelector={
                        "matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["ml"]}]
                    },
                )
            ),
        ),
        fits="a c",
        caveat="1.34, which may take a namespaceSelector",
        unchecked="it selects every namespace",
    ),
    "namespaces that the input lacks": Case(
        ZONES,
        app("db", "a"),
        b.pod("p", affinity=apart(term(namespaceSelector={"matchLabels": {"team": "ml"}}))),
        fits="a b c d",
        caveat="the input has no Namespace default",
    ),
    "matchLabelKeys": Case(
        ZONES,
        VERSIONS,
        b.pod("p", labels={"version": "2"}, affinity=near(term(matchLabelKeys=["version"]))),
        fits="c",
    ),
    "mismatchLabelKeys": Case(
        ZONES,
        VERSIONS,
        b.pod("p", labels={"version": "2"}, affinity=apart(term(mismatchLabelKeys=["version"]))),
        fits="c d",
    ),
    "spread": Case(
        ZONES,
        app("old", "a"),
        spreading(),
        fits="c",
        why={
            "b": f"its spread over `{b.ZONE}` would exceed a skew of 1: "
            f"that makes 2 of `app=db` in `{b.ZONE}=x` against 0 in `y`",
            "d": f"the label `{b.ZONE}`, which it spreads over, is missing",
        },
    ),
    "a wider skew": Case(ZONES, app("old", "a"), spreading(skew=2), fits="a b c"),
    "a pod that its own constraint does not count": Case(
        ZONES, app("old", "a"), spreading("web"), fits="a b c"
    ),
    "ScheduleAnyway bars nothing": Case(
        ZONES, app("old", "a"), spreading(whenUnsatisfiable="ScheduleAnyway"), fits="a b c d"
    ),
    "spread counts no terminating pod and no other namespace": Case(
        ZONES, TEAMS, terminating(app("old", "a")), app("far", "a", namespace="ml"), spreading(), fits="a b c"
    ),
    "spread counts no pod for an empty selector": Case(
        ZONES, app("old", "a"), spreading(labelSelector={}), fits="a b c"
    ),
    "spread with matchLabelKeys": Case(
        ZONES,
        VERSIONS,
        b.pod(
            "p",
            labels={"app": "db", "version": "2"},
            topologySpreadConstraints=[b.spread("db", matchLabelKeys=["version"])],
        ),
        fits="a b",
    ),
    "enough domains": Case(ZONES, VERSIONS, spreading(minDomains=2), fits="a b c"),
    "too few domains": Case(
        ZONES,
        VERSIONS,
        spreading(minDomains=3),
        fits="",
        why={
            "c": f"its spread over `{b.ZONE}` would exceed a skew of 1: that makes 2 of `app=db` in "
            f"`{b.ZONE}=y` against 0, as minDomains is 3 and the cluster has 2 domains"
        },
    ),
    "spread honours node affinity by default": Case(
        one_zone_barred(), spreading(pod={"nodeSelector": {b.ZONE: "x"}}), fits="a"
    ),
    "spread can ignore node affinity": Case(
        one_zone_barred(),
        spreading(pod={"nodeSelector": {b.ZONE: "x"}}, nodeAffinityPolicy="Ignore"),
        fits="",
    ),
    "spread ignores taints by default": Case(one_zone_barred(taints=["x:NoSchedule"]), spreading(), fits=""),
    "spread can honour taints": Case(
        one_zone_barred(taints=["x:NoSchedule"]), spreading(nodeTaintsPolicy="Honor"), fits="a"
    ),
    "spread sees a cordon only by its taint": Case(
        one_zone_barred(unschedulable=True), spreading(nodeTaintsPolicy="Honor"), fits=""
    ),
    "a node that lacks one key is no domain for the other": Case(
        [b.node("a", zone="x", labels={"rack": "1"}), b.node("c", zone="y"), app("old", "a")],
        app("p", None, topologySpreadConstraints=[b.spread("db"), b.spread("db", "rack")]),
        fits="a",
    ),
}
