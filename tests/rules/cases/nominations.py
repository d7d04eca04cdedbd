"""A nominated pod is counted on its node in a first pass, and left out in a second."""

from tests.rules.cases.case import Case, nodes, priority_class
from tests.rules.cases.devices import GPUS, asking
from tests.rules.cases.nodes import listening
from tests.rules.cases.topology import ZONES, apart, app, near, spreading, term
from tests.rules.cases.volumes import disks, for_one_pod, limited
from tests.support import build as b
from tests.support.corner_clusters import bound_claim, mounting, volume_claim, waiting_class

HIGH = priority_class("high", 10)
NOMINEE = app("nominee", None, nominated="a")
REPELLENT = b.pod("nominee", nominated="a", affinity=apart(term(key=b.HOST)))

CASES = {
    "room is held against an equal priority": Case(
        nodes("ab"),
        b.pod("nominee", cpu=3, nominated="a"),
        b.pod("p", cpu=2),
        fits="b",
        why={
            "a": "counting the nominated `default/nominee`, too little cpu is free: it needs 2, with 1 of 4 free"
        },
    ),
    "room is held against a lower priority": Case(
        nodes("ab"),
        HIGH,
        b.pod("nominee", cpu=4, nominated="a", priorityClassName="high"),
        b.pod("p"),
        fits="b",
    ),
    "no room is held against a higher priority": Case(
        nodes("ab"),
        HIGH,
        b.pod("nominee", cpu=4, nominated="a"),
        b.pod("p", priorityClassName="high"),
        fits="a b",
    ),
    "the default PriorityClass counts": Case(
        [*nodes("ab"), priority_class("usual", 10, globalDefault=True), priority_class("low", 5)],
        [b.pod("nominee", cpu=4, nominated="a", priorityClassName="low"), b.pod("p")],
        fits="a b",
    ),
    "a pod's own nomination neither bars nor confines it": Case(
        nodes("ab"), b.pod("p", cpu=4, nominated="a"), fits="a b"
    ),
    "a nomination to a node that is gone": Case(
        nodes("ab"), b.pod("p", nominated="gone"), fits="a b", caveat="does not exist: gone"
    ),
    "a nominee holds its host port": Case(
        nodes("ab"), listening("nominee") | {"status": {"nominatedNodeName": "a"}}, listening("p"), fits="b"
    ),
    "a nominee satisfies no affinity": Case(ZONES, NOMINEE, b.pod("p", affinity=near(term())), fits=""),
    "a nominee repels on its own node only": Case(
        ZONES, NOMINEE, b.pod("p", affinity=apart(term())), fits="b c d"
    ),
    "a nominee counts for spread on its own node only": Case(ZONES, NOMINEE, spreading(), fits="b c"),
    "a nominee's anti-affinity is skipped with the whole filter": Case(
        ZONES, REPELLENT, app("p", None), fits="a b c d"
    ),
    "a nominee's anti-affinity counts for a pod with terms": Case(
        ZONES, REPELLENT, app("p", None, affinity=apart(term("other"))), fits="b c d"
    ),
    "a nominee's anti-affinity counts once a running pod's does": Case(
        ZONES, REPELLENT, b.pod("old", on="c", affinity=apart(term(key=b.HOST))), app("p", None), fits="b d"
    ),
    "a nominee holds no ReadWriteOncePod claim": Case(
        nodes("ab"),
        for_one_pod("data"),
        mounting("nominee", "data", nominated="a"),
        mounting("p", "data"),
        fits="a b",
    ),
    "a nominee's volumes count as attached": Case(
        [*limited(1), *bound_claim("data"), *bound_claim("logs")],
        [mounting("nominee", "logs", nominated="a"), mounting("p", "data")],
        fits="b c",
    ),
    "a nominee holds no existing volume": Case(
        [b.node("a"), waiting_class(), *disks("a", 1), volume_claim("data"), volume_claim("logs")],
        [mounting("nominee", "logs", nominated="a"), mounting("p", "data")],
        fits="a",
    ),
    "a nominee holds no devices": Case(
        GPUS,
        [b.claim("nominee", b.exactly("gpu", 2)), b.pod("nominee", claims=["nominee"], nominated="b")],
        asking(b.exactly("gpu", 2)),
        fits="b",
    ),
    "only a nominee counts under an empty spread selector": Case(
        ZONES,
        NOMINEE,
        spreading(labelSelector={}),
        fits="b c",
    ),
}
