"""An evicted pod's successor is a new pod, which the API server may refuse and its controller may not make."""

import pytest

import podfit as pf
from tests.support.build import manifest, node, pod, workload
from tests.support.workloads import deployed, job, member

NODES = [node("a"), node("b")]
UNREACHABLE = "node.kubernetes.io/unreachable:NoExecute"


def quota(**hard):
    return manifest("ResourceQuota", "q", spec={"hard": hard})


def budget(name):
    spec = {"maxUnavailable": 5, "selector": {"matchLabels": {"app": "web"}}}
    return manifest("PodDisruptionBudget", name, "policy/v1", spec=spec)


def web(*others, **spec):
    objects = [*NODES, *deployed("web", ["a", "b"], **spec)]
    dumped = [each | {"metadata": each["metadata"] | {"uid": each["metadata"]["name"]}} for each in objects]
    return pf.from_objects([*dumped, *others])


def states(cluster):
    return sorted(cluster.pods["state"])


LIMITS = manifest("LimitRange", "small", spec={"limits": [{"type": "Container", "max": {"cpu": "500m"}}]})
OTHER_CLASS = manifest("PriorityClass", "other", "scheduling.k8s.io/v1", value=1)


@pytest.mark.parametrize(
    ("policy", "spec", "words"),
    [
        (quota(pods=1), {}, "ResourceQuota default/q allows 1 pods, with 1 in use"),
        (quota(**{"limits.memory": "9Gi"}), {}, "to state limits.memory"),
        (LIMITS, {}, "LimitRange default/small"),
        (OTHER_CLASS, {"priorityClassName": "gone", "priority": 5}, "PriorityClass gone does not exist"),
    ],
)
def test_a_successor_that_is_refused(policy, spec, words):
    cluster = web(policy, **spec)
    assert states(cluster) == ["running", "running"]
    drained = cluster.drain("a")
    assert states(drained) == ["held", "running"]
    for answer in (pf.check(drained), pf.taints_to_break(cluster, up_to=1)):
        assert any(words in caveat for caveat in answer.caveats)
    assert pf.evictions(cluster.taint("a", "x:NoExecute")).pods["outcome"].to_list() == ["held"]
    assert pf.consolidate(cluster).kept["cause"].to_list() == ["successor refused"] * 2


def test_a_full_quota_admits_a_successor_before_a_newcomer():
    cluster = web(quota(pods=2), pod("early"))
    waiting = cluster.drain("a").pods.filter(state="held")
    assert waiting["pod"].to_list() == ["default/early"]
    assert len(pf.consolidate(cluster).removable_nodes) == 1


@pytest.mark.parametrize(
    ("name", "state"), [("requests.a.io/b", "held"), ("limits.a.io/b", "pending"), ("a.io/b", "pending")]
)
def test_a_quota_counts_an_extended_resource_under_requests_alone(name, state):
    assert states(pf.from_objects([node("a"), quota(**{name: 1}), pod("p", extra={"a.io/b": 2})])) == [state]


def test_a_pod_under_two_budgets_cannot_be_evicted():
    assert len(pf.consolidate(web(budget("one"))).removable_nodes) == 1
    cluster = web(budget("one"), budget("two"))
    assert pf.consolidate(cluster).removable_nodes == []
    assert any("more than one disruption budget" in each for each in pf.check(cluster.drain("a")).caveats)


def running(owner, on="a"):
    return [owner, member(owner, f"{owner['metadata']['name']}-0", on)]


def stateful(**spec):
    return workload("db", 1, kind="StatefulSet", **spec)


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        (running(job("j", backoffLimit=0)), "backoffLimit"),
        (running(job("j") | {"status": {"failed": 6}}), "backoffLimit"),
        (running(job("j")), None),
        (running(stateful()), None),
        ([*running(stateful()), stateful(cpu=3)], "the real one follows the template"),
        ([*running(stateful()), stateful(schedulingGates=[{"name": "g"}])], "scheduling gates"),
        ([*running(stateful()), node("a", taints=[UNREACHABLE])], "unreachable node"),
    ],
)
def test_a_successor_that_may_not_come(objects, words):
    cluster = pf.from_objects([*NODES, *objects])
    for answer in (pf.check(cluster.drain("a")), pf.evictions(cluster.taint("a", "x:NoExecute"))):
        assert any(words in each for each in answer.caveats) if words else not answer.caveats


@pytest.mark.parametrize(
    ("key", "gone"), [("csi.example.com/id", ["b"]), ("topology.example.com/zone", ["a", "b"])]
)
def test_an_unused_volume_that_one_node_alone_reaches(key, gone):
    terms = [{"matchExpressions": [{"key": key, "operator": "In", "values": ["17"]}]}]
    volume = manifest(
        "PersistentVolume", "disk", spec={"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    )
    claim = manifest("PersistentVolumeClaim", "data", spec={"volumeName": "disk"})
    cluster = pf.from_objects([node("a", labels={key: "17"}), node("b"), volume, claim])
    assert pf.consolidate(cluster).removable_nodes == gone


def test_a_new_time_to_stay_overrules_the_old():
    cluster = pf.from_objects([node("a"), pod("p", on="a")])
    for seconds in (300, 900, 60, None):
        cluster = cluster.tolerate("default/p", UNREACHABLE, seconds=seconds)
        answer = pf.evictions(cluster.taint("a", UNREACHABLE))
        assert answer.pods["toleration_seconds"].to_list() == [seconds] * bool(seconds)
    assert '"/spec/tolerations/0"' in cluster.changes[-1].commands[0]


def test_an_eviction_past_the_calendar_has_no_date():
    cluster = pf.from_objects([node("a", taints=[UNREACHABLE]), pod("p", on="a")])
    assert pf.evictions(cluster, now="9999-12-31T23:59:00Z").pods["at"].to_list() == [None]
