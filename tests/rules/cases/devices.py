"""Dynamic resource allocation."""

from tests.rules.cases.case import Case, nodes, on_release, terminating
from tests.support import build as b
from tests.support.generator.draft import node_named, nodes_where

ROOT = "resource.kubernetes.io/pcieRoot"
EXTENDED = "example.com/gpu"
ECC = f'device.attributes["{b.GPU}"].ecc'
ADMINS = b.manifest("Namespace", "default", labels={"resource.kubernetes.io/admin-access": "true"})
UNTRIED = "it never tries the pod"
DISTINCT = "it takes any two values for distinct"


def cluster(**devices):
    """A node for each keyword, with its devices, their number, or None."""
    slices = [b.resource_slice(name, own) for name, own in devices.items() if own]
    return [b.device_class(), *nodes(devices), *slices]


def asking(*requests, **rest):
    return [b.claim("p", *requests, **rest), b.pod("p", claims=["p"])]


def held(node, device="gpu-0", name=None, users=1, **result):
    result = {"request": "gpu", "driver": b.GPU, "pool": node, "device": device} | result
    claim = b.claim(name or f"{node}-{device}", b.exactly(adminAccess=result.get("adminAccess", False)))
    allocation = {"devices": {"results": [result]}, "nodeSelector": node_named(node)}
    reserved = [{"resource": "pods", "name": f"user{n}", "uid": f"uid{n}"} for n in range(users)]
    return claim | {"status": {"allocation": allocation, "reservedFor": reserved}}


def models(*names):
    return [b.device(f"gpu-{i}", model) for i, model in enumerate(names)]


def rooted(*roots):
    return [
        b.device(f"gpu-{i}", attributes={ROOT: {"int": root}} if root else {}) for i, root in enumerate(roots)
    ]


def tainted(*taints):
    return [b.device("gpu-0", taints=taints)]


def counters(**amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def parts(*sizes):
    uses = ([{"counterSet": "card", "counters": counters(memory=size)}] for size in sizes)
    return [b.device(f"gpu-{i}", consumesCounters=each) for i, each in enumerate(uses)]


def card(memory=4):
    return [{"name": "card", "counters": counters(memory=memory)}]


def shareable(*sizes, **policy):
    rest = {"requestPolicy": policy} if policy else {}
    capacities = ({"memory": {"value": size} | rest} for size in sizes)
    return [b.device(f"gpu-{i}", allowMultipleAllocations=True, capacity=c) for i, c in enumerate(capacities)]


def share(node, memory, device="gpu-0"):
    return held(
        node, device, consumedCapacity={"memory": memory}, shareID="00000000-0000-4000-8000-000000000000"
    )


def memory(amount, name="gpu", count=1):
    return b.exactly(name, count, capacity={"requests": {"memory": amount}})


def without_selector(rule):
    return rule | {"spec": {"taint": rule["spec"]["taint"]}}


GPUS = cluster(a=1, b=2, c=None)
WITH_ECC = b.device("gpu-0", attributes={"ecc": {"bool": True}})

CASES = {
    "a count": Case(
        GPUS,
        asking(b.exactly("gpu", 2)),
        fits="b",
        why={"a": "too few GPUs match `gpu`: it needs 2, and the node has 1", "c": "no GPU matches `gpu`"},
    ),
    "devices in use and tainted": Case(
        cluster(a=[*models("H100", "H100"), b.device("gpu-2", taints=["repair:NoSchedule"])]),
        held("a"),
        asking(b.exactly("gpu", 2)),
        fits="",
        why={
            "a": "too few GPUs are free for `gpu`: it needs 2 of the 3 here, "
            "but 1 is in use and 1 is tainted `repair:NoSchedule`, which leaves 1"
        },
    ),
    "two requests compete": Case(
        GPUS,
        asking(b.exactly("x"), b.exactly("y")),
        fits="b",
        why={"a": "the free devices cannot serve `x` and `y` at once: 1 matching device not in use"},
    ),
    "the search goes back on an earlier request": Case(
        cluster(a=models("H100", "L4")), asking(b.exactly("any"), b.exactly("big", model="H100")), fits="a"
    ),
    "the first alternative that is available": Case(
        cluster(a=models("L4", "H100"), b=models("L4"), c=models("T4")),
        asking(b.first_available(big=b.need(model="H100"), small=b.need(model="L4"))),
        fits="a b",
        served={"a": ["gpu/big"], "b": ["gpu/small"]},
        why={"c": "no GPU matches `gpu/big`; no GPU matches `gpu/small`"},
    ),
    "a missing claim": Case(
        GPUS,
        b.pod("p", claims=["p"]),
        fits="",
        why={"a": "the claim `default/p` is not in the input"},
        unchecked=UNTRIED,
    ),
    "a claim that is being deleted": Case(
        GPUS,
        terminating(b.claim("p")),
        b.pod("p", claims=["p"]),
        fits="",
        why={"a": "the claim `default/p` is being deleted"},
        unchecked=UNTRIED,
    ),
    "a missing class in any alternative": Case(
        GPUS,
        asking(b.first_available(x=b.need(), y=b.need(device_class="fpga"))),
        fits="",
        why={"a": "the DeviceClass `fpga` does not exist"},
    ),
    "All needs one device at least": Case(GPUS, asking(b.exactly("gpu", "All")), fits="a b"),
    "All fails on a device in use": Case(
        GPUS,
        held("b"),
        asking(b.exactly("gpu", "All")),
        fits="a",
        why={"b": "too few GPUs are free for `gpu`: it needs both here, but 1 is in use, which leaves 1"},
    ),
    "All fails on a tainted device": Case(
        cluster(a=[*tainted("x:NoSchedule"), b.device("gpu-1")]), asking(b.exactly("gpu", "All")), fits=""
    ),
    "All as a later alternative": Case(
        cluster(a=models("L4", "L4", "T4")),
        asking(b.first_available(big=b.need(model="H100"), rest=b.need("All", model="L4"))),
        fits="a",
        served={"a": ["gpu/rest"]},
    ),
    "All as a later alternative leaves none": Case(
        cluster(a=models("L4", "L4")),
        asking(b.first_available(big=b.need(model="H100"), rest=b.need("All")), b.exactly("more")),
        fits="",
        unchecked="it miscounts All in a later alternative",
    ),
    "All fails on a device whose capacity is spent": Case(
        cluster(a=shareable("8Gi", "8Gi"), b=shareable("8Gi", "8Gi")),
        share("a", "8Gi", "gpu-1"),
        asking(memory("1Gi", count="All")),
        fits="b",
        unchecked="it leaves the device out",
    ),
    "All beside an incomplete pool rules out that node": Case(
        [*GPUS, b.resource_slice("more", 1, slices=2, nodeName="a")],
        asking(b.first_available(one=b.need(), every=b.need("All"))),
        fits="b",
        why={
            "a": "it asks for all devices, and not all are known: "
            f"the pool `{b.GPU}/more` is incomplete, with 1 of 2 slices"
        },
        caveat="give up on every node",
        unchecked="it gives up on every node",
    ),
    "All under a constraint": Case(
        cluster(a=rooted(1, 1), b=rooted(1, 2)),
        asking(b.exactly("gpu", "All"), constraints=[{"matchAttribute": ROOT}]),
        fits="a",
        caveat="podfit rules out that node only",
        unchecked="podfit differs, and says so",
    ),
    "matchAttribute": Case(
        cluster(a=rooted(1, 2, 2), b=rooted(1, 2), c=rooted(None, None)),
        asking(b.exactly("gpu", 2), constraints=[{"matchAttribute": ROOT}]),
        fits="a",
        why={"b": f"no set of free devices has the same `{ROOT}`"},
    ),
    "matchAttribute for some requests": Case(
        cluster(a=rooted(1, 2, 2), b=rooted(1, 2, 3)),
        asking(*map(b.exactly, "xyz"), constraints=[{"matchAttribute": ROOT, "requests": ["x", "z"]}]),
        fits="a",
    ),
    "matchAttribute for one alternative": Case(
        cluster(a=rooted(1, 1), b=rooted(1, 2)),
        asking(
            b.first_available(close=b.need(2), far=b.need(2)),
            constraints=[{"matchAttribute": ROOT, "requests": ["gpu/close"]}],
        ),
        fits="a b",
        served={"a": ["gpu/close"], "b": ["gpu/far"]},
    ),
    "matchAttribute for every alternative of a request": Case(
        cluster(a=rooted(1, 1), b=rooted(1, 2)),
        asking(
            b.first_available(many=b.need(3), few=b.need(2)),
            constraints=[{"matchAttribute": ROOT, "requests": ["gpu"]}],
        ),
        fits="a",
    ),
    "distinctAttribute": Case(
        cluster(a=rooted(1, 2, 3), b=rooted(1, 2, 1), c=rooted(1, 2, None)),
        asking(b.exactly("gpu", 3), constraints=[{"distinctAttribute": ROOT}]),
        fits="a",
        why={"b": f"no set of free devices has different `{ROOT}`"},
        unchecked=DISTINCT,
    ),
    "distinctAttribute for a request and an alternative": Case(
        cluster(a=rooted(1, 2), b=rooted(1, 1)),
        asking(
            b.exactly("x"),
            b.first_available(far=b.need(), close=b.need()),
            constraints=[{"distinctAttribute": ROOT, "requests": ["x", "gpu/far"]}],
        ),
        fits="a b",
        served={"a": ["x", "gpu/far"], "b": ["x", "gpu/close"]},
        unchecked=DISTINCT,
    ),
    "distinctAttribute on a release that gets it wrong": Case(
        [on_release(34, "a"), b.device_class(), b.resource_slice("a", rooted(1, 1))],
        asking(b.exactly("gpu", 2), constraints=[{"distinctAttribute": ROOT}]),
        fits="",
        caveat="1.34, which may give devices that break `distinctAttribute`",
        unchecked=DISTINCT,
    ),
    "an allocated claim is shared on its node": Case(
        GPUS,
        held("a", name="shared"),
        b.pod("p", claims=["shared"]),
        fits="a",
        why={"b": "the claim `default/shared` is allocated for `metadata.name=a`"},
    ),
    "a claim is allocated for a node that is gone": Case(
        GPUS, held("gone", name="shared"), b.pod("p", claims=["shared"]), fits="", caveat="names `gone`"
    ),
    "a claim has 256 users at most": Case(
        GPUS,
        held("a", name="shared", users=256),
        b.pod("p", claims=["shared"]),
        fits="",
        why={"a": "the claim `default/shared` is reserved for 256 pods already"},
        unchecked="it passes the filter, and fails at binding",
    ),
    "admin access takes a device in use": Case(
        GPUS, ADMINS, held("a"), asking(b.exactly(adminAccess=True)), fits="a b"
    ),
    "admin access holds nothing": Case(GPUS, ADMINS, held("a", adminAccess=True), asking(), fits="a b"),
    "admin access minds taints": Case(
        cluster(a=tainted("x:NoSchedule")), ADMINS, asking(b.exactly(adminAccess=True)), fits=""
    ),
    "a pool for all nodes": Case(
        GPUS, b.resource_slice("fabric", 1, allNodes=True), asking(b.exactly("gpu", 2)), fits="a b"
    ),
    "a pool for selected nodes": Case(
        cluster(a=None, b=None),
        b.resource_slice("fabric", 1, nodeSelector=nodes_where(b.HOST, "b")),
        asking(),
        fits="b",
    ),
    "devices that each name their node, one of them gone": Case(
        cluster(a=None, b=None),
        b.resource_slice(
            "fabric", [b.device(n, nodeName=n) for n in ("gone", "b")], perDeviceNodeSelection=True
        ),
        asking(),
        fits="b",
        caveat="offers devices on `gone`, which is not a node here",
    ),
    "a slice of a node that is gone": Case(
        GPUS,
        b.resource_slice("gone", 1),
        asking(),
        fits="a b",
        caveat=f"`gone-{b.GPU}` offers devices on `gone`",
    ),
    "an outdated slice": Case(
        GPUS, b.resource_slice("b", 1, name="newer", generation=2), asking(b.exactly("gpu", 2)), fits=""
    ),
    "an incomplete pool": Case(
        [*GPUS, b.resource_slice("c", 1, slices=2), *asking()],
        fits="a b",
        why={"c": f"no GPU matches `gpu`: the pool `{b.GPU}/c` is incomplete, with 1 of 2 slices"},
        caveat="Not used",
        unchecked="it allocates from incomplete pools",
    ),
    "an incomplete pool on a release that uses it": Case(
        [on_release(34, "a"), b.device_class(), b.resource_slice("a", 1, slices=2), *asking()],
        fits="",
        caveat="1.34, which allocates from an incomplete pool",
        unchecked="it allocates from incomplete pools",
    ),
    "a pool with one device twice": Case(
        [*GPUS, *(b.resource_slice("c", 1, name=name, slices=2) for name in "xy"), *asking()],
        fits="a b",
        caveat="two devices of one name",
        unchecked="it gives up on every node",
    ),
    "32 devices": Case(cluster(a=33), asking(b.exactly("gpu", 32)), fits="a"),
    "33 devices": Case(
        cluster(a=33),
        asking(b.exactly("x", 32), b.exactly("y")),
        fits="",
        why={
            "a": "kube-scheduler stops with an error at `a`: one claim asks for 33 devices, and the limit is 32; "
            "the free devices cannot serve `x` and `y` at once: 33 matching devices not in use, "
            "and a claim holds at most 32"
        },
    ),
    "an alternative of 33 devices gives way": Case(
        cluster(a=33),
        asking(b.first_available(many=b.need(33), few=b.need())),
        fits="a",
        served={"a": ["gpu/few"]},
    ),
    "partitions share counters": Case(
        cluster(a=None, b=None),
        [
            b.resource_slice("a", parts(3, 2), sharedCounters=card()),
            b.resource_slice("b", parts(3, 2, 2), sharedCounters=card()),
        ],
        asking(b.exactly("gpu", 2)),
        fits="b",
        why={
            "a": "the free devices cannot serve `gpu` at once: 2 matching devices not in use, "
            "which share counters or capacity"
        },
    ),
    "a partition in use blocks the whole": Case(
        [*cluster(a=None), b.resource_slice("a", parts(1, 4), sharedCounters=card()), held("a"), *asking()],
        fits="",
        why={
            "a": "too few GPUs are free for `gpu`: it needs 1 of the 2 here, "
            "but 1 is blocked by partitions in use and 1 is in use, which leaves none"
        },
    ),
    "one overdrawn counter closes the pool": Case(
        cluster(a=None),
        b.resource_slice(
            "a",
            [
                *parts(5),
                b.device("other", consumesCounters=[{"counterSet": "spare", "counters": counters(cores=1)}]),
            ],
            sharedCounters=[*card(), {"name": "spare", "counters": counters(cores=1)}],
        ),
        [held("a"), *asking()],
        fits="",
    ),
    "counters in another slice": Case(
        cluster(a=None, b=None),
        [b.resource_slice(node, parts(2, 2), slices=2) for node in "ab"],
        [
            b.resource_slice(n, [], name=n, slices=2, sharedCounters=card(size))
            for n, size in (("a", 3), ("b", 4))
        ],
        asking(b.exactly("gpu", 2)),
        fits="b",
        unchecked="it keeps counters in the slice of their devices",
    ),
    "consumable capacity": Case(
        cluster(a=shareable("8Gi"), b=shareable("8Gi"), c=shareable("2Gi")),
        [share("a", "5Gi"), share("b", "4Gi"), *asking(memory("4Gi"))],
        fits="b",
        why={"a": "too few GPUs are free for `gpu`: the only one here is short of `memory`"},
    ),
    "two requests share one device": Case(
        cluster(a=shareable("8Gi"), b=shareable("7Gi")),
        asking(memory("4Gi", "x"), memory("4Gi", "y")),
        fits="a",
    ),
    "a request with no amount takes the whole": Case(
        cluster(a=shareable("8Gi"), b=shareable("8Gi")), share("a", "1Gi"), asking(), fits="b"
    ),
    "a request with no amount takes the default": Case(
        cluster(a=shareable("8Gi", default="1Gi")), share("a", "7Gi"), asking(), fits="a"
    ),
    "an amount is rounded up to a valid value": Case(
        cluster(**dict.fromkeys("ab", shareable("8Gi", default="1Gi", validValues=["1Gi", "8Gi"]))),
        [share("a", "1Gi"), *asking(memory("2Gi"))],
        fits="b",
    ),
    "an amount is rounded up to a step, within the range": Case(
        cluster(
            a=shareable("8Gi", default="2Gi", validRange={"min": "2Gi", "step": "2Gi", "max": "4Gi"}),
            b=shareable("8Gi", default="2Gi", validRange={"min": "2Gi", "step": "2Gi"}),
            c=shareable("8Gi", default="2Gi", validRange={"min": "2Gi", "step": "2Gi"}),
        ),
        [share("b", "3Gi"), *asking(memory("5Gi"))],
        fits="c",
    ),
    "an extended resource from a class or from a plugin": Case(
        [b.device_class(extendedResourceName=EXTENDED), *GPUS[1:], b.node("d", extra={EXTENDED: "2"})],
        b.pod("p", extra={EXTENDED: "2"}),
        fits="b d",
        served={"b": [EXTENDED], "d": []},
        why={"a": f"too few GPUs match `{EXTENDED}`: it needs 2, and the node has 1"},
    ),
    "an extended resource competes with a claim": Case(
        [b.device_class(extendedResourceName=EXTENDED), *GPUS[1:], b.claim("p")],
        b.pod("p", extra={EXTENDED: "1"}, claims=["p"]),
        fits="b",
        why={
            "a": f"the free devices cannot serve `gpu` and `{EXTENDED}` at once: 1 matching device not in use"
        },
    ),
    "a class's implicit extended resource": Case(
        GPUS,
        b.pod("p", extra={"deviceclass.resource.kubernetes.io/gpu": "2"}),
        fits="b",
        unchecked="it has no implicit resources",
    ),
    "device taints and tolerations": Case(
        cluster(
            a=tainted("x=1:NoSchedule"),
            b=tainted("x=2:NoExecute"),
            c=tainted("x=1:NoExecute", "y:NoSchedule"),
        ),
        asking(b.exactly(tolerations=[{"key": "x", "value": "1"}])),
        fits="a",
    ),
    "each alternative has its own tolerations": Case(
        cluster(a=tainted("x:NoSchedule")),
        asking(b.first_available(clean=b.need(), any=b.need(tolerations=[{"operator": "Exists"}]))),
        fits="a",
        served={"a": ["gpu/any"]},
    ),
    "the effect None": Case(
        cluster(a=tainted("x:None")),
        b.taint_rule("rule", "y:None"),
        asking(),
        fits="a",
        unchecked="it rejects None",
    ),
    "an unknown effect": Case(
        cluster(a=tainted("x:Drain")),
        asking(),
        fits="a",
        caveat="`x:Drain` has an unknown effect",
        unchecked="it rejects unknown effects",
    ),
    "a rule with an unknown effect": Case(
        [*GPUS, b.taint_rule("rule", "x:Drain"), *asking()],
        fits="a b",
        caveat="`x:Drain` has an unknown effect",
        unchecked="it rejects unknown effects",
    ),
    "a rule for one device": Case(
        GPUS, b.taint_rule("rule", "x:NoSchedule", device="gpu-0"), asking(), fits="b"
    ),
    "a rule for one pool": Case(GPUS, b.taint_rule("rule", "x:NoExecute", pool="b"), asking(), fits="a"),
    "a rule for another driver": Case(
        GPUS, b.taint_rule("rule", "x:NoSchedule", driver="nic.example.com"), asking(), fits="a b"
    ),
    "a rule with an empty selector": Case(GPUS, b.taint_rule("rule", "x:NoSchedule"), asking(), fits=""),
    "a rule with no selector": Case(
        GPUS,
        without_selector(b.taint_rule("rule", "x:NoSchedule")),
        asking(),
        fits="a b",
        unchecked="it taints every device",
    ),
    "a selector that fails stops the pod everywhere": Case(
        cluster(a=[WITH_ECC], b=1),
        asking(b.exactly(selectors=b.selectors(ECC))),
        fits="",
        why={
            "a": f"kube-scheduler stops with an error at `b`: the selector `{ECC}` fails on the device "
            f'`{b.GPU}/b/gpu-0`: no such key "ecc"'
        },
        caveat=f"`{ECC}` fails on the device `{b.GPU}/b/gpu-0`",
    ),
    "a selector that would fail on a device that is not reached": Case(
        cluster(a=[WITH_ECC, b.device("gpu-1")]),
        asking(b.exactly(selectors=b.selectors(ECC))),
        fits="a",
        caveat="whenever its search reaches that device",
    ),
    "a selector that fails once the search goes back": Case(
        cluster(
            a=[WITH_ECC, b.device("gpu-1")],
            b=[b.device("l4", "L4", attributes={"ecc": {"bool": False}}), WITH_ECC],
        ),
        asking(b.exactly("x", selectors=b.selectors(ECC)), b.exactly("y", model="L4")),
        fits="",
        caveat="whenever its search reaches that device",
    ),
    "a selector that would fail on a device in use": Case(
        cluster(a=[WITH_ECC], b=1),
        [held("b"), *asking(b.exactly(selectors=b.selectors(ECC)))],
        fits="a",
        caveat="whenever its search reaches that device",
    ),
}
