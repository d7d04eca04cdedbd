import json
from random import Random

import pytest

import podfit as pf
from podfit.questions.taints_to_break import search
from podfit.questions.taints_to_break.margin import safe_margin
from tests.support import build
from tests.support.build import node
from tests.support.workloads import allocated, deployed, member, owned, with_metadata

UNREACHABLE = "node.kubernetes.io/unreachable:NoExecute"


def broken(*objects, **options):
    return pf.taints_to_break(pf.from_objects(objects), **options)


def gpu_node(name, models):
    return [
        node(name),
        build.resource_slice(name, [build.device(f"gpu-{i}", m) for i, m in enumerate(models)]),
    ]


def trainer(request, held="gpu"):
    claim = allocated(build.claim("gpu", request), "a", ["gpu-0"], ["train"], held)
    return [build.device_class(), claim, owned(build.pod("train", on="a", claims=["gpu"]), "Job", "train")]


def test_the_fewest_nodes_with_their_taints_and_commands():
    answer = broken(*map(node, "abc"), *deployed("web", "aabbcc"))
    assert (answer.verdict, answer.lost, answer.optimal, answer.survives) == ("feasible", ["a", "b"], True, 1)
    assert answer.taints.select("target", "effect").rows() == [("a", "NoExecute"), ("b", "NoExecute")]
    assert answer.commands == ["kubectl taint nodes a b podfit/lost:NoExecute"]
    assert answer.summary == (
        "Losing 2 nodes (`a` and `b`) evicts 4 pods that cannot all be placed again. Any one node can be lost."
    )
    assert len(answer.unplaced) == answer.moves["node"].null_count() == 2
    assert pf.check(answer.cluster).verdict == "infeasible"


def test_a_proof_that_any_k_can_be_lost():
    cluster = pf.from_objects([*map(node, "abcd"), *deployed("web", "abcd")])
    answer = pf.taints_to_break(cluster, up_to=3)
    assert (answer.verdict, answer.lost, answer.optimal, answer.survives) == ("infeasible", [], True, 3)
    assert answer.summary == "Any 3 nodes can be lost: every evicted pod can be placed again."
    assert (answer.cluster, answer.commands, answer.taints.height) == (cluster, [], 0)
    assert len(pf.taints_to_break(cluster).lost) == 4


def test_the_changes_can_be_repeated_in_python():
    cluster = pf.from_objects([*map(node, "ab"), *deployed("web", "aaabb")])
    answer, scope = pf.taints_to_break(cluster), {"cluster": cluster}
    exec(answer.cluster.changes.python, scope)
    assert scope["cluster"].pods.equals(answer.cluster.pods)


def test_a_tainted_zone_stays_a_spread_domain_unless_taints_are_honoured():
    nodes = [node(name, zone=name) for name in "abc"]
    for policy, verdict in (("Ignore", "feasible"), ("Honor", "infeasible")):
        web = deployed("web", "abc", topologySpreadConstraints=[build.spread("web", nodeTaintsPolicy=policy)])
        assert broken(*nodes, *web, by="zone", up_to=2).verdict == verdict


def test_any_label_can_be_what_is_lost():
    nodes = [node(name, labels={"rack": rack}) for name, rack in ("a1", "b1", "c2")]
    answer = broken(*nodes, node("d", cpu=0), *deployed("web", "aaabb"), by="rack")
    assert (answer.lost, answer.taints["target"].to_list()) == (["1"], ["a", "b"])
    assert "No loss that was tried includes `d`." in answer.caveats


def test_pods_that_tolerate_the_taint_stay():
    objects = [node("a"), *deployed("web", "a", tolerations=[{"key": "repair", "operator": "Exists"}])]
    assert broken(*objects, taint="repair").verdict == "infeasible"
    assert broken(*objects).verdict == "feasible"


def test_a_toleration_that_runs_out_neither_spares_a_pod_nor_lets_it_back():
    brief = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    answer = broken(node("a"), *deployed("web", "a", tolerations=[brief]), taint=UNREACHABLE)
    assert answer.commands == [
        f"kubectl taint nodes a {UNREACHABLE} node.kubernetes.io/unreachable:NoSchedule"
    ]
    assert answer.unplaced == ["default/web-h1-0"]


def test_a_margin_that_pending_pods_would_use_up_says_so():
    cluster = pf.from_objects([*map(node, "ab"), *deployed("web", "ab")])
    assert "pending" not in pf.taints_to_break(cluster, up_to=1).summary
    cluster = cluster.apply([build.pod("first", 3), build.pod("second", 3)])
    answer = pf.taints_to_break(cluster, up_to=1)
    assert answer.survives == 1
    assert answer.summary.endswith("; the room that pending pods would take counts as free.")
    assert "pending-not-counted" in {caveat.code for caveat in answer.caveats}
    assert pf.taints_to_break(cluster.bind(pf.place(cluster)), up_to=1).survives == 0


def test_daemon_mirror_ownerless_and_pending_pods_do_not_count():
    agent = build.workload("agent", kind="DaemonSet")
    mirror = with_metadata(build.pod("static", on="a"), annotations={"kubernetes.io/config.mirror": "x"})
    pods = [
        member(agent, "agent-a", "a"),
        mirror,
        build.pod("bare", on="a"),
        build.pod("fits"),
        build.pod("huge", 9),
    ]
    answer = broken(node("a"), agent, *pods)
    assert (answer.verdict, answer.survives, answer.set_aside) == ("infeasible", 1, ["default/huge"])
    assert [caveat for caveat in answer.caveats if "no controller" in caveat and "`default/bare`" in caveat]


def test_pods_and_candidates_narrow_the_question():
    objects = [*map(node, "abc"), *deployed("db", "a", cpu=4), *deployed("web", "bc")]
    assert broken(*objects).lost == ["a"]
    assert broken(*objects, pods="default/web").lost == ["b", "c"]
    assert broken(*objects, pods="app=web").unplaced == ["default/web-h1-0", "default/web-h1-1"]
    assert broken(*objects, candidates=["b", "c"], up_to=1).verdict == "infeasible"


def test_a_second_choice_of_device_takes_a_further_taint():
    nodes = [*gpu_node("a", ["H100", "H100"]), *gpu_node("b", ["L4"])]
    choices = build.first_available(fast=build.need(1, "H100"), slow=build.need(1, "L4"))
    assert len(broken(*nodes, *trainer(choices, "gpu/fast"), by="device").lost) == 3
    answer = broken(*nodes, *trainer(build.exactly("gpu", 1, "H100")), by="device")
    assert answer.lost == [f"{build.GPU}/a/gpu-0", f"{build.GPU}/a/gpu-1"]
    assert answer.taints.select("origin", "node", "devices").rows() == [("rule", "a", 1)] * 2
    assert "kind: DeviceTaintRule" in answer.commands[0]
    assert pf.check(answer.cluster).verdict == "infeasible"


def test_hundreds_of_different_nodes_take_few_trials(monkeypatch):
    trials = []
    place_again = search.place_again
    monkeypatch.setattr(search, "place_again", lambda *a, **k: trials.append(a) or place_again(*a, **k))
    nodes = [node(f"n{n}", cpu=f"{4000 + n}m") for n in range(200)]
    web = deployed("web", [f"n{n}" for n in range(200)])
    spread = deployed("db", ["n0", "n1"], topologySpreadConstraints=[build.spread("db", build.HOST)])
    assert broken(*nodes, *web, *spread, up_to=2, timeout=300).verdict == "infeasible"
    assert broken(*nodes, *web, up_to=100, timeout=300).verdict == "infeasible"
    assert not trials


@pytest.mark.parametrize("seed", range(10))
def test_the_margin_is_below_the_smallest_loss_that_breaks(seed, monkeypatch):
    random, margins = Random(seed), []
    monkeypatch.setattr(search, "safe_margin", lambda *given: margins.append(safe_margin(*given)) or 0)
    nodes = [node(name, random.choice([6, 8]), random.choice(["8Gi", "12Gi"])) for name in "abcdef"]
    apart = {"affinity": {"podAntiAffinity": build.pod_term("db")}}
    pods = [
        *deployed("web", random.sample("abcdef", 4), cpu=random.choice([1, 2]), memory="1Gi"),
        *deployed(
            "db",
            random.sample("abcdef", 2),
            memory=random.choice(["1Gi", "3Gi"]),
            **apart if seed % 2 else {},
        ),
    ]
    fewest = len(broken(*nodes, *pods).lost)
    assert 0 < margins[0] < fewest


def test_equal_nodes_are_tried_once_for_each_size():
    names = [f"n{n}" for n in range(60)]
    answer = broken(*map(node, names), *deployed("web", names * 3), timeout=300)
    assert (len(answer.lost), answer.optimal) == (16, True)


def test_no_time_proves_nothing():
    answer = broken(*map(node, "ab"), *deployed("web", "ab"), timeout=0)
    assert (answer.verdict, answer.optimal, answer.survives) == ("unknown", False, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "zome"}, "Did you mean 'zone'"),
        ({"by": "zone"}, "label for its zone"),
        ({"up_to": 1.5}, "whole number"),
        ({"taint": "repair:NoSchedule"}, "Only a NoExecute"),
        ({"candidates": "nowhere"}, "no node 'nowhere'"),
        ({"pods": "default/nobody"}, "no pod or workload"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pf.InputError, match=message):
        broken(node("a"), **options)


def test_both_verdicts_show_themselves():
    cluster = pf.from_objects([*map(node, "ab"), *deployed("web", "ab")])
    for up_to, badge in ((1, "survives"), (2, "breaks")):
        answer = pf.taints_to_break(cluster, up_to=up_to)
        assert f'data-verdict="{badge}"' in answer._repr_html_()
        assert "default/web-h1-0" in answer.chart().to_json()
        assert json.loads(json.dumps(answer.to_dict()))["survives"] == 1
