"""A shared row must be one that solving its own scenario could have given."""

import json
import re
from functools import partial
from random import Random

import pytest

import podfit as pf
from podfit.cluster.cluster import from_store
from podfit.questions.sweep.job import Job
from podfit.questions.sweep.symmetry import forms_of
from tests.support import build
from tests.support.build import GPU, HOST, ZONE, node, pod
from tests.support.random_clusters import random_cluster
from tests.support.trace import trace_store

sweep = partial(pf.sweep, workers=0, progress=False)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def owned(manifest, owner="web"):
    manifest["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": owner, "controller": True}]
    return manifest


def by_name(name):
    return {
        "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}]
    }


def machine(name, *, held=0, owner="web", labels=None, app="web", **more):
    """A node with two GPUs, and a pod that holds one. What is unique to each machine in a dump is unique here."""
    serial = [build.device(f"gpu-{n}", attributes={"uuid": {"string": f"{name}.{n}"}}) for n in range(2)]
    resident = owned(pod(f"on-{name}", 3, on=name, labels={"app": app}, claims=[f"of-{name}"]), owner)
    resident["metadata"] |= {"uid": f"uid-{name}", "creationTimestamp": f"2025-01-0{name[-1]}T00:00:00Z"}
    resident["spec"]["resourceClaims"][0]["name"] = "gpu"
    resident["spec"]["volumes"] = [{"name": f"kube-api-access-{name}", "projected": {}}]
    claim = build.claim(f"of-{name}")
    results = [{"request": "gpu", "driver": GPU, "pool": name, "device": f"gpu-{held}"}]
    claim["status"] = {
        "allocation": {"devices": {"results": results}, "nodeSelector": by_name(name)},
        "reservedFor": [{"resource": "pods", "name": f"on-{name}", "uid": f"uid-{name}"}],
    }
    labels = {"instance": f"i-{name}", "rank": name[-1], **(labels or {})}
    return [node(name, labels=labels, **more), build.resource_slice(name, serial), resident, claim]


def three(*extra, **last):
    agent = build.workload("agent", cpu="100m", kind="DaemonSet")
    return pf.from_objects(
        [build.device_class(), agent, *machine("n1"), *machine("n2"), *machine("n3", **last), *extra]
    )


def alike(cluster, groups=None, asked=None):
    groups = groups or {name: [name] for name in cluster.nodes["node"]}
    found = {}
    for name, form in forms_of([cluster._snapshot, cluster._baseline], groups, asked).items():
        found.setdefault(form.shape, []).append(name)
    return [names for names in found.values() if len(names) > 1]


def wanting(key, operator, value):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]
    return pod("waits", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}})


def volume(**spec):
    return build.manifest("PersistentVolume", "disk", spec={"capacity": {"storage": "1Gi"}, **spec})


@pytest.mark.parametrize(
    "cluster",
    [
        lambda: three(),
        lambda: three(held=1),
        lambda: three(pod("waits", affinity={"podAntiAffinity": build.pod_term("web")})),
        lambda: three(pod("waits", topologySpreadConstraints=[build.spread("web", HOST)])),
        lambda: three(build.taint_rule("all", "repair:NoSchedule", device="gpu-1")),
        lambda: three().cordon(["n1", "n2", "n3"]),
    ],
)
def test_names_serial_numbers_and_dates_do_not_set_nodes_apart(cluster):
    assert alike(cluster()) == [["n1", "n2", "n3"]]


APART = {
    "size": lambda: three(cpu=5),
    "taint": lambda: three(taints=["repair:NoSchedule"]),
    "zone": lambda: three(zone="a"),
    "pod's labels": lambda: three(app="db"),
    "pod's workload": lambda: three(owner="db"),
    "hostname selector": lambda: three(pod("waits", nodeSelector={HOST: "n3"})),
    "another unique label": lambda: three(wanting("instance", "NotIn", "i-n3")),
    "name in affinity": lambda: three(pod("waits", affinity={"nodeAffinity": {REQUIRED: by_name("n3")}})),
    "name in a template": lambda: three(build.workload("db", 0, nodeName="n3")),
    "nomination": lambda: three(pod("waits", nominated="n3")),
    "local volume": lambda: three(volume(nodeAffinity={"required": by_name("n3")})),
    "attach limit": lambda: three(
        build.manifest("CSINode", "n3", "storage.k8s.io/v1", spec={"drivers": [{"name": "disks"}]})
    ),
    "rule on the pool": lambda: three(build.taint_rule("one", "repair:NoSchedule", pool="n3")),
    "rule on the held device": lambda: three(build.taint_rule("all", "x:NoSchedule", device="gpu-1"), held=1),
    "slice by selector": lambda: three(build.resource_slice("far", 1, nodeSelector=by_name("n3"))),
    "shared claim": lambda: three(pod("waits", claims=["of-n3"])),
    "edited": lambda: three().cordon("n3"),
    "different before the edit": lambda: three(taints=["repair:NoSchedule"]).untaint("n3", "repair"),
}


@pytest.mark.parametrize("case", APART)
def test_what_sets_one_node_apart(case):
    assert alike(APART[case]()) == [["n1", "n2"]]


@pytest.mark.parametrize(
    "reader",
    [
        wanting("rank", "Gt", "0"),
        build.claim("c", constraints=[{"distinctAttribute": f"{GPU}/uuid"}]),
        build.claim("c", build.exactly(selectors=build.selectors(f'device.attributes["{GPU}"].uuid > "m"'))),
        build.claim("c", build.exactly(selectors=build.selectors(f'size(device.attributes["{GPU}"]) > 1'))),
    ],
)
def test_a_unique_value_counts_once_something_reads_it(reader):
    assert alike(three(reader)) == []


def test_a_pod_that_the_question_names_sets_its_node_apart():
    assert alike(three(), asked={"pods": ["default/on-n3"]}) == [["n1", "n2"]]


def zoned(*extra):
    zones = dict(zip(["n1", "n2", "n3", "n4", "n5"], ["east", "east", "west", "west", "north"], strict=True))
    spreads = pod("waits", topologySpreadConstraints=[build.spread("web")])
    machines = [each for name, zone in zones.items() for each in machine(name, zone=zone)]
    return pf.from_objects([build.device_class(), spreads, *machines, *extra])


def test_zones_are_alike_as_wholes_and_nodes_within_their_zone():
    assert sweep(zoned(), lose="zone").select("zone", "same_as").rows() == [
        ("east", None),
        ("north", None),
        ("west", 0),
    ]
    assert alike(zoned()) == [["n1", "n2"], ["n3", "n4"]]
    disk = volume()
    disk["metadata"]["labels"] = {ZONE: "north__west"}
    assert alike(zoned(disk), {"east": ["n1", "n2"], "west": ["n3", "n4"]}) == []


def test_a_shared_row_has_its_own_names():
    cluster = three(*(pod(f"bare-{n}", "100m", on=f"n{n}") for n in "123"))
    frame = sweep(cluster, lose="node")
    assert frame["same_as"].to_list() == [None, 0, 0]
    assert frame["newly_unplaced"].to_list() == [[f"default/on-n{n}"] for n in "123"]
    assert "Emptying n3 deletes 1 ownerless pod (default/bare-3)" in frame["caveats"][2][0]
    assert frame.drop("same_as").equals(sweep(cluster, lose="node", reuse=False).drop("same_as"))


def test_a_node_called_like_a_word_of_the_answer_leaves_the_words_alone():
    cluster = pf.from_objects([*map(node, ("all", "fit", "together")), pod("p1"), pod("p2")])
    frame = sweep(cluster, lose="node")
    assert frame["summary"].to_list() == ["Both pending pods fit together."] * 3


def test_only_what_is_shared_is_solved_and_a_failure_is_not_shared(monkeypatch):
    solved, run = [], Job.run

    def failing_once(job, steps):
        solved.append(steps[0].value)
        return run(job, steps) if len(solved) > 1 else "The worker died."

    monkeypatch.setattr(Job, "run", failing_once)
    frame = sweep(three(), drain="node")
    assert solved == ["n1", "n2"]
    assert frame.select("same_as", "error").rows() == [(None, "The worker died."), (None, None), (1, None)]


def test_own_what_ifs_share_too():
    cluster = three()
    what_ifs = [
        cluster.drain("n1"),
        cluster.drain("n2"),
        cluster.remove_nodes("n3"),
        *[cluster.cordon("n1")] * 2,
    ]
    assert sweep(cluster, what_ifs=what_ifs)["same_as"].to_list() == [None, 0, None, None, 3]


@pytest.mark.parametrize("question", [pf.simulate, lambda cluster: cluster.nodes["node"][0]])
def test_a_question_that_may_read_names_is_asked_every_time(question):
    assert sweep(three(), question, lose="node")["same_as"].null_count() == 3


def with_clones(seed):
    """Each node gets a copy, with copies of its slices, its pods and their claims. Other objects stay as they are."""
    objects, random = random_cluster(seed, nodes=(2, 3), pending=(2, 4)), Random(seed)
    for resident in (o for o in objects if o["kind"] == "Pod" and o["spec"].get("nodeName")):
        if random.random() < 0.7:
            owned(resident, random.choice(["web", "db"]))
    for name in [o["metadata"]["name"] for o in objects if o["kind"] == "Node"]:
        own = [
            o
            for o in objects
            if o["metadata"]["name"] == name
            or (o["kind"] != "Deployment" and o.get("spec", {}).get("nodeName") == name)
        ]
        claims = {e.get("resourceClaimName") for o in own for e in o["spec"].get("resourceClaims", ())}
        own += [o for o in objects if o["kind"] == "ResourceClaim" and o["metadata"]["name"] in claims]
        names = {o["metadata"]["name"] for o in own} | {
            o["spec"]["pool"]["name"] for o in own if "pool" in o["spec"]
        }
        prefix = random.choice("az")
        objects += json.loads(
            re.sub(f'"({"|".join(map(re.escape, names))})"', rf'"{prefix}\1"', json.dumps(own))
        )
    return pf.from_objects(objects)


def check_shared_rows(cluster, how, question):
    """Returns how many there are."""
    shared = sweep(cluster, question, **{how: "node"}).drop_nulls("same_as")
    for row in shared.iter_rows(named=True):
        what_if = cluster.drain(row["node"]) if how == "drain" else cluster.remove_nodes(row["node"])
        alone = question(what_if)
        assert row.get("verdict") == getattr(alone, "verdict", None)
        assert sum("simulate" not in c for c in row["caveats"]) == sum(
            "simulate" not in c for c in alone.caveats
        )
        assert not any("when simulated" in caveat for caveat in row["caveats"])
        if any("when simulated" in caveat for caveat in alone.caveats):
            assert any("may miss this placement" in caveat for caveat in row["caveats"])
        assert set(what_if.changes[-1].caveats) <= set(row["caveats"])
        if question is pf.place:
            assert (row["placed"], row["optimal"]) == (len(alone.placements), True)
        pending = {pod.name for pod in what_if._snapshot.pending}
        assert set(row["newly_unplaced"]) <= set(row["unplaced"]) <= pending
        rest = sorted(pending - set(row["unplaced"]))
        assert len(rest) == row["placed"]
        if not any(pod.nominated for pod in what_if._snapshot.pending):
            assert pf.check(what_if, pods=rest).verdict == "feasible"
    return len(shared)


SEEDS = range(0, 60, 20)


@pytest.mark.parametrize("first", SEEDS)
def test_against_solving_each_on_random_clusters(first):
    shared = 0
    for seed in range(first, first + SEEDS.step):
        shared += check_shared_rows(
            with_clones(seed), ("lose", "drain")[seed % 2], (pf.place, pf.check)[seed % 3 == 0]
        )
    assert shared >= SEEDS.step


def test_against_solving_each_on_generated_clusters():
    clusters = (pf.generate(seed, nodes=12, zones=1, utilisation=0.25, pending=4) for seed in range(3))
    assert sum(check_shared_rows(cluster, "lose", pf.place) for cluster in clusters) >= 3


def test_the_trace_has_27_kinds_of_node_to_lose(shared):
    classes = alike(from_store(trace_store(shared)))
    assert 1523 - sum(len(names) - 1 for names in classes) == 27
