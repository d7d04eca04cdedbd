import json
from datetime import UTC, datetime

import pytest

import podfit as pf
from tests.support import build
from tests.support.workloads import allocated, budget, deployed, member, owned, terminating, with_metadata

NOON = "2026-03-01T12:00:00Z"
GPUS = [build.node("a"), build.device_class(), build.resource_slice("a", 2)]


def at(time):
    return f"2026-03-01T{time}Z"


def node(name, **added):
    taints = [
        {"key": key, "effect": "NoExecute"} | ({"timeAdded": at(t)} if t else {}) for key, t in added.items()
    ]
    return build.node(name) | {"spec": {"taints": taints}}


def toleration(key, seconds=None, effect="NoExecute"):
    timed = {} if seconds is None else {"tolerationSeconds": seconds}
    return {"key": key, "operator": "Exists", "effect": effect, **timed}


def rule(effect="NoExecute", added=None, **selector):
    made = build.taint_rule("repair", f"repair:{effect}", **selector)
    made["spec"]["taint"] |= {"timeAdded": at(added)} if added else {}
    return made


def holder(*users, device="gpu-0", asked=(), copied=()):
    claim = allocated(build.claim(users[0], build.exactly(tolerations=list(asked))), "a", [device], users)
    claim["status"]["allocation"]["devices"]["results"][0]["tolerations"] = list(copied)
    return [claim, *(owned(build.pod(user, on="a", claims=[users[0]]), "ReplicaSet", "r") for user in users)]


def ask(*objects, **options):
    return pf.evictions(pf.from_objects(objects), **options)


def column(answer, name="seconds"):
    return {pod.removeprefix("default/"): value for pod, value in answer.pods.select("pod", name).iter_rows()}


def test_nothing_to_evict_keeps_the_columns():
    answer = ask(build.node("a", taints=["x:NoSchedule"]), build.pod("p", on="a"))
    assert (answer.summary, answer.now) == ("No running pod is evicted.", None)
    assert answer.pods.schema == ask(node("a", x=None), build.pod("p", on="a")).pods.schema


def test_now_is_the_newest_timestamp_but_never_that_of_a_deletion():
    gone = with_metadata(
        build.pod("gone", on="b"), creationTimestamp=at("12:01:00"), deletionTimestamp=at("13:00:00")
    )
    objects = [
        node("a", x="12:00:00"),
        node("b"),
        gone,
        build.pod("p", on="a", tolerations=[toleration("x", 300)]),
    ]
    answer = ask(*objects)
    assert (answer.now, column(answer)) == (datetime(2026, 3, 1, 12, 1, tzinfo=UTC), {"p": 240})
    assert column(answer, "at") == {"p": datetime(2026, 3, 1, 12, 5, tzinfo=UTC)}
    assert "1 pod in 4m." in answer.summary
    for now in ("2026-03-01T13:04:00+01:00", "2026-03-01 12:04", datetime(2026, 3, 1, 12, 4, tzinfo=UTC)):
        assert column(ask(*objects, now=now)) == {"p": 60}
    late = ask(*objects, now=at("13:00:00"))
    assert column(late) == {"p": 0}
    assert "passed over a minute" in " ".join(late.caveats)
    assert json.loads(json.dumps(answer.to_dict()))["pods"][0]["at"] == "2026-03-01T12:05:00+00:00"
    assert "still running" in json.dumps(answer.chart("timeline").to_dict())


@pytest.mark.parametrize(
    "options", [{"now": "yesterday"}, {"now": 5}, {"preview": "yes"}, {"pods": "nowhere"}]
)
def test_bad_arguments(options):
    with pytest.raises(pf.InputError):
        ask(node("a", x=None), build.pod("p", on="a"), **options)


def test_a_nodes_taint_goes_by_the_first_toleration_and_the_first_timer():
    pods = {
        "first-timed": [toleration("x", 100), toleration("x"), toleration("y")],
        "first-lasting": [toleration("x"), toleration("x", 100), toleration("y")],
        "timer-stands": [toleration("x", 100), toleration("y", 5)],
        "second-untolerated": [toleration("x", 100)],
        "any-effect": [{"operator": "Exists"}],
        "for-ages": [toleration("x", 2**62), toleration("y")],
    }
    objects = [build.pod(name, "1m", on="a", tolerations=each) for name, each in pods.items()]
    newcomer = build.pod("newcomer", on="a", tolerations=[toleration("x", 100), toleration("y")])
    answer = ask(
        node("a", x="11:59:00", y="12:00:00"), *objects, with_metadata(newcomer, creationTimestamp=NOON)
    )
    expected = {"second-untolerated": 0, "first-timed": 40, "timer-stands": 40, "newcomer": 100}
    assert column(answer) == expected | {"for-ages": pytest.approx(2**62)}


def test_the_default_tolerations_give_five_minutes_and_the_successor_goes_elsewhere():
    cluster = pf.from_objects([build.node("a", 64), build.node("b", 1)])
    cluster = cluster.apply(
        owned(build.pod("p", on="a"), "ReplicaSet", "r"), owned(build.pod("q", on="a"), "Job", "j")
    )
    answer = pf.evictions(cluster.taint("a", "node.kubernetes.io/unreachable:NoExecute"))
    assert column(answer) == {"p": 300, "q": 300}
    assert sorted(answer.pods.select("outcome", "new_node").rows()) == [
        ("evicted again", "a"),
        ("placed", "b"),
    ]


def test_what_becomes_of_each_kind_of_pod():
    daemons = build.workload("agent", kind="DaemonSet", cpu="1m", nodeSelector={build.HOST: "a"})
    mirror = with_metadata(build.pod("static", on="a"), annotations={"kubernetes.io/config.mirror": "x"})
    others = [daemons, member(daemons, "agent-a", "a"), mirror, terminating(build.pod("leaving", on="a"))]
    objects = [
        node("a", x=None),
        build.node("b", 2),
        build.pod("bare", on="a"),
        build.pod("waiting"),
        *others,
    ]
    objects += [*deployed("w", ["a", "a"]), budget("w", maxUnavailable=1)]
    answer = ask(*objects)
    assert column(answer, "outcome") == {
        "agent-a": "not recreated",
        "bare": "not recreated",
        "w-h1-0": "placed",
        "w-h1-1": "no place",
    }
    assert (answer.unplaced, answer.optimal) == (["default/w-h1-1"], True)
    assert "ignore the disruption budget default/w" in " ".join(answer.caveats)
    assert "kubectl taint nodes a x:NoExecute-" in repr(answer)
    assert set(pf.check(answer.cluster, pods=answer.placements["pod"].to_list()).placements["node"]) == {"b"}
    assert set(column(ask(*objects, pods="app=w"))) == {"w-h1-0", "w-h1-1"}
    assert column(ask(*objects, timeout=0), "outcome")["w-h1-0"] == "unknown"


def test_a_shared_claim_evicts_all_of_its_pods_and_they_move_together():
    answer = ask(*GPUS, rule(device="gpu-0"), *holder("p", "q"))
    assert column(answer, "outcome") == {"p": "placed", "q": "placed"}
    assert set(answer.pods.select("origin", "target", "device", "claim").rows()) == {
        ("rule", "repair", f"{build.GPU}/a/gpu-0", "default/p")
    }
    assert not column(ask(*GPUS, rule(device="gpu-1"), *holder("p", "q")))


@pytest.mark.parametrize(
    ("asked", "copied", "seconds", "caveat"),
    [
        ([toleration("repair", 600)], [toleration("repair", 90)], 30, ""),
        ([toleration("repair", 600)], [], 540, "1.34"),
        ([toleration("repair")], [], None, "1.34"),
        ([], [toleration("repair", 90), toleration("repair", 70)], 10, ""),
        ([], [toleration("repair", 90), toleration("repair")], None, ""),
        ([], [toleration("repair", effect="")], 0, "says `effect: NoExecute`"),
    ],
)
def test_device_tolerations(asked, copied, seconds, caveat):
    answer = ask(
        *GPUS, rule(added="11:59:00", device="gpu-0"), *holder("p", asked=asked, copied=copied), now=NOON
    )
    assert column(answer).get("p") == seconds
    assert caveat in " ".join(answer.caveats)


def test_a_rule_reaches_a_device_that_is_no_longer_listed():
    assert column(ask(*GPUS, rule(device="gpu-9"), *holder("p", device="gpu-9"))) == {"p": 0}


def test_a_rule_of_effect_none_is_previewed_from_now():
    objects = [
        *GPUS,
        rule("None", "09:00:00", device="gpu-0"),
        *holder("p", copied=[toleration("repair", 60)]),
    ]
    answer = ask(*objects, now=NOON)
    assert (column(answer), column(answer, "preview")) == ({"p": 60}, {"p": True})
    assert answer.summary.startswith(
        "If the rules of effect None were switched to NoExecute, they would evict"
    )
    assert pf.check(answer.cluster).devices["device"].to_list() == ["gpu-1"]
    assert not any("timeAdded" in caveat for caveat in answer.caveats)
    assert not column(ask(*objects, preview=False))


@pytest.mark.parametrize(
    ("selector", "warning"),
    [({}, "empty selector"), ({"driver": build.GPU}, "every device"), ({"device": "gpu-0"}, "")],
)
def test_a_selector_that_matches_every_device(selector, warning):
    answer = ask(*GPUS, rule("None", **selector), *holder("p"))
    assert len(answer.warnings) == bool(warning)
    assert all(warning in each and each in answer.caveats for each in answer.warnings)


def test_a_rule_with_no_selector_evicts_nobody():
    bare = rule()
    del bare["spec"]["deviceSelector"]
    answer = ask(*GPUS, bare, *holder("p"))
    assert (column(answer), answer.warnings) == ({}, ())
