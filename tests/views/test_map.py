"""The map is true: it agrees with the frames, with `fit`, and with a count made from the manifests."""

import re
from collections import Counter, defaultdict
from random import Random

import pytest

import podfit as pf
from podfit.views.answer import blocks_of
from podfit.views.blocks import Picture
from podfit.views.charts.groups import UNPLACED
from podfit.views.charts.map.chart import map_chart
from podfit.views.charts.plot import FOUND, PAGE_WIDTH
from podfit.views.frames.overview import cluster_pictures
from podfit.views.nodes import stacks
from podfit.views.nodes.scene import Scene
from tests.support import build
from tests.support.random_clusters import DEVICES, random_cluster

GPU = "nvidia.com/gpu"
HELD = ("in use", "newly placed")


def map_of(subject):
    is_cluster = isinstance(subject, pf.Cluster)
    blocks = cluster_pictures(subject._snapshot) if is_cluster else blocks_of(subject)
    first = next(block for block in blocks if isinstance(block, Picture))
    assert first.title.startswith("Map of the")
    return first.draw()


def rows(chart, group=None):
    return [row for layer in chart.draw(group, PAGE_WIDTH).spec["layer"] for row in layer["data"]["values"]]


def cells(chart, group=None):
    """The marks of the GPUs, without those of cpu or memory."""
    return [
        row for row in rows(chart, group) if "amount" in row and re.search(r"\d GPUs? ", row["about"] + " ")
    ]


def totals(marks, *fields):
    sums = defaultdict(float)
    for mark in marks:
        sums[tuple(mark[name] for name in fields) if fields[1:] else mark[fields[0]]] += mark["amount"]
    return {key: round(amount, 6) for key, amount in sums.items()}


def words(chart, group=None):
    return " ".join(row["text"] for row in rows(chart, group) if "text" in row)


def halves(node, cards):
    """Each card can be had whole, or as two halves."""

    def counters(*names):
        return {name: {"value": "1"} for name in names}

    devices = [
        build.device(
            f"gpu-{card}-{name}",
            model,
            consumesCounters=[{"counterSet": f"c{card}", "counters": counters(*name)}],
        )
        for card in range(cards)
        for name, model in (("lr", "whole"), ("l", "half"), ("r", "half"))
    ]
    sets = [{"name": f"c{card}", "counters": counters("l", "r")} for card in range(cards)]
    return build.resource_slice(node, devices, sharedCounters=sets)


def gpu_cluster(seed):
    """Nodes with a device plugin, with DRA or with divisible cards. Also returns each node's and each pod's GPUs."""
    random, sizes, asks = Random(seed), {}, {}
    objects = [build.device_class()]
    for index in range(random.randint(3, 6)):
        name, count, way = f"n{index}", random.choice([2, 4, 8]), random.choice(["plugin", "dra", "halves"])
        way = way if index else "halves"
        taints = ["repair:NoSchedule"] * (random.random() < 0.2)
        extra, sizes[name] = {GPU: str(count)} if way == "plugin" else {}, count
        objects.append(
            build.node(
                name, 8, zone=f"z{index % 2}", extra=extra, taints=taints, unschedulable=random.random() < 0.1
            )
        )
        if way == "dra":
            devices = [
                build.device(f"g{n}", taints=["x:NoSchedule"] * (random.random() < 0.2)) for n in range(count)
            ]
            objects.append(build.resource_slice(name, devices))
        objects += [halves(name, count)] * (way == "halves")
    for index in range(random.randint(4, 9)):
        count, model = random.randint(1, 4), random.choice([None, "H100", "half", "whole"])
        name = f"p{index}-{model}".lower()
        asks[f"default/{name}"], cpu = count / (2 if model == "half" else 1), random.choice([1, 2, 5])
        if model:
            objects += [
                build.claim(name, build.exactly("gpu", count, model)),
                build.pod(name, cpu, claims=[name]),
            ]
        else:
            objects.append(build.pod(name, cpu, extra={GPU: str(count)}))
    return pf.from_objects(objects), sizes, asks


@pytest.mark.parametrize("seed", range(24))
def test_the_map_agrees_with_the_manifests_the_frames_and_fit(seed):
    cluster, sizes, asks = gpu_cluster(seed)
    cluster = cluster.bind(pf.simulate(cluster, pods=list(asks)[:3], preemption=False))
    answer = pf.simulate(cluster, preemption=False)
    drawn, after = [cell for cell in cells(map_of(answer)) if cell["node"]], cluster.bind(answer)

    assert totals(drawn, "node") == sizes
    running = cluster.pods.filter(state="running").select("pod", "node").rows()
    expected = {(pod, node, "in use"): asks[pod] for pod, node in running}
    expected |= {
        (pod, node, "newly placed"): asks[pod] for pod, node in answer.placements.select("pod", "node").rows()
    }
    assert totals([cell for cell in drawn if cell["kind"] in HELD], "pod", "node", "kind") == expected

    by_node = defaultdict(float, totals(drawn, "node", "kind"))
    halved = {node for pod, node, _ in expected if "half" in pod}
    for node, free, tainted in after.nodes.select("node", "gpus_free", "gpus_tainted").rows():
        if node not in halved:
            assert (by_node[node, "free"] + by_node[node, "unusable"], by_node[node, "tainted"]) == (
                free,
                tainted,
            )

    if answer.unplaced:
        assert not any(cell["kind"] == "free" for cell in drawn), "the scheduler would have used it"
        assert f"{sum(map(asks.get, answer.unplaced)):g} GPU" in words(map_of(answer))
    if waiting := cluster.pods.filter(state="pending")["pod"].to_list():
        fitting = {node for pod in waiting for node in pf.fit(cluster, pod).feasible_nodes}
        assert {cell["node"] for cell in cells(map_of(cluster)) if cell["kind"] == "free"} == fitting


@pytest.mark.parametrize("seed", range(30))
def test_every_feature_of_devices_adds_up_to_the_frames_gpus(seed):
    cluster = pf.from_objects(random_cluster(seed, features=DEVICES))
    answer = pf.simulate(cluster, preemption=False)
    drawn = [cell for cell in cells(map_of(answer)) if cell["node"] and "the pool" not in cell["about"]]
    after = cluster.bind(answer).nodes
    assert totals(drawn, "node") == dict(after.filter(after["gpus"] > 0).select("node", "gpus").rows())
    held = totals([cell for cell in drawn if cell["kind"] in HELD], "node")
    for node, gpus, free, tainted in after.select("node", "gpus", "gpus_free", "gpus_tainted").rows():
        assert held.get(node, 0) <= gpus - free - tainted
        assert bool(held.get(node)) == (gpus > free + tainted)


def fragmented(count, **node):
    """Every node has 8 GPUs, of which the n-th has n % 8 + 1 in use. A pod of 8 waits."""
    nodes = [build.node(f"n{n}", 64, zone=f"z{n % 3}", extra={GPU: "8"}, **node) for n in range(count)]
    pods = [build.pod(f"p{n}", on=f"n{n}", extra={GPU: str(n % 8 + 1)}) for n in range(count)]
    return pf.from_objects([*nodes, *pods, build.workload("big", 2, extra={GPU: "8"})])


def test_a_waiting_pod_is_to_the_scale_of_the_holes_and_the_tooltip_says_why_they_are_unusable():
    drawn = cells(map_of(fragmented(8)))
    assert totals(drawn, "kind") == {"in use": 36, "unusable": 28, "pending": 16}
    assert len({(round(cell["x2"] - cell["x"]), round((cell["y2"] - cell["y"]) / 4)) for cell in drawn}) == 1
    hole = next(cell["about"] for cell in drawn if (cell["node"], cell["kind"]) == ("n2", "unusable"))
    assert "it needs 8, with 5 of 8 free" in hole


def test_a_large_map_keeps_every_size_of_hole_and_finds_every_name():
    chart = map_of(fragmented(1200))
    drawn = cells(chart)
    assert len(drawn) < 400
    assert totals(drawn, "kind") == {"in use": 150 * 36, "unusable": 150 * 28, "pending": 16}
    assert all(any(f"each with {n} GPUs unusable" in cell["about"] for cell in drawn) for n in range(2, 8))
    figures, places = chart.figures(), chart.places
    named = {
        group: {row["node"] for layer in spec["layer"] for row in layer["data"]["values"] if "text" in row}
        for group, (spec, _) in figures.items()
    }
    for n in range(1200):
        path = places[f"n{n}"].path
        assert places[f"default/p{n}"].path == path
        assert f"n{n}" in named[path[-1]]
        assert all(inner in figures[outer].groups for outer, inner in zip([None, *path], path, strict=False))


def test_find_opens_the_group_and_takes_short_names():
    cluster = fragmented(40)
    spec = cluster.chart(find="p7").to_dict(validate=False)
    assert spec["title"]["subtitle"] == ["default/p7 is on n7"]
    assert spec["title"]["text"].startswith("13 nodes in z1")
    assert spec["params"][0]["name"] == FOUND
    assert spec["params"][0]["value"][:2] == ["default/p7", "n7"]
    assert cluster.chart(find="default/big").title["subtitle"] == [
        "default/deployment/big has 2 pending pods"
    ]
    with pytest.raises(pf.InputError, match="no node, pod or workload 'n77'"):
        cluster.chart(find="n77")
    with pytest.raises(pf.InputError, match="width must be"):
        cluster.chart(width=100)
    twins = pf.from_objects([build.node("a"), build.pod("p", on="a"), build.pod("p", on="a", namespace="ml")])
    with pytest.raises(pf.InputError, match="could be 'default/p' or 'ml/p'"):
        twins.chart(find="p")
    assert pf.check(cluster).chart("utilisation", find="n7").title["text"].startswith("Requests on 13 nodes")


def test_racks_hold_their_nodes_and_can_be_opened():
    nodes = [
        build.node(f"n{n}", zone="z", labels={"example.com/rack": str(n // 10)}, extra={GPU: "1"})
        for n in range(40)
    ]
    chart = map_of(pf.from_objects(nodes))
    assert list(chart.figures()) == [None, *(f"z / rack {n}" for n in range(4))]
    assert totals(cells(chart, "z / rack 2"), "node").keys() == {f"n{n}" for n in range(20, 30)}


def test_slices_of_a_card_share_its_cell_and_half_a_card_does_not_serve_a_whole():
    given = [build.node("a"), build.device_class(), halves("a", 1)]
    for name in ("half", "whole"):
        given += [build.claim(name, build.exactly("gpu", 1, name)), build.pod(name, claims=[name])]
    cluster = pf.from_objects(given)
    used, rest = (c for c in cells(map_of(cluster.bind(pf.place(cluster, pods="default/half")))) if c["node"])
    assert [(cell["kind"], cell["amount"]) for cell in (used, rest)] == [("in use", 0.5), ("unusable", 0.5)]
    assert used["y2"] == rest["y2"]
    assert used["x2"] <= rest["x"]


def test_a_device_plugins_slices_and_replicas():
    slices = {"nvidia.com/mig-3g.40gb": "2", "nvidia.com/mig-1g.10gb": "1"}
    given = [
        build.node("mig", extra=slices),
        build.node("shared", extra={GPU: "4"}, labels={"nvidia.com/gpu.replicas": "4"}),
        build.pod("small", on="mig", extra={"nvidia.com/mig-3g.40gb": "1"}),
        build.pod("next", extra={"nvidia.com/mig-1g.10gb": "1"}),
    ]
    drawn = cells(map_of(pf.from_objects(given)))
    sevenths = {
        kind: round(7 * n) for kind, n in totals([c for c in drawn if c["node"] == "mig"], "kind").items()
    }
    assert sevenths == {"in use": 3, "unusable": 3, "free": 1}
    assert pf.from_objects(given).nodes["gpus"].to_list() == [0, 4]
    assert ["time-sliced: 4 share a card" in c["about"] for c in drawn if c["node"] == "shared"] == [True] * 4


def test_a_shared_gpu_is_divided_by_the_capacity_that_its_claims_consume():
    device = build.device("g", capacity={"memory": {"value": "80Gi"}}, allowMultipleAllocations=True)
    given = [build.node("a"), build.device_class(), build.resource_slice("a", [device])]
    for name, memory in (("p", "20Gi"), ("q", "40Gi"), ("r", "40Gi")):
        request = build.exactly(capacity={"requests": {"memory": memory}})
        given += [build.claim(name, request), build.pod(name, claims=[name])]
    cluster = pf.from_objects(given)
    answer = pf.simulate(cluster.bind(pf.place(cluster, pods="default/p")))
    assert totals(cells(map_of(answer)), "kind") == {
        "in use": 0.25,
        "newly placed": 0.5,
        "unusable": 0.25,
        "unplaced": 0.5,
    }


def test_the_gpus_of_a_broken_pool_and_those_not_tested_do_not_look_free(monkeypatch):
    broken = pf.from_objects([build.node("a"), build.resource_slice("a", 2, slices=2)])
    assert totals(cells(map_of(broken)), "kind") == {"unusable": 2}
    assert broken.nodes["gpus"].to_list() == [0]
    assert "is incomplete" in words(map_of(broken))
    monkeypatch.setattr(stacks, "_SECONDS_TO_TEST", 0)
    assert totals(cells(map_of(fragmented(1))), "kind") == {"in use": 1, "not tested": 7, "pending": 16}


def test_ranked_alternatives_are_drawn_from_the_smallest_to_the_largest():
    chart = map_of(pf.check(pf.example()))
    assert totals([c for c in cells(chart) if not c["node"]], "kind") == {
        "unplaced": 4,
        "as another choice": 4,
    }
    assert "needs 4 to 8 GPUs" in words(chart)


def two_half_full_nodes(*more):
    nodes = [build.node(name, extra={GPU: "2"}) for name in "ab"]
    cluster = pf.from_objects([*nodes, *(build.workload(name, 1, extra={GPU: "1"}) for name in "xy")])
    cluster = cluster.bind(pf.simulate(cluster))
    assert cluster.nodes["gpus_free"].to_list() == [1, 1]
    return cluster.apply(*more) if more else cluster


def test_moves_new_nodes_and_waves_are_on_the_map():
    cluster = two_half_full_nodes()
    crowded = two_half_full_nodes(build.workload("big", 1, extra={GPU: "2"}))

    room = pf.make_room(crowded)
    ((pod, old, new),) = room.moves.select("pod", "from_node", "node").rows()
    assert totals(cells(map_of(room)), "node", "kind") == {
        (old, "leaving"): 1,
        (old, "newly placed"): 2,
        (new, "in use"): 1,
        (new, "newly placed"): 1,
    }
    assert map_of(room).places[pod].words == f"{pod} leaves {old} for {new}"
    hopeless = pf.make_room(two_half_full_nodes(build.workload("huge", 1, extra={GPU: "3"})))
    assert totals(cells(map_of(hopeless)), "kind") == {"in use": 2, "unusable": 2, "pending": 3}

    fewer = pf.consolidate(cluster)
    (gone,) = fewer.removable_nodes
    assert totals([c for c in cells(map_of(fewer)) if c["node"] == gone], "kind") == {
        "leaving": 1,
        "removed": 1,
    }
    assert fewer.chart().title["text"] == "2 nodes: 1 removed"

    more = pf.nodes_to_add(crowded)
    assert more.chart().title["text"] == "3 nodes: 1 new"
    assert more.placements["node"][0].endswith(".1")
    assert ".1 " in words(map_of(more))
    assert totals(cells(map_of(more)), "node", "kind")[more.placements["node"][0], "newly placed"] == 2

    plan = pf.drain_plan(cluster, ["a", "b"])
    under = {row["x"]: row["text"] for row in rows(map_of(plan)) if row.get("text", "").startswith("wave")}
    names = {row["x"]: row["text"] for row in rows(map_of(plan)) if row.get("text") in ("a", "b")}
    assert {(names[x], note) for x, note in under.items()} == {
        (n, f"wave {w}") for w, n in plan.waves.select("wave", "node").rows()
    }


@pytest.mark.parametrize("surge", [0, 1])
def test_each_wave_has_a_map_of_its_moves(surge):
    plan = pf.drain_plan(two_half_full_nodes(), ["a", "b"], surge, max_nodes=1)
    first = next(block for block in blocks_of(plan) if isinstance(block, Picture))
    for wave, picture in enumerate([first, first.on_request[0]], 1):
        assert picture.title == f"Map of the GPUs in wave {wave}"
        moves = plan.moves.filter(wave=wave).select("pod", "from_node", "node").rows()
        drawn = totals(
            [c for c in cells(picture.draw()) if c["kind"] != "in use" and c["pod"]], "pod", "node", "kind"
        )
        assert moves
        assert drawn.keys() == {
            mark for pod, old, new in moves for mark in [(pod, old, "leaving"), (pod, new, "newly placed")]
        }


@pytest.mark.parametrize("workload", ["serving/inference", "ml/loader", "default/x"])
def test_the_map_of_headroom_has_every_replica_and_no_room_for_the_next(workload):
    cluster = two_half_full_nodes() if workload == "default/x" else pf.example()
    room = pf.headroom(cluster, workload, pods=[])
    chart = map_of(room)
    homes = Counter(place.words.split()[-1] for place in chart.places.values() if " goes to " in place.words)
    assert homes == dict(room.nodes.select("node", "replicas").rows()) != {}
    assert re.search("1 further pod needs [^.]*. Free for it: 0 of", words(chart))


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        (1, {"leaving": 2, "newly placed": 2, "free": 3}),
        (3, {"leaving": 1, "newly placed": 3, "in use": 1, "unusable": 1, "unplaced": 3}),
    ],
)
@pytest.mark.parametrize("by_claim", [False, True])
def test_the_map_of_a_rollout_is_where_it_ends_or_stands_still(gpus, expected, by_claim):
    def web(count, cpu):
        if not by_claim:
            return [build.workload("web", 2, cpu, extra={GPU: str(count)})]
        template = build.claim_template(f"gpus-{count}", build.exactly("gpu", count))
        return [template, build.workload("web", 2, cpu, templates=[f"gpus-{count}"])]

    devices = [build.device_class(), build.resource_slice("a", 5)] * by_claim
    cluster = pf.from_objects(
        [build.node("a", 64, extra={} if by_claim else {GPU: "5"}), *devices, *web(1, 1)]
    )
    cluster = cluster.bind(pf.place(cluster))
    answer = pf.rollout(cluster, *web(gpus, 2))
    assert answer.verdict == ("infeasible" if "unplaced" in expected else "feasible")
    assert totals(cells(map_of(answer)), "kind") == expected


def test_a_loss_that_no_new_nodes_make_up_for_is_drawn_without_the_zone():
    answer = pf.nodes_to_add(pf.example("packed"), survive="zone")
    assert answer.unplaced == ["shop/db-0"]
    assert map_of(answer).draw(None, PAGE_WIDTH).spec["title"]["text"] == "14 nodes: 5 removed"
    assert "Free for it: 0 of" in words(map_of(answer))


def test_room_is_not_called_free_for_a_pod_that_cannot_be_tested():
    scene = Scene(fragmented(1)._snapshot, unplaced=["default/p0"])
    assert totals(cells(map_chart(scene)), "kind") == {"in use": 1, "not tested": 7, "unplaced": 1}


def test_a_cluster_without_gpus_shows_the_scarcer_of_cpu_and_memory():
    given = [
        build.node("a", 4, "16Gi"),
        build.pod("p", 1, on="a", memory="12Gi"),
        build.pod("q", 1, memory="8Gi"),
    ]
    answer = pf.check(pf.from_objects(given))
    bars = {row["kind"]: row["y2"] - row["y"] for row in rows(map_of(answer)) if "amount" in row}
    assert bars["unplaced"] / bars["in use"] == pytest.approx(8 / 12, rel=0.05)
    assert "1 unplaced pod needs 8Gi memory. Free for it: 0 of 16Gi memory." in words(map_of(answer))


def test_many_waiting_pods_say_how_many_are_shown_and_open_as_a_group():
    given = [
        build.node("a", extra={GPU: "1"}),
        *(build.workload(f"w{n}", 30, extra={GPU: "2"}) for n in range(8)),
    ]
    chart = map_of(pf.from_objects(given))
    assert "240 pending pods need 480 GPUs." in words(chart)
    assert "4 others" in words(chart)
    assert "2 shown" in words(chart)
    assert Counter(totals(cells(chart, UNPLACED), "workload").values()) == {60: 8}


def test_enough_free_gpus_in_two_racks_do_not_read_as_a_fit():
    heading = words(map_of(pf.check(pf.example("training"), pods="research/finetune")))
    assert "need 16 GPUs. Free for one at a time: 16 of 88 GPUs, and at most 8 in one rack." in heading


def test_a_tainted_gpu_is_free_for_a_pod_that_tolerates_it():
    devices = [build.device("a", taints=["x:NoSchedule"]), build.device("b", taints=["y:NoSchedule"])]
    claim = build.claim("c", build.exactly(tolerations=[{"key": "x", "operator": "Exists"}]))
    given = [build.node("n"), build.device_class(), build.resource_slice("n", devices), claim]
    answer = pf.fit(pf.from_objects([*given, build.pod("p", claims=["c"])]), "default/p")
    assert totals(cells(map_of(answer)), "kind") == {"free": 1, "tainted": 1, "pending": 1}
    assert answer._cluster.nodes["gpus_tainted"].to_list() == [2]


def test_a_pod_that_dwarfs_every_node_is_cut_off_and_says_so():
    chart = map_of(pf.from_objects([build.node("a", extra={GPU: "2"}), build.pod("p", extra={GPU: "900"})]))
    assert totals(cells(chart), "kind") == {"pending": 6, "unusable": 2}
    assert "900 GPUs, cut off" in words(chart)


def test_a_node_that_is_free_for_a_group_on_the_map_is_not_full_among_the_reasons():
    answer = pf.check(pf.example("training"), pods="research/finetune")
    free = {mark["node"] for mark in cells(map_of(answer)) if mark["kind"] == "free"}
    rules = answer.reasons.group_by("node").agg("rule").rows()
    assert {node for node, own in rules if own == ["GangScheduling"]} == free
    assert len(free) == 2


def test_pods_for_which_make_room_sought_no_place_are_not_called_stranded():
    some_fit = pf.from_objects([build.node("a"), build.workload("web", 2, cpu=3)])
    assert "2 pending pods need" in words(map_of(pf.make_room(some_fit)))
    assert "2 preempted pods need" in words(map_of(pf.make_room(pf.example("fragmented"), allow="preempt")))
