"""Small clusters for behaviour that the generator never reaches. The real scheduler supplies the answers."""

from tests.support import build as b
from tests.support.generator.draft import expression, node_named, nodes_where

STORAGE = "storage.k8s.io/v1"
CORNERS = {}


def corner(make):
    CORNERS[make.__name__.replace("_", "-")] = make
    return make


def mounting(name, *claims, **rest):
    volumes = [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]
    return b.pod(name, cpu=0, volumes=volumes, **rest)


def volume(name, gib=1, where=None, storage_class="local", labels=None, phase="Available", **spec):
    spec = {
        "capacity": {"storage": f"{gib}Gi"},
        "accessModes": ["ReadWriteOnce", "ReadWriteMany"],
        "storageClassName": storage_class,
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
        **({"nodeAffinity": {"required": where}} if where else {}),
    } | spec
    return b.manifest("PersistentVolume", name, labels=labels, spec=spec, status={"phase": phase})


def volume_claim(name, gib=1, storage_class="local", mode="ReadWriteOnce", **spec):
    size = {"requests": {"storage": f"{gib}Gi"}}
    spec = {"accessModes": [mode], "resources": size, "storageClassName": storage_class} | spec
    return b.manifest("PersistentVolumeClaim", name, namespace="default", spec=spec)


def bound_claim(name, **rest):
    claim = volume_claim(name, volumeName=name) | {"status": {"phase": "Bound"}}
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    return [claim, volume(name, phase="Bound", claimRef={"namespace": "default", "name": name}, **rest)]


def waiting_class(name="local", provisioner="kubernetes.io/no-provisioner", **rest):
    return b.manifest(
        "StorageClass",
        name,
        STORAGE,
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
        **rest,
    )


def asking(name, *requests, **rest):
    return [
        b.claim(name, *requests, **rest),
        b.pod(name, claims=[name], namespace=rest.get("namespace", "default")),
    ]


def selections(device, expressions):
    """One device, and a pod for each expression."""
    pods = (asking(f"cel{n}", b.exactly(selectors=b.selectors(cel))) for n, cel in enumerate(expressions))
    return [
        b.device_class(),
        b.node("a"),
        b.resource_slice("a", [device]),
        *(o for each in pods for o in each),
    ]


@corner
def amounts():
    def pod(name, requests, limits=None, **spec):
        made = b.pod(name, **spec)
        made["spec"]["containers"][0]["resources"] = {"requests": requests, "limits": limits or {}}
        return made

    pages = {"hugepages-2Mi": "4Mi"}
    return [
        *(b.node("overdrawn", cpu=1), b.pod("hog", cpu=2, on="overdrawn"), b.node("small", "1500u", "1k")),
        *(b.node("pages", extra=pages), b.node("no-slots", extra={"pods": "0"})),
        *(pod("nothing", {}), pod("zero", {"cpu": "0"}), pod("only-memory", {"memory": "1e3"})),
        *(pod("rounds-up", {"cpu": "1100u"}), pod("just-over", {"cpu": "2001u"})),
        *(pod("part-of-a-byte", {"memory": "1000001m"}), pod("pages", {"cpu": "1"} | pages, pages)),
        pod("zero-of-unknown", {"example.com/none": "0"}, {"example.com/none": "0"}),
        pod("pod-limit-only", {}, resources={"limits": {"cpu": "5"}}),
        pod("pod-limit-and-request", {"cpu": "1"}, resources={"limits": {"cpu": "5"}}),
        pod("pod-limit-and-zero", {"cpu": "0"}, resources={"limits": {"cpu": "5"}}),
    ]


@corner
def numeric_labels():
    values = {"plain": "7", "padded": "007", "word": "seven", "huge": "9" * 19, "empty": "", "point": "7.5"}

    def pod(name, *requirement):
        terms = {"nodeSelectorTerms": [{"matchExpressions": [expression("size", *requirement)]}]}
        return b.pod(
            name, affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
        )

    return [
        *(b.node(name, labels={"size": value}) for name, value in values.items()),
        *(b.node("bare"), b.pod("wants-empty", nodeSelector={"size": ""})),
        *(
            pod("above", "Gt", "6"),
            pod("below", "Lt", "08"),
            pod("word", "Gt", "x"),
            pod("in", "In", "", "7"),
        ),
    ]


@corner
def empty_topology_values():
    return [
        *(b.node("a", labels={b.ZONE: ""}), b.node("b", labels={b.ZONE: ""}), b.node("c", zone="c")),
        *(
            b.node("bare"),
            b.pod("here", on="a", labels={"app": "x"}),
            b.pod("lost", on="bare", labels={"app": "y"}),
        ),
        b.pod("near", affinity={"podAffinity": b.pod_term("x", b.ZONE)}),
        b.pod("first-anyway", labels={"app": "y"}, affinity={"podAffinity": b.pod_term("y", b.ZONE)}),
        b.pod("far", affinity={"podAntiAffinity": b.pod_term("x", b.ZONE)}),
        b.pod("spread", labels={"app": "x"}, topologySpreadConstraints=[b.spread("x")]),
    ]


@corner
def volume_whereabouts():
    old_zone = "failure-domain.beta.kubernetes.io/zone"
    volumes = {
        "by-field": {"where": node_named("a")},
        "old-label": {"labels": {old_zone: "a"}},
        "new-label": {"labels": {b.ZONE: "a"}},
        "region": {"labels": {"topology.kubernetes.io/region": "north"}},
        "blank-zone": {"labels": {b.ZONE: ""}},
        "blank-part": {"labels": {b.ZONE: "a____c"}},
    }
    nodes = [
        b.node("a", zone="a"),
        b.node("b", zone="b"),
        b.node("old", labels={old_zone: "a"}),
        b.node("bare"),
    ]
    return nodes + [o for n, spec in volumes.items() for o in (*bound_claim(n, **spec), mounting(n, n))]


@corner
def volumes_made_by_hand():
    a, other = nodes_where(b.HOST, "a"), nodes_where(b.HOST, "b")
    claims = {"small": 1, "large": 5, "large-too": 5, "vast": 50, "promised": 1}
    return [
        *(b.node("a"), b.node("b"), b.node("c"), waiting_class()),
        *(volume("a1", 1, a), volume("a5", 5, a, labels={"fast": "yes"}), volume("b5", 5, other)),
        *(
            volume("b9", 9, other),
            volume("block", 99, a, volumeMode="Block"),
            volume("used", 99, phase="Released"),
        ),
        volume("kept", 1, nodes_where(b.HOST, "c"), claimRef={"namespace": "default", "name": "promised"}),
        *(volume_claim(name, gib) for name, gib in claims.items()),
        volume_claim("picky", selector={"matchLabels": {"fast": "yes"}}),
        *(mounting(name, name) for name in (*claims, "picky")),
        *(mounting("two-large", "large", "large-too"), mounting("both-sizes", "large", "small")),
        mounting("picky-and-large", "picky", "large"),
    ]


@corner
def device_limit():
    many = [b.device(f"gpu-{i}") for i in range(40)]
    return [
        *(b.device_class(), b.node("a"), b.resource_slice("a", many)),
        *(b.node("b"), b.resource_slice("b", many[:32])),
        *(asking("most", b.exactly("gpu", 32)) + asking("too-many", b.exactly("x", 17), b.exactly("y", 16))),
        *asking("all", b.exactly("gpu", "All")),
        *asking("falls-back", b.first_available(big=b.need(33), small=b.need(2))),
        *(b.claim("half", b.exactly("gpu", 20)), b.claim("rest", b.exactly("gpu", 20))),
        b.pod("two-claims", claims=["half", "rest"]),
    ]


@corner
def odd_claims():
    empty = b.claim("empty")
    empty["spec"]["devices"]["requests"] = []
    twice = [{"name": name, "resourceClaimName": "twice"} for name in ("x", "y")]
    values = [{"int": 1}, {"string": "1"}, {"version": "1.0.0+a"}, {"version": "1.0.0+b"}]
    typed = [b.device(f"gpu-{i}", attributes={"kind": value}) for i, value in enumerate(values)]
    return [
        *(b.device_class(), b.node("a"), b.resource_slice("a", 2), b.node("bare")),
        *(b.node("typed"), b.resource_slice("typed", typed), empty, b.pod("empty", claims=["empty"])),
        *(b.claim("twice"), b.pod("twice", resourceClaims=twice)),
        *asking("no-class", b.exactly(device_class="absent")),
        *asking("no-later-class", b.first_available(x=b.need(), y=b.need(device_class="absent"))),
        *asking("all-of-none", b.exactly("gpu", "All", model="absent")),
        *asking("all-and-one", b.exactly("x", "All"), b.exactly("y")),
        *asking("typed", b.exactly("gpu", 2), constraints=[{"matchAttribute": f"{b.GPU}/kind"}]),
    ]


@corner
def admin_access_within_one_pod():
    namespace = b.manifest("Namespace", "team", labels={"resource.kubernetes.io/admin-access": "true"})
    admin = b.exactly("admin", adminAccess=True)
    return [
        *(namespace, b.device_class(), b.node("a"), b.resource_slice("a", 1)),
        *(b.claim("admin", admin, namespace="team"), b.claim("plain", namespace="team")),
        b.pod("admin-first", claims=["admin", "plain"], namespace="team"),
        b.pod("admin-last", claims=["plain", "admin"], namespace="team"),
        *asking("one-claim", b.exactly(), admin, namespace="team"),
    ]


@corner
def failing_selector():
    """The error on one node stops the pod everywhere, unless another filter rejects that node first."""
    reads = b.exactly(selectors=b.selectors(f'device.attributes["{b.GPU}"].ecc'))
    with_ecc = b.device("gpu-0", attributes={"ecc": {"bool": True}})
    return [
        *(b.device_class(), b.node("a"), b.resource_slice("a", [with_ecc, b.device("gpu-1")])),
        *(b.node("b", cpu=1), b.resource_slice("b", 1), b.claim("reads", reads)),
        *(b.pod("small", claims=["reads"]), b.pod("large", cpu=2, claims=["reads"])),
    ]


@corner
def selector_libraries():
    attributes = {
        "index": {"int": 3},
        "driver": {"version": "1.2.3-rc.1+b"},
        "other.example.com/ok": {"bool": True},
    }
    device = b.device("gpu-0", "NVIDIA H100", attributes=attributes, capacity={"memory": {"value": "80Gi"}})
    own, memory = f'device.attributes["{b.GPU}"]', f'device.capacity["{b.GPU}"].memory'
    expressions = (
        *(f'{memory} == quantity("81920Mi")', f'{memory}.isGreaterThan(quantity("85G"))'),
        *(f'{memory}.sub(quantity("1Gi")).add(1).asInteger() > 0', f"{memory}.asApproximateFloat() > 8e10"),
        *('quantity("500m").isInteger()', 'sign(quantity("-1")) == -1', 'isQuantity("1gi")'),
        *('quantity("500m").asInteger() == 0', 'quantity("1e3").compareTo(quantity("1k")) == 0'),
        *(f'{own}.driver.isLessThan(semver("1.2.3"))', f'{own}.driver == semver("1.2.3-rc.1")'),
        *(
            f"{own}.driver.major() == 1 && {own}.driver.patch() == 3",
            'isSemver("v1.2")',
            'isSemver("v1.2", true)',
        ),
        *('semver("v01.2", true) == semver("1.2.0")', 'semver("1.2").major() == 1'),
        *(f'{own}.model.matches("(?i)h100$")', f'{own}.model.lowerAscii().split(" ")[1] == "h100"'),
        *(f'{own}.model.find("[0-9]+") == "100"', f'{own}.model.findAll("[A-Z]+").size() == 2'),
        *(f"{own}.?absent.orValue(1) == 1", f"{own}.absent == 1 || true", f'"index" in {own}'),
        *(f"{own}.index in [1, 2, 3]", f"{own}.index % 2 == 1", f"{own}.index < 3.5", f'{own}.index == "3"'),
        *('device.attributes["other.example.com"].ok', 'has(device.attributes["absent.example.com"].x)'),
        *('"absent.example.com" in device.attributes', "size(device.attributes) == 2"),
        *('device.attributes.exists(domain, domain.startsWith("other"))', f"{own}.model"),
        *("[1, 2, 3].isSorted()", "[1, 2].sum() == 3 && [1, 2].max() == 2", "[4, 5].indexOf(5) == 1"),
        *(
            "sets.contains([1, 2], [1])",
            f'{own}.exists(name, name == "index")',
            "[4, 5, 4].lastIndexOf(4) == 2",
        ),
        *(
            "sets.intersects([1, 2], [3])",
            "sets.equivalent([1, 1], [1])",
            f'{own}.model.findAll("[A-Z]", 2) == ["N", "V"]',
        ),
        *(f'{own}.model.find("x") == ""', f'{own}.model.indexOf("H") == 7'),
        *('"%s".format(["a"]) == "a"', f'string({own}.index) == "3"', f"{own}.index / 0 == 1"),
    )
    return selections(device, expressions)


@corner
def selector_domains():
    """A domain that a device lacks reads as empty, and is not among its domains."""
    expressions = (
        *('device.attributes.exists(d, d.startsWith("absent"))', 'device.attributes.all(d, d != "absent")'),
        *(
            'device.attributes["a" + "b"].size() == 0',
            'cel.bind(all, device.attributes, !has(all["absent"].x))',
        ),
        *(
            'cel.bind(all, device.attributes, "absent" in all)',
            'cel.bind(d, device, size(d.capacity["x"]) == 0)',
        ),
        *(
            '"absent" in device.attributes || has(device.attributes["absent"].x)',
            "has(device.attributes.absent)",
        ),
        *(
            'device.attributes[?"absent"].hasValue()',
            "device.capacity.size() == 0",
            "size(device.capacity) == 1",
        ),
        *("has(device.attributes[device.driver].model)", 'device.attributes.exists(d, a, "model" in a)'),
    )
    return selections(b.device("gpu-0"), expressions)


@corner
def selector_extensions():
    attributes = {"driver": {"version": "1.2.3"}, "net": {"string": "10.1.2.3/16"}}
    device = b.device("gpu-0", "ab-ab", attributes=attributes, capacity={"memory": {"value": "80Gi"}})
    own, memory = f'device.attributes["{b.GPU}"]', f'device.capacity["{b.GPU}"].memory'
    expressions = (
        *(f'!({own}.driver == "1.2.3")', f'{own}.driver != "1.2.3"', f'!("1.2.3" == {own}.driver)'),
        *(f'{own}.driver == "1.2.3" || true', f"{memory}.asApproximateFloat() > 80", "size([1]) < 0.5"),
        *("[3, 4].all(i, v, v == i + 3)", "[1].indexOf(2) == -1"),
        *("[3].transformList(i, v, i + v) == [3]", '[semver("1.0.0")].indexOf(semver("1.0.0")) == 0'),
        *(f'{own}.model.indexOf("ab", 1) == 3', f'{own}.model.lastIndexOf("ab", 2) == 0'),
        *(f'{own}.model.lastIndexOf("ab", 3) == 3', f'{own}.model.findAll("(a)(b)") == ["ab", "ab"]'),
        *(f'{own}.model.findAll("b*").size() == 4', f'{own}.model.find("[[:alpha:]]+$") == "ab"'),
        *('isSemver("1.2.3-rc.01", true)', 'isSemver("1.2-rc", true)', 'isSemver("00.01.002", true)'),
        *(f"isCIDR({own}.net) && !isIP({own}.net)", f'cidr({own}.net).ip() == ip("10.1.2.3")'),
        *(f'cidr({own}.net).masked() == cidr("10.1.0.0/16")', f"cidr({own}.net).prefixLength() == 16"),
        *(f'cidr("10.0.0.0/8").containsCIDR({own}.net)', f'cidr({own}.net).containsCIDR("10.1.0.0/15")'),
        *(f'cidr({own}.net).containsIP("10.1.9.9")', f'cidr({own}.net).containsIP(ip("::1"))'),
        *('ip("::1").isLoopback() && ip("::1").family() == 6', 'ip("10.0.0.1").isGlobalUnicast()'),
        *(
            'ip("fe80::1").isLinkLocalUnicast()',
            'ip("224.0.0.1").isLinkLocalMulticast()',
            'isIP("::ffff:1.2.3.4")',
        ),
        *(
            'ip("0.0.0.0").isUnspecified()',
            'ip.isCanonical("2001:DB8::1")',
            'isIP("010.0.0.1")',
            'isCIDR("10.0.0.0")',
        ),
    )
    return selections(device, expressions)
