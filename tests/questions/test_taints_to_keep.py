import math
from itertools import count, islice

import pytest

import podfit as pf
from podfit.asking.eviction_times import Timetable
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import without_taints
from podfit.devices.needs import DeviceMatcher
from podfit.model import api
from podfit.model.moments import newest_moment
from podfit.model.taints import is_lifecycle, tolerated, tolerates
from podfit.workloads.kinds import workloads_of
from podfit.workloads.kinds.daemon_set import daemon_spec
from tests.support import brute_force, build
from tests.support.tainted_clusters import tainted_cluster


def fate(taints, tolerations, stay):
    """Barred, or the seconds for which a newcomer may stay."""
    if any(taint.blocks and not tolerated(tolerations, taint) for taint in taints):
        return "barred"
    graces = ([each for each in tolerations if tolerates(each, t)] for t in taints if t.effect == "NoExecute")
    return min(map(stay, graces), default=math.inf)


def on_node(matching):
    return matching[0].toleration_seconds or math.inf


def on_device(matching):
    return min((each.toleration_seconds for each in matching if each.effect), default=0)


def templates_meet(snapshot, kept):
    """What each template and pod meets on each node and device, one observation at a time."""
    specs = [pod.profile.spec for pod in snapshot.pods.values() if not pod.is_daemon]
    for workload in workloads_of(snapshot.store):
        spec = workload.spec.template.spec
        specs.append(daemon_spec(spec) if workload.per_node else spec)
    for node in snapshot.nodes:
        taints = [taint for taint in node.taints if taint in kept]
        for spec in specs:
            selects = spec.node_selector.items() <= node.labels.items()
            yield fate(taints, spec.tolerations, on_node) if selects else "barred"
            for spread in spec.topology_spread_constraints:
                if spread.node_taints_policy == "Honor" and (
                    selects or spread.node_affinity_policy == "Ignore"
                ):
                    yield (
                        fate([t for t in taints if t.origin == "node"], spec.tolerations, on_node) == "barred"
                    )
    matcher = snapshot.derive(DeviceMatcher)
    for template in snapshot.store.of(api.ResourceClaimTemplate).values():
        for request in matcher.need(template.spec.spec).alternatives:
            for device in matcher.inventory.devices:
                if matcher.verdict(request.selection, device):
                    yield fate([t for t in device.taints if t in kept], request.tolerations, on_device)


def evictions(cluster, now):
    snapshot = cluster._snapshot
    causes = {pod.name: Timetable(snapshot, now).causes(pod) for pod in snapshot.pods.values() if pod.node}
    return {name: max(found[0].due, 0) for name, found in causes.items() if found}


def test_against_every_subset():
    made = ((seed, pf.from_objects(tainted_cluster(seed, evictions=True))) for seed in count())
    smaller = 0
    for seed, cluster in islice(((s, c) for s, c in made if 1 < len(every_taint(c._snapshot)) <= 7), 500):
        snapshot, now = cluster._snapshot, newest_moment(cluster._snapshot)
        taints = every_taint(snapshot)
        fixed = set(filter(is_lifecycle, taints)) if seed % 2 else set()
        met, evicted = list(templates_meet(snapshot, taints)), evictions(cluster, now)
        enough = (
            {taint[:5] for taint in kept}
            for kept in map(set, brute_force.subsets(taints))
            if fixed <= kept
            and list(templates_meet(snapshot, kept)) == met
            and evictions(without_taints(cluster, set(taints) - kept), now) == evicted
        )
        answer = pf.taints_to_keep(cluster, protect=None if seed % 2 else ())
        kept, fewest = {row[:5] for row in answer.taints.rows()}, next(enough)
        assert (len(kept), answer.optimal) == (len(fewest), True), seed
        assert kept == fewest or kept in enough, seed
        assert {taint[:5] for taint in every_taint(answer.cluster._snapshot)} == kept, seed
        smaller += 0 < len(kept) < len(taints)
    assert smaller >= 200


def keys_kept(objects, **options):
    return sorted(pf.taints_to_keep(pf.from_objects(objects), **options).taints["key"])


def tolerating(*keys, **rest):
    return [{"key": key, "operator": "Exists", **rest} for key in keys]


def test_a_ring_of_needs_takes_the_solver():
    node = build.node("n", taints=[f"{key}:NoSchedule" for key in "abcde"])
    barred_by = ("ab", "bc", "cd", "de", "ea")
    pods = [build.pod(pair, tolerations=tolerating(*sorted(set("abcde") - set(pair)))) for pair in barred_by]
    kept = keys_kept([node, *pods])
    assert len(kept) == 3
    assert all(set(pair) & set(kept) for pair in barred_by)


def test_a_template_with_no_pods_counts_and_an_ended_pod_does_not():
    node = build.node("n", taints=["a:NoSchedule"])
    assert keys_kept([node, build.workload("idle", 0)]) == ["a"]
    assert keys_kept([node, build.pod("done", on="n") | {"status": {"phase": "Succeeded"}}]) == []


def test_the_taint_that_started_the_timer_stays():
    node = build.node("n", taints=["early:NoExecute", "late:NoExecute", "hard:NoExecute"])
    for taint, second in zip(node["spec"]["taints"], (0, 30, 30), strict=True):
        taint["timeAdded"] = f"2026-01-01T00:00:{second:02}Z"
    timed = [
        *tolerating("early", effect="NoExecute", tolerationSeconds=600),
        *tolerating("late", effect="NoExecute", tolerationSeconds=60),
        *tolerating("hard"),
    ]
    assert keys_kept([node, build.pod("p", on="n", tolerations=timed)]) == ["early", "late"]


def test_what_it_says():
    taints = ["a:NoSchedule", "b:NoSchedule", "soft:PreferNoSchedule", "karpenter.sh/disrupted:NoSchedule"]
    cluster = pf.from_objects(
        [build.node("n", taints=taints[:3]), build.node("m", taints=taints[3:]), build.pod("p")]
    )
    answer = pf.taints_to_keep(cluster)
    assert answer.taints.select("key", "protected").rows() == [("karpenter.sh/disrupted", True), ("a", False)]
    assert answer.needless.select("key", "why").rows() == [
        ("b", "others do the same"),
        ("soft", "it changes nothing"),
    ]
    assert answer.commands == [
        "kubectl taint nodes n b:NoSchedule-",
        "kubectl taint nodes n soft:PreferNoSchedule-",
    ]
    assert "For today's workloads, 2 of 4 taints can go" in answer.summary
    assert "steer the scheduler" in repr(answer)
    assert answer.chart().to_dict()["title"]["text"].startswith("2 taints can go")
    assert pf.taints_to_keep(cluster, protect=["b", "*:PreferNoSchedule"]).needless["key"].to_list() == ["a"]


def test_no_time_drops_nothing():
    answer = pf.taints_to_keep(pf.example("gpu-cluster"), timeout=0)
    assert (answer.verdict, answer.optimal, answer.commands) == ("unknown", False, [])


def test_bad_arguments():
    with pytest.raises(pf.InputError, match="NoSchedule"):
        pf.taints_to_keep(pf.example("gpu-cluster"), protect="a:NoSchedul")
