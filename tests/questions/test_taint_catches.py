"""Where following an answer about taints has a catch, the answer names it."""

import pytest

import podfit as pf
from tests.support.build import node, pod, workload
from tests.support.workloads import deployed, member


def test_a_taint_that_a_cordon_covers_for_now():
    cluster = pf.from_objects([node("a", taints=["gpu:NoSchedule"]), node("b"), pod("p")])
    assert not any("Needless only until" in each for each in pf.taints_to_keep(cluster).caveats)
    answer = pf.taints_to_keep(cluster.cordon("a"), protect="cordon")
    assert any("`gpu:NoSchedule` on `a`, covered by the cordon" in each for each in answer.caveats)


@pytest.mark.parametrize(("cpu", "words"), [(1, "would let it in"), (2, "would not be enough")])
def test_lifting_a_taint_starts_a_daemon(cpu, words):
    objects = [node("a", taints=["x:NoSchedule"]), workload("agent", cpu=cpu, kind="DaemonSet"), pod("p", 3)]
    assert words in str(pf.fit(pf.from_objects(objects), "default/p"))


def test_lifting_one_taint_leaves_another_that_evicts():
    objects = [node("a", taints=["x:NoSchedule", "node.kubernetes.io/not-ready:NoExecute"]), pod("p")]
    assert "would then evict it after 300 seconds" in " ".join(
        str(pf.fit(pf.from_objects(objects), "default/p")).split()
    )


def reserved(*objects):
    return pf.taints_to_reserve(pf.from_objects(objects), "default/w")


def with_spec(objects, **spec):
    return [
        o | {"spec": o["spec"] | spec} if o["kind"] in ("Deployment", "StatefulSet") else o for o in objects
    ]


@pytest.mark.parametrize(
    ("cpu", "strategy", "stalls"),
    [
        (3, {}, True),
        (1, {}, False),
        (3, {"type": "Recreate"}, False),
        (3, {"rollingUpdate": {"maxUnavailable": 1}}, False),
    ],
)
def test_a_rollout_with_no_room_to_surge(cpu, strategy, stalls):
    answer = reserved(node("a"), *with_spec(deployed("w", ["a"], cpu=cpu), strategy=strategy))
    assert answer.reserved == ["a"]
    assert any("can stall" in each for each in answer.caveats) == stalls


STATEFUL = workload("w", 1, kind="StatefulSet")
MEMBERS = [STATEFUL, member(STATEFUL, "w-0", "a")]


@pytest.mark.parametrize(
    ("objects", "spec", "words"),
    [
        (deployed("w", ["a"]), {"paused": True}, "rollout resume"),
        (MEMBERS, {"updateStrategy": {"type": "OnDelete"}}, "OnDelete"),
        (MEMBERS, {"updateStrategy": {"rollingUpdate": {"partition": 1}}}, "partition"),
    ],
)
def test_a_patch_that_replaces_no_pod(objects, spec, words):
    def notes(given):
        return " ".join(
            note for change in reserved(node("a"), *given).cluster.changes for note in change.notes
        )

    assert words in notes(with_spec(objects, **spec))
    assert words not in notes(objects)
    answer = reserved(node("a"), *with_spec(objects, **spec))
    assert (answer.taints["target"].to_list(), answer.placements["node"].to_list()) == (["a"], ["a"])
