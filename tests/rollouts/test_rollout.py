"""Named cases of `rollout`, and of `check` after `apply`."""

import json

import pytest

import podfit as pf
from podfit.questions.rollout import outlook
from tests.rollouts.builders import changed, priority_class, running, with_gpus
from tests.support import build
from tests.support.workloads import member, owned, quota, replica_set, with_metadata, with_spec
from tests.workloads.crew import CREW, ROLE
from tests.workloads.test_new_kind import crew, kinds  # noqa: F401

PORT = [{"name": "main", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
APART = {"affinity": {"podAntiAffinity": build.pod_term("w")}}
UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def nodes(*cpus):
    return [build.node("abcdef"[n], cpu, zone=f"z{n % 2}") for n, cpu in enumerate(cpus)]


def ask(objects, *manifests):
    return pf.rollout(pf.from_objects(objects), *manifests)


def outcomes(objects, *manifests):
    return ", ".join(ask(objects, *manifests).workloads["outcome"])


def test_a_stall_has_its_arithmetic_and_a_way_out_that_finishes():
    own = running("w", "abc", 2)
    answer = ask([*nodes(2, 2, 2), *own], changed(own[0]))
    (row,) = answer.workloads.to_dicts()
    assert (answer.verdict, row["updated"], row["old"], row["way_out"]) == (
        "infeasible",
        0,
        3,
        "maxUnavailable: 1",
    )
    assert "maxUnavailable is 0 (25% of 3, rounded down)" in row["cause"]
    assert "with 0 of 2 free" in row["cause"]
    assert answer.commands[-1].endswith(
        """-p '{"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}'"""
    )
    assert pf.rollout(answer.cluster).verdict == pf.check(answer.cluster).verdict == "feasible"
    assert json.loads(json.dumps(answer.to_dict()))["workloads"] == [row]
    assert "3 old, still running" in answer.chart("rollouts").to_json(validate=False)
    assert "stalls" in pf.report(answer, format="markdown")


def test_the_way_out_stops_as_many_pods_as_it_takes():
    own = running("w", "aaaa", 1)
    assert (
        ask([*nodes(4), *own], changed(own[0], size=2, cpu=2)).workloads["way_out"].item()
        == "maxUnavailable: 1"
    )
    own = running("w", "ab", affinity={"podAntiAffinity": build.pod_term("w", "region")})
    region = [build.node(name, labels={"region": "r"}) for name in "ab"]
    answer = ask([*region, *own], changed(own[0], affinity={}))
    assert answer.workloads["way_out"].item() == "maxUnavailable: 2"


def test_no_strategy_helps_a_pod_that_is_too_large():
    own = running("w", "ab")
    answer = ask([*nodes(4, 4), *own], changed(own[0], cpu=5))
    assert (answer.verdict, answer.workloads["way_out"].item(), len(answer.commands)) == (
        "infeasible",
        None,
        1,
    )


@pytest.mark.parametrize("rule", [APART, {"containers": PORT}])
@pytest.mark.parametrize("kind", ["Deployment", "DaemonSet"])
def test_a_surge_pod_cannot_join_an_old_one_that_excludes_it(rule, kind):
    own = running("w", "ab", kind=kind, **rule)
    answer = ask([*nodes(8, 8), *own], changed(own[0], (1, 0)))
    assert (answer.verdict, pf.rollout(answer.cluster).verdict) == ("infeasible", "feasible")
    assert outcomes([*nodes(8, 8, 8), *own], changed(own[0], (1, 0))) == (
        "stalls" if kind == "DaemonSet" else "finishes"
    )


def test_a_quota_refuses_the_surge_pod():
    own = running("w", "ab")
    answer = ask([*nodes(8, 8), quota({"pods": "2"}), *own], changed(own[0]))
    assert "allows 2 pods, with 2 in use and 1 more needed" in answer.workloads["cause"].item()
    assert outcomes([*nodes(8, 8), quota({"pods": "3"}), *own], changed(own[0])) == "finishes"


@pytest.mark.parametrize(
    ("gpus", "limits", "outcome"), [(1, (1, 0), "stalls"), (1, (1, 1), "finishes"), (2, (1, 0), "finishes")]
)
def test_an_old_pod_holds_its_devices_until_it_goes(gpus, limits, outcome):
    own = running("w", "ab")
    assert outcomes(*with_gpus([*nodes(8, 8), *own], [changed(own[0], limits)], gpus)) == outcome


@pytest.mark.parametrize(
    ("mode", "room", "outcome"),
    [
        ("ReadWriteOnce", (1, 2), "stalls"),
        ("ReadWriteOnce", (2, 2), "may stall"),
        ("ReadWriteOnce", (2,), "finishes"),
        ("ReadWriteOncePod", (2,), "stalls"),
        ("ReadWriteMany", (1, 2), "finishes"),
    ],
)
def test_a_volume_that_the_old_pod_holds(mode, room, outcome):
    spec = {"accessModes": [mode], "volumeName": "disk"}
    claim = build.manifest(
        "PersistentVolumeClaim", "data", namespace="default", spec=spec, status={"phase": "Bound"}
    )
    own = running("w", "a", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    answer = ask(
        [*nodes(*room), claim, build.manifest("PersistentVolume", "disk", spec={}), *own], changed(own[0])
    )
    assert answer.workloads["outcome"].item() == outcome
    assert outcome == "finishes" or f"{mode} claim `default/data`" in answer.workloads["cause"].item()
    assert pf.rollout(answer.cluster).verdict == "feasible"


@pytest.mark.parametrize(("policy", "outcome"), [("PreemptLowerPriority", "finishes"), ("Never", "stalls")])
def test_a_new_pod_preempts_and_the_headline_says_so(policy, outcome):
    own = running("w", "a", priorityClassName="high")
    high = priority_class("high", 10) | {"preemptionPolicy": policy}
    answer = ask([*nodes(2), high, build.pod("filler", on="a"), *own], changed(own[0]))
    assert answer.workloads["outcome"].item() == outcome
    assert ("can preempt 1 pod (`default/filler`)" in answer.summary) == (outcome == "finishes")


def test_a_waiting_pod_can_take_the_room_that_the_rollout_frees():
    own = running("w", "ab")
    cluster = pf.from_objects([*nodes(1, 1), build.pod("waiting"), *own])
    answer = pf.rollout(cluster, changed(own[0], (0, 1)))
    assert (answer.verdict, answer.workloads["outcome"].item()) == ("unknown", "may stall")
    assert "the scheduler's choices and the order of events decide" in answer.summary
    assert pf.check(cluster.apply(changed(own[0], (0, 1))), pods="default/w").verdict == "unknown"


def test_workloads_that_change_at_once_share_the_spare_room():
    one, other = running("v", "a"), running("w", "b")
    objects = [*nodes(1, 1, 1), *one, *other]
    assert outcomes(objects, changed(one[0]), changed(other[0])) == "finishes, finishes"
    answer = ask([*nodes(1, 1, 2), *one, *other], changed(one[0], cpu=2), changed(other[0], cpu=2))
    assert (answer.verdict, *answer.workloads["outcome"]) == ("infeasible", "may stall", "may stall")
    assert answer.summary.startswith("At least one of the rollouts")


@pytest.mark.parametrize(
    ("kind", "spec", "kept"),
    [
        ("Deployment", {"paused": True}, 2),
        ("StatefulSet", {"updateStrategy": {"type": "OnDelete"}}, 2),
        ("StatefulSet", {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, 1),
        ("DaemonSet", {"updateStrategy": {"type": "OnDelete"}}, 2),
    ],
)
def test_a_strategy_can_keep_old_pods(kind, spec, kept):
    own = running("w", "ab", kind=kind)
    answer = ask([*nodes(1, 2), *own], with_spec(changed(own[0], cpu=2), **spec))
    assert (answer.verdict, *answer.workloads.select("outcome", "old").row(0)) == ("feasible", "waits", kept)
    assert "keeps old pods" in answer.summary
    assert answer.cluster.pods.filter(state="running").height == kept


def test_a_manifest_keeps_the_strategy_that_it_omits():
    own = running("w", "a")
    answer = ask([*nodes(1), with_spec(own[0], strategy={"type": "Recreate"}), *own[1:]], changed(own[0]))
    assert (answer.verdict, [each.code for each in answer.caveats]) == ("feasible", ["strategy-kept"])


@pytest.mark.parametrize(("amount", "updated"), [(None, 0), (2, 1), ("100%", 1)])
def test_a_stateful_set_can_stop_several_members_at_once(amount, updated):
    own = running("w", "aa", kind="StatefulSet")
    strategy = {"rollingUpdate": {"maxUnavailable": amount}}
    answer = ask([*nodes(2), *own], with_spec(changed(own[0], cpu=2), updateStrategy=strategy))
    assert answer.workloads.select("outcome", "updated", "old").row(0) == ("stalls", updated, 1 - updated)


@pytest.mark.parametrize(
    ("kind", "outcome"), [("Deployment", "finishes"), ("DaemonSet", "finishes"), ("StatefulSet", "stalls")]
)
def test_an_old_pod_that_is_not_ready(kind, outcome):
    *own, last = running("w", "ab", kind=kind)
    manifest = changed(own[0], {"Deployment": (0, 1), "DaemonSet": (0, 1)}.get(kind))
    answer = ask([*nodes(1, 1), *own, last | {"status": UNREADY}], manifest)
    assert answer.workloads["outcome"].item() == outcome
    assert outcome == "finishes" or "waits for `default/w-1` to be ready" in answer.workloads["cause"].item()


def test_a_rollout_under_way_is_followed_and_is_not_the_fault_of_an_unchanged_manifest():
    old, *rest = running("w", "ab")
    new = with_metadata(changed(old), uid="uid-w")
    surging = with_metadata(replica_set(new, "h2", 1), uid="h2")
    cluster = pf.from_objects([*nodes(1, 1), new, *rest, surging, member(surging, "w-h2-0")])
    assert pf.rollout(cluster).workloads["outcome"].item() == "stalls"
    assert "rollout of" not in pf.check(cluster.apply(changed(old))).summary
    assert pf.rollout(cluster.add_nodes("a")).verdict == "feasible"
    assert pf.rollout(cluster, changed(old, image="app")).verdict == "feasible"
    assert pf.rollout(cluster, changed(old, image="app:3")).verdict == "infeasible"


def test_edits_before_and_after_an_apply_count_and_sweep_asks_of_each():
    own = running("w", "ab")
    cluster = pf.from_objects([*nodes(1, 1, 1), *own]).apply(changed(own[0]))
    assert pf.check(cluster).verdict == "feasible"
    assert pf.check(cluster.cordon("c")).verdict == "infeasible"
    assert pf.check(cluster.cordon("c").add_nodes("a")).verdict == "feasible"
    what_ifs = {"as is": cluster, "smaller": cluster.remove_nodes("c")}
    found = pf.sweep(cluster, pf.rollout, what_ifs=what_ifs, workers=0, progress=False)
    assert found["verdict"].to_list() == ["feasible", "infeasible"]


def test_a_kind_with_no_steps_is_unchecked(kinds):  # noqa: F811
    labels = {CREW: "c", ROLE: "lead"}
    lead = owned(build.pod("c-lead", on="a", labels=labels), "Crew", "c")
    cluster = pf.from_objects([*nodes(8), crew(hands=0), lead]).apply(crew(hands=0, lead_cpu=2))
    answer = pf.rollout(cluster)
    assert (answer.verdict, answer.workloads["outcome"].item()) == ("unknown", "unchecked")
    assert "`default/c` is unchecked" in pf.check(cluster).summary


def test_running_out_of_time_is_unknown():
    own = running("w", "a")
    answer = pf.rollout(pf.from_objects([*nodes(4), *own]), changed(own[0]), timeout=0)
    assert (answer.verdict, answer.summary[:16]) == ("unknown", "The time ran out")


@pytest.mark.parametrize(
    ("kind", "rule", "cpu", "spare", "expected"),
    [
        ("Deployment", {}, 1, 1, "finishes, finishes"),
        ("Deployment", {}, 1, 0, "stalls, stalls"),
        ("Deployment", {}, 2, 92, "finishes, finishes"),
        ("Deployment", {}, 4, 3, "stalls"),
        ("Deployment", {"topologySpreadConstraints": [build.spread("w")]}, 1, 3, "finishes"),
        (
            "Deployment",
            {"topologySpreadConstraints": [build.spread("w"), build.spread("w", build.HOST, 2)]},
            1,
            3,
            "finishes",
        ),
        ("StatefulSet", {}, 1, 0, "finishes, finishes"),
        ("DaemonSet", {}, 1, 0, "finishes"),
    ],
)
def test_counting_settles_hundreds_of_replicas(monkeypatch, kind, rule, cpu, spare, expected):
    monkeypatch.setattr(outlook, "Exploration", None)
    names = [f"n{n}" for n in range(60 + spare)]
    homes = names[:60] * 2 if kind != "DaemonSet" else names
    pool = [build.node(name, 4, zone=f"z{n % 3}") for n, name in enumerate(names)]
    pair = running("w", homes, kind=kind, **rule), running("v", homes, kind=kind)
    limits = (10, 0) if kind == "Deployment" else None
    manifests = [changed(own[0], limits, cpu=cpu) for own in pair[: expected.count(",") + 1]]
    assert outcomes([*pool, *pair[0], *pair[1]], *manifests) == expected


def test_a_small_rollout_is_searched_whole_among_many_unlike_nodes():
    pool = [build.node(f"n{n}", f"{4000 + 7 * n}m", zone=f"z{n % 4}") for n in range(200)]
    others = [build.pod(f"p{n}", f"{100 + 19 * n}m", on=f"n{n}") for n in range(200)]
    own = running("w", ["n0", "n1", "n2"], affinity={"podAntiAffinity": build.pod_term("w", build.ZONE)})
    assert outcomes([*pool, *others, *own], changed(own[0])) == "finishes"


def test_counting_is_not_put_off_by_a_pod_that_can_preempt_nowhere(monkeypatch):
    monkeypatch.setattr(outlook, "Exploration", None)
    own = running("w", "abc", kind="DaemonSet", containers=PORT)
    urgent = [priority_class("high", 10), build.pod("huge", 64, priorityClassName="high")]
    assert outcomes([*nodes(4, 4, 4), *urgent, *own], changed(own[0])) == "finishes"


def test_a_spread_by_revision_can_stall_where_one_zone_is_emptied_first(monkeypatch):
    monkeypatch.setattr(outlook, "_WORK_PER_SECOND", 0)
    spread = {"topologySpreadConstraints": [build.spread("w", matchLabelKeys=["pod-template-hash"])]}
    pool = [build.node(f"n{n}", 1, zone=f"z{n % 3}") for n in range(72)]
    own = running("w", [f"n{n}" for n in range(60)], **spread)
    answer = pf.rollout(pf.from_objects([*pool, *own]), changed(own[0]))
    assert answer.workloads["outcome"].item() == "may stall"
    assert "would exceed a skew of 1" in answer.workloads["cause"].item()


def test_a_pod_that_waits_for_good_can_take_the_quota_of_another_rollout():
    one, other = running("v", "a", kind="StatefulSet"), running("w", "b")
    objects = [*nodes(4, 4), quota({"requests.cpu": "8"}), *one, *other]
    assert outcomes(objects, changed(one[0], cpu=3), changed(other[0], cpu=5)) == "stalls, may stall"


def test_the_old_pod_of_a_stalled_rollout_keeps_its_room_from_another():
    one, other = running("v", "b", 2), running("w", "a", 2)
    assert (
        outcomes([*nodes(4, 4), *one, *other], changed(one[0], cpu=3), changed(other[0], cpu=5))
        == "stalls, stalls"
    )
