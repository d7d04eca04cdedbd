"""`nodes_to_add`: catalogs, NodePools, what a new node brings, Karpenter's method, and the answer's views."""

import json

import polars as pl
import pytest
import yaml
from typer.testing import CliRunner

import podfit as pf
from podfit.cli import app
from tests.support import build, queues
from tests.support.build import HOST, ZONE

TYPE, POOL, GPU = "node.kubernetes.io/instance-type", "karpenter.sh/nodepool", "nvidia.com/gpu"
ARCH, CAPACITY = "kubernetes.io/arch", "karpenter.sh/capacity-type"
SIZES = pl.DataFrame({"name": ["small", "large"], "cpu": [4, 16], "price": [0.1, 0.7]})


def ask(*objects, catalog=SIZES, **options):
    return pf.nodes_to_add(pf.from_objects(list(objects)), catalog, **options)


def bought(answer):
    return sorted(answer.nodes.select("type", "zone", "count").rows(), key=str)


def pool(name="main", requirements=(), taints=(), labels=None, **spec):
    wanted = [{"key": key, "operator": operator, "values": values} for key, operator, *values in requirements]
    node_class = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
    body = {"requirements": wanted, "taints": list(map(build.taint, taints)), "nodeClassRef": node_class}
    template = {"metadata": {"labels": labels or {}}, "spec": body}
    return build.manifest("NodePool", name, "karpenter.sh/v1", spec={"template": template, **spec})


def test_it_beats_karpenter_whose_claims_grow_to_the_largest_type():
    answer = ask(build.workload("web", 3, cpu=4))
    assert bought(answer) == [("small", None, 3)]
    # Three times the float 0.1 is not 0.3.
    assert (answer.cost, answer.lower_bound, answer.baseline_cost, answer.optimal) == (0.3, 0.3, 0.7, True)
    assert answer.summary.startswith("With 3 new nodes at a cost of 0.3, all 3 pending pods fit.")
    assert pf.check(answer.cluster).verdict == "feasible"


def test_karpenter_takes_the_heaviest_pool_whatever_it_costs():
    pools = pool("dear", [(TYPE, "In", "large")], weight=10), pool("cheap", [(TYPE, "In", "small")])
    answer = ask(*pools, build.pod("a"))
    assert (answer.nodes["pool"].to_list(), answer.cost, answer.baseline_cost) == (["cheap"], 0.1, 0.7)


def test_karpenter_spreads_claims_over_zones():
    nodes = [build.node(f"n-{zone}", cpu=0, zone=zone) for zone in "abc"]
    answer = ask(*nodes, build.workload("web", 6, topologySpreadConstraints=[build.spread("web")]))
    assert bought(answer) == [("small", zone, 1) for zone in "abc"]
    assert (answer.baseline_cost, answer.optimal) == (0.3, True)


@pytest.mark.parametrize("pods", [[], [build.pod("a")]])
def test_no_node_is_added_where_all_fits(pods):
    answer = ask(build.node("n"), *pods)
    assert (answer.verdict, answer.cost, answer.optimal, answer.commands) == ("feasible", 0, True, [])
    assert answer.nodes.columns == ["type", "zone", "count", "price", "pool", "like"]
    assert "No new node is needed" in answer.summary


def test_a_new_node_pays_for_its_daemon_sets():
    answer = ask(build.workload("agent", kind="DaemonSet"), build.workload("web", 1, cpu=4))
    assert (bought(answer), answer.optimal) == ([("large", None, 1)], True)


def test_a_type_is_not_dropped_for_one_that_lacks_what_only_a_daemon_set_needs():
    catalog = pl.DataFrame(
        {"name": ["lean", "fat"], "cpu": [4, 4], "memory": ["1Gi", "8Gi"], "price": [1, 2]}
    )
    answer = ask(build.workload("agent", kind="DaemonSet", memory="2Gi"), build.pod("p"), catalog=catalog)
    assert bought(answer) == [("fat", None, 1)]


def test_a_type_is_not_dropped_for_one_that_cannot_reach_a_shared_device():
    only_large = {
        "nodeSelectorTerms": [{"matchExpressions": [{"key": TYPE, "operator": "In", "values": ["b"]}]}]
    }
    objects = (
        build.resource_slice("fabric", 1, nodeSelector=only_large),
        build.device_class(),
        build.claim("c"),
    )
    catalog = pl.DataFrame({"name": ["a", "b"], "cpu": [4, 4], "price": [1, 2]})
    assert bought(ask(*objects, build.pod("p", claims=["c"]), catalog=catalog)) == [("b", None, 1)]


def test_a_new_type_pays_for_the_static_pods_of_every_node():
    proxy = build.pod("proxy-n", on="n")
    proxy["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "x"}
    assert bought(ask(build.node("n"), proxy, build.pod("a", cpu=4))) == [("large", None, 1)]


def test_a_new_node_is_an_empty_domain_of_a_spread():
    web = build.workload("web", 6, topologySpreadConstraints=[build.spread("web", HOST)])
    answer = ask(build.node("full", cpu=0), web)
    assert (bought(answer), answer.optimal) == ([("small", None, 6)], True)


def test_devices_are_copied_from_a_node_of_the_type_and_the_edit_can_be_repeated():
    objects = [build.node("g", zone="a", labels={TYPE: "large"}), build.resource_slice("g", 2)]
    objects += [build.device_class(), build.claim_template("gpu"), build.workload("ml", 5, templates=["gpu"])]
    answer = ask(*objects)
    assert (bought(answer), answer.optimal, len(answer.devices)) == ([("large", "a", 2)], True, 5)
    names = {"cluster": pf.from_objects(objects)}
    exec(answer.cluster.changes.python, names)
    assert names["cluster"].nodes.equals(answer.cluster.nodes)
    assert names["cluster"].devices.equals(answer.cluster.devices)


def test_with_no_catalog_the_smallest_of_the_cluster_s_kinds_is_enough():
    nodes = build.node("big", cpu=64, labels={"pool": "big"}), build.node("small", labels={"pool": "small"})
    running = build.pod("a", cpu=64, on="big"), build.pod("b", cpu=4, on="small")
    answer = ask(*nodes, *running, build.pod("c"), catalog=None)
    assert (bought(answer), answer.cost) == ([("small", None, 1)], 1)


def test_a_copy_in_another_zone_takes_that_zone_s_labels():
    disk = "topology.ebs.csi.aws.com/zone"
    gpu = build.node("g", zone="a", labels={disk: "a", "rack": "1", "pool": "g"}, extra={GPU: "1"})
    pod = build.pod("p", extra={GPU: "1"}, nodeSelector={ZONE: "b"})
    answer = ask(gpu, build.node("c", zone="b", labels={disk: "b"}), pod, catalog=None)
    labels = answer.cluster._snapshot.node_by_name["new-g-b.1"].labels
    assert labels == {HOST: "new-g-b.1", ZONE: "b", disk: "b", "pool": "g"}


def test_surviving_a_zone_needs_room_in_two():
    answer = ask(build.node("n", zone="a"), build.node("m", cpu=0, zone="b"), build.pod("p"), survive="zone")
    assert (bought(answer), answer.optimal) == ([("small", "b", 1)], True)
    assert set(pf.sweep(answer.cluster, pf.check, lose="zone")["verdict"]) == {"feasible"}


def test_one_zone_cannot_survive_its_loss():
    answer = ask(build.node("n", zone="a"), build.pod("p"), survive="zone")
    assert (answer.verdict, answer.cost, answer.unplaced) == ("infeasible", None, ["default/p"])
    assert "after the loss of `a`" in answer.summary


def test_a_node_pool_gives_its_requirements_labels_and_taints():
    rules = [("size", "Gte", "2"), (ZONE, "In", "z"), ("team", "In", "ml", "web")]
    catalog = SIZES.with_columns(labels=pl.Series(["size=1", "size=2"]))
    main = pool(requirements=rules, taints=["own:NoSchedule"], labels={"tier": "x"})
    pod = build.pod("p", nodeSelector={"team": "web", "tier": "x"}, tolerations=[{"operator": "Exists"}])
    answer = ask(main, pod, catalog=catalog)
    assert bought(answer) == [("large", "z", 1)]
    claim = yaml.safe_load(answer.commands[0].split("\n", 1)[1].rpartition("EOF")[0])
    assert claim["metadata"] == {"generateName": "main-", "labels": {"tier": "x", POOL: "main"}}
    wanted = {each["key"]: each["values"] for each in claim["spec"]["requirements"]}
    assert wanted.items() >= {TYPE: ["large"], ZONE: ["z"], "team": ["web"]}.items()
    assert "own" in repr(ask(main, build.pod("intolerant"), catalog=catalog))


def test_a_requirement_that_the_catalog_cannot_answer_is_a_caveat():
    answer = ask(pool(requirements=[("kubernetes.io/arch", "In", "amd64")]), build.pod("p"))
    assert "unchecked-requirement" in [caveat.code for caveat in answer.caveats]
    assert f"fits, if these types meet their NodePool's requirement on `{ARCH}`." in answer.summary
    assert "amd64" in answer.commands[0]


@pytest.mark.parametrize(("limits", "nodes"), [({"nodes": 2}, [("large", None, 1)]), ({"cpu": "15"}, [])])
def test_a_node_pool_s_limits_count_today_s_nodes(limits, nodes):
    answer = ask(pool(limits=limits), build.node("n", labels={POOL: "main"}), build.workload("web", 4, cpu=4))
    assert bought(answer) == nodes
    assert (
        nodes
        or "`main` has room for 11 more cpu. Raise that limit from 15 to 16, and 3 new" in answer.summary
    )
    assert nodes or "cannot make all fit within the NodePools' limits" in pf.report(
        answer._cluster, format="markdown"
    )


def test_it_says_which_pod_no_node_takes_and_why():
    answer = ask(build.pod("huge", cpu=32), build.pod("fine"))
    assert (answer.verdict, answer.unplaced, answer.lower_bound) == ("infeasible", ["default/huge"], None)
    assert "it needs 32, and the whole node has 16" in repr(answer)


def test_the_column_arch_is_the_label():
    catalog = SIZES.with_columns(arch=pl.Series(["arm64", "x86_64"]))
    answer = ask(pool(requirements=[(ARCH, "In", "amd64")]), build.pod("p"), catalog=catalog)
    assert bought(answer) == [("large", None, 1)]


def test_an_architecture_that_the_cluster_lacks_is_a_caveat():
    for arch, is_new in (("amd64", True), ("arm64", False)):
        node = build.node("n", cpu=0, labels={ARCH: arch})
        answer = ask(node, build.pod("p"), catalog=SIZES.with_columns(arch=pl.lit("arm64")))
        assert ("new-architecture" in [caveat.code for caveat in answer.caveats]) == is_new


@pytest.mark.parametrize(
    ("requirement", "selector"),
    [
        ((CAPACITY, "In", "spot", "on-demand"), {CAPACITY: "spot"}),
        ((CAPACITY, "NotIn", "on-demand"), {}),
        (("team", "In", "ml", "web"), {"team": "web"}),
        (("team", "Exists"), {"team": "web"}),
        (("team", "Exists"), {}),
        (("team", "NotIn", "hr"), {"team": "web"}),
        (("team", "DoesNotExist"), {CAPACITY: "on-demand"}),
    ],
)
@pytest.mark.parametrize("has_model", [False, True])
def test_a_pool_gives_an_open_label_the_value_that_a_pod_selects(requirement, selector, has_model):
    labels = {
        TYPE: "small",
        POOL: "main",
        CAPACITY: "on-demand" if CAPACITY in requirement and selector else "spot",
    }
    labels |= {"team": "ml"} if "DoesNotExist" not in requirement else {}
    nodes = [build.node("n", cpu=0, labels=labels)] * has_model
    answer = ask(pool(requirements=[requirement]), *nodes, build.pod("p", nodeSelector=selector))
    assert bought(answer) == [("small", None, 1)]


def test_a_label_that_the_catalog_states_keeps_its_price():
    catalog = SIZES.with_columns(labels=pl.Series([f"{CAPACITY}=spot", f"{CAPACITY}=on-demand"]))
    answer = ask(pool(), build.pod("p", nodeSelector={CAPACITY: "on-demand"}), catalog=catalog)
    assert bought(answer) == [("large", None, 1)]


def test_each_node_group_of_a_type_can_grow():
    nodes = [build.node(name, cpu=0, labels={TYPE: "small", "pool": name}) for name in "ab"]
    answer = ask(*nodes, *(build.pod(name, nodeSelector={"pool": name}) for name in "ab"))
    assert (answer.cost, sorted(answer.nodes["like"])) == (0.2, ["a", "b"])


def test_a_new_type_is_in_its_zone_s_region():
    region = {"topology.kubernetes.io/region": "r"}
    answer = ask(build.node("n", cpu=0, zone="a", labels=region), build.pod("p", nodeSelector=region))
    assert bought(answer) == [("small", "a", 1)]


def test_karpenter_keeps_room_for_a_pending_daemon_set_pod():
    answer = ask(build.node("n"), build.workload("agent", kind="DaemonSet"), build.pod("p", cpu=4))
    assert answer.baseline_cost == 0.7


@pytest.mark.parametrize(
    ("spec", "catalog", "words"),
    [
        ({"memory": "1Gi"}, SIZES, "no type states `memory`"),
        ({"nodeSelector": {ZONE: "a"}}, SIZES, f"no type states the label `{ZONE}`"),
        ({}, None, "no type of node is on offer"),
    ],
)
def test_the_summary_says_what_the_catalog_leaves_out(spec, catalog, words):
    assert words in ask(build.pod("p", **spec), catalog=catalog).summary


def test_a_limit_is_not_blamed_where_raising_it_would_not_help():
    web = build.workload("web", 2, affinity={"podAntiAffinity": build.pod_term("web", ZONE)})
    answer = ask(pool(requirements=[(ZONE, "In", "a")], limits={"cpu": "4"}), web)
    assert (answer.verdict, "limit" in answer.summary) == ("infeasible", False)


def test_nothing_pending_takes_no_time():
    answer = ask(build.node("n"), timeout=0)
    assert (answer.verdict, answer.cost, answer.optimal) == ("feasible", 0, True)


@pytest.mark.parametrize(
    ("size", "verdict", "words"), [(2, "feasible", "2 `small`"), (3, "infeasible", "needs 12 cpu")]
)
def test_a_queued_job_gets_nodes_of_its_flavor_within_its_quota(size, verdict, words):
    node = build.node("n", cpu=1, labels={TYPE: "small", "tier": "x"})
    kueue = queues.flavor("f", {"tier": "x"}), *queues.queue("q", queues.cpus(f=8))
    answer = ask(node, *kueue, queues.job("j", size, 4), pods="default/j")
    assert answer.verdict == verdict
    assert words in repr(answer)


def test_a_type_is_not_dropped_for_one_that_another_flavor_pays_for():
    flavors = [queues.flavor(name, {TYPE: name}) for name in "ab"]
    jobs = queues.job("j", 1, 4), queues.job("k", 1, 4)
    catalog = pl.DataFrame({"name": ["a", "b"], "cpu": [4, 4], "price": [1, 2]})
    queue = queues.queue("q", queues.cpus(a=4, b=4))
    assert ask(*flavors, *queue, *jobs, catalog=catalog, pods=["default/j", "default/k"]).cost == 3


def test_a_new_type_pays_for_a_daemon_set_that_selects_the_cluster_s_architecture():
    agent = build.workload("agent", kind="DaemonSet", nodeSelector={ARCH: "amd64"})
    answer = ask(build.node("n", labels={ARCH: "amd64"}), agent, build.pod("p", cpu=4))
    assert bought(answer) == [("large", None, 1)]
    assert "assumed-architecture" in [caveat.code for caveat in answer.caveats]


@pytest.mark.parametrize(
    ("label", "wanted", "expected"),
    [
        ("nvidia.com/gpu.deploy.driver", {GPU: "1"}, "large-gpu"),
        ("nvidia.com/gpu.deploy.driver", {}, "small"),
        ("karpenter.k8s.aws/instance-family", {GPU: "1"}, "small-gpu"),
    ],
)
def test_a_new_type_pays_for_the_daemon_sets_that_an_operator_s_label_brings(label, wanted, expected):
    catalog = pl.DataFrame(
        {"name": ["small", "small-gpu", "large-gpu"], "cpu": [4, 4, 8], GPU: [0, 1, 1], "price": [1, 2, 3]}
    )
    nodes = build.node("g", 1, labels={label: "true"}, extra={GPU: "1"}), build.node("c", 1)
    driver = build.workload("driver", kind="DaemonSet", nodeSelector={label: "true"})
    answer = ask(*nodes, driver, build.pod("p", cpu=4, extra=wanted), catalog=catalog)
    assert bought(answer) == [(expected, None, 1)]


def test_a_label_that_a_pod_selects_too_is_not_supposed():
    only = {"nodeSelector": {"example.com/model": "h100"}}
    node = build.node("n", 1, labels=only["nodeSelector"])
    assert (
        ask(node, build.workload("agent", kind="DaemonSet", **only), build.pod("p", **only)).verdict
        == "infeasible"
    )


def test_no_time_gives_unknown():
    answer = ask(build.pod("a"), timeout=0)
    assert (answer.verdict, answer.cost, answer.optimal) == ("unknown", None, False)


@pytest.mark.parametrize(
    "text",
    [
        'name,cpu,price\nsmall,4,$0.10\nlarge,16,"$1,250.50"\n',
        "\ufeffPrices in July\r\n\r\nType;;CPU;Price;\r\nsmall;;4;0,10 €;\r\nlarge;;16;1.250,50 €;\r\n",
        "Prices,,,\nname,cpu,price,\nsmall,4,USD 0.1/hr,\nlarge,16,USD 1 250.5/hr,\n,,,\n",
        "Prices,exported on,2026-07-01\nname,cpu,price\nsmall,4,0.1\nlarge,16,1250.5\n",
        "Prices, July\nname;cpu;price\nsmall;4;0,10\nlarge;16;1250,50\n",
        "name\tcpu\tprice\nsmall\t4\t1e-1\nlarge\t16\t1'250.5\n",
    ],
)
def test_price_lists_as_people_export_them(text, tmp_path):
    (tmp_path / "prices.csv").write_bytes(text.encode())
    answer = ask(build.pod("a", cpu=16), build.pod("b"), catalog=tmp_path / "prices.csv")
    assert answer.nodes.select("type", "price").rows() == [("large", 1250.5), ("small", 0.1)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name;cpu;price\na;4;1,250\n", "ambiguous"),
        ("name;cpu;price\na;4;0,25\nb;4;0.5\n", "decimal point in line 3, and with a comma in line 2"),
        ("name,cpu,price\na,4,$1\nb,4,€2\n", "different currencies"),
        *(
            (f"name,cpu,price\na,4,{price}\n", "line 2.*not a price")
            for price in ("", "n/a", "0", "-1", "(1)", "1.5k")
        ),
        ("name,cpu,usd\na,4,1\n", "no column for the price"),
        ("name,cpu,price\na,4,1\na,4,2\n", "also in line 2"),
        ("name,cpu,price\n", "no node type"),
    ],
)
def test_a_bad_price_list_names_the_cause(text, words, tmp_path):
    (tmp_path / "prices.csv").write_text(text, encoding="utf-8")
    with pytest.raises(pf.InputError, match=words):
        ask(build.pod("a"), catalog=tmp_path / "prices.csv")


@pytest.mark.parametrize("options", [{"survive": "rack"}, {"survive": "zone"}, {"catalog": 3}])
def test_bad_arguments(options):
    with pytest.raises(pf.InputError):
        ask(build.pod("a"), **options)


def test_it_works_in_sweeps_and_reports():
    cluster = pf.from_objects([build.node("n", zone="a"), build.workload("web", 1, cpu=4)])
    frame = pf.sweep(cluster, pf.nodes_to_add, replicas={"default/web": [1, 3]}, catalog=SIZES)
    assert frame.select("verdict", "cost").rows() == [("feasible", 0), ("feasible", 0.2)]
    answer = pf.nodes_to_add(cluster.scale("default/web", 3), SIZES)
    assert "Karpenter's method" in json.dumps(answer.chart("cost").to_dict())
    assert "Which cheapest new nodes" in pf.report([answer], format="markdown")


def test_the_command_maps_columns(tmp_path):
    (tmp_path / "c.csv").write_text("sku,cpu,ram,usd,disk\na,4,8,1,hdd\nb,4,8,2,ssd\n")
    (tmp_path / "p.json").write_text(json.dumps(build.pod("p", memory="8Gi", nodeSelector={"disk": "ssd"})))
    flags = [
        "--json",
        "--column",
        "name=sku",
        "--column",
        "price=usd",
        "--column",
        "memory=ram:Gi",
        "--label",
        "disk=disk",
    ]
    result = CliRunner().invoke(
        app, ["add", str(tmp_path / "p.json"), "--catalog", str(tmp_path / "c.csv"), *flags]
    )
    assert (result.exit_code, json.loads(result.stdout)["cost"]) == (0, 2)
