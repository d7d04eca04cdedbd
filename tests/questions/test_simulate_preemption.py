"""What follows a preemption. The choice of victims is compared with the real scheduler's in tests/conformance."""

import podfit as pf
from tests.support import build as b


def simulate(*objects, **options):
    return pf.simulate(pf.from_objects(list(objects)), **options)


def owned(pod, name="batch"):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": True}
    return pod | {"metadata": pod["metadata"] | {"ownerReferences": [owner], "labels": {"app": name}}}


def budget(app, keep):
    spec = {"selector": {"matchLabels": {"app": app}}, "minAvailable": keep}
    return b.manifest("PodDisruptionBudget", app, "policy/v1", "default", spec=spec)


def holding(pod, node, device="gpu-0"):
    result = {"request": "gpu", "driver": b.GPU, "pool": node, "device": device}
    claim = b.claim(pod["spec"]["resourceClaims"][0]["name"])
    return pod, claim | {"status": {"allocation": {"devices": {"results": [result]}}}}


def test_the_preemptor_is_nominated_and_the_victims_replacement_moves():
    objects = (
        b.node("big", 4),
        b.node("small", 2),
        owned(b.pod("low", 2, on="big")),
        b.pod("high", 4, priority=9),
    )
    answer = simulate(*objects)
    assert (answer.preempted, answer.unplaced) == (["default/low"], [])
    assert answer.placements["pod", "node", "why"].rows() == [("default/high", "big", "nominated")]
    assert answer.preemptions.rows() == [("default/low", "big", 0, "default/high", [], "small")]
    assert answer.nominations["event"].to_list() == ["made", "taken"]
    assert "Map of the cluster" in answer._repr_html_()
    assert simulate(*objects, preemption=False).unplaced == ["default/high"]


def test_the_nomination_keeps_others_out_of_the_room_that_is_free_already():
    answer = simulate(
        b.node("n", 4), b.pod("low", 2, on="n"), b.pod("high", 4, priority=9), b.pod("other", 2)
    )
    assert (answer.placements["pod"].to_list(), answer.unplaced) == (["default/high"], ["default/other"])


def test_a_replacement_preempts_in_turn():
    answer = simulate(
        *(b.node("big", 4), b.node("small", 2), b.pod("high", 4, priority=9)),
        *(owned(b.pod("middle", 2, on="big", priority=5), "web"), owned(b.pod("low", 2, on="small"))),
    )
    assert answer.preemptions["pod", "by", "moves_to"].rows() == [
        ("default/middle", "default/high", "small"),
        ("default/low", "default/middle", None),
    ]
    assert "1 replacement stays pending" in answer.summary


def test_a_budget_steers_preemption_and_does_not_stop_it():
    nodes = b.node("a", 2), b.node("b", 2)
    running = owned(b.pod("guarded", 2, on="a")), b.pod("dearer", 2, on="b", priority=5), budget("batch", 1)
    assert simulate(*nodes, *running, b.pod("high", 2, priority=9)).preempted == ["default/dearer"]
    answer = simulate(*nodes, *running, b.pod("high", 2, priority=3))
    assert answer.preemptions["pod", "budgets"].rows() == [("default/guarded", ["default/batch"])]
    assert "beyond the disruption budget `default/batch`" in answer.summary


def test_one_preemption_spends_the_budget_for_the_next():
    nodes = [b.node(name, 2) for name in "abc"]
    running = *(owned(b.pod(n, 2, on=n)) for n in "ab"), b.pod("c", 2, on="c", priority=5), budget("batch", 1)
    answer = simulate(*nodes, *running, b.pod("p", 2, priority=9), b.pod("q", 2, priority=9))
    assert answer.preemptions["priority", "budgets"].rows() == [(0, []), (5, [])]


def test_a_pod_waits_for_its_earlier_victims_and_takes_no_more():
    going = b.pod("going", 4, on="a")
    going["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    going["status"] = {
        "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]
    }
    cheaper = b.pod("cheaper", 4, on="b", priority=-1)
    answer = simulate(b.node("a"), b.node("b"), going, cheaper, b.pod("high", 4, priority=9, nominated="a"))
    assert (answer.preempted, answer.placements["node"].to_list()) == ([], ["a"])


def test_other_terminating_pods_hold_their_room():
    going = b.pod("going", 4, on="a")
    going["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    answer = simulate(b.node("a"), going, b.pod("p"))
    assert answer.unplaced == ["default/p"]
    assert "Waiting would be enough" in answer.summary


def test_a_preemptor_displaces_a_lower_nomination():
    waiting = b.pod("lower", 2, priority=1, nominated="n")
    answer = simulate(b.node("n"), b.pod("low", 2, on="n"), waiting, b.pod("high", 4, priority=9))
    assert ("default/lower", "n", "displaced") in answer.nominations.rows()
    assert answer.unplaced == ["default/lower"]


def test_nobody_is_preempted_for_a_device():
    cluster = b.device_class(), b.node("n"), b.resource_slice("n", 1), b.claim("wanted")
    held = holding(b.pod("low", on="n", claims=["held"]), "n")
    answer = simulate(*cluster, *held, b.pod("high", priority=9, claims=["wanted"]))
    assert (answer.preempted, answer.unplaced) == ([], ["default/high"])
    assert any("does not preempt to free" in caveat for caveat in answer.caveats)


def test_a_victims_devices_come_free_once_it_has_gone():
    cluster = b.device_class(), b.node("n"), b.resource_slice("n", 1), b.claim("wanted")
    held = holding(b.pod("low", 3, on="n", claims=["held"]), "n")
    answer = simulate(*cluster, *held, b.pod("high", 2, priority=9), b.pod("next", claims=["wanted"]))
    assert (answer.preempted, answer.unplaced) == (["default/low"], [])
    assert answer.devices["pod", "device"].rows() == [("default/next", "gpu-0")]


def test_a_pod_that_was_just_placed_can_be_a_victim_and_its_shared_claim_stays():
    shared = [b.pod("first", 3, claims=["gpu"]), b.pod("second", 1, priority=20, claims=["gpu"])]
    answer = simulate(
        *(b.device_class(), b.node("n"), b.resource_slice("n", 1), b.claim("gpu"), *shared),
        b.pod("high", 3, priority=9),
        order=["default/first"],
    )
    assert answer.preempted == answer.unplaced == ["default/first"]
    assert answer.devices["pod", "device"].rows() == [("default/second", "gpu-0")]


def test_a_victims_replacement_does_not_inherit_its_place_in_the_order():
    """Going first again, it would take the zone's other node, and keep the preemptor out for ever."""
    high = b.pod("high", priority=9, affinity={"podAntiAffinity": b.pod_term("batch", b.ZONE)})
    nodes = b.node("a", zone="z"), b.node("b", zone="z")
    answer = simulate(*nodes, owned(b.pod("low")), high, order="default/low")
    assert (len(answer.preemptions), answer.unplaced) == (1, ["default/low"])


def test_a_preemption_that_another_order_avoids():
    running = b.pod("low", 2, on="big")
    objects = (
        b.node("big", 6),
        b.node("small", 1),
        running,
        b.pod("a", 1, priority=9),
        b.pod("b", 4, priority=9),
    )
    answer = simulate(*objects)
    assert (answer.preempted, answer.way_out.order) == (["default/low"], ["default/b"])
    assert "with no preemption" in answer.summary
    assert simulate(*objects, order="default/b").preempted == []
