"""The rollouts that `tolerate` and `set_alternatives` start, by patching a template."""

from collections import Counter
from dataclasses import replace

import pytest

import podfit as pf
from tests.rollouts import twin
from tests.rollouts.builders import running, with_gpus
from tests.rollouts.cases import case_for
from tests.support import build
from tests.support.workloads import member


def one_of_two_runs(tainted_cpu, *, waiting_pod_exists=False):
    deployment, replica_set, pod = running("w", ["a"])
    deployment["spec"]["replicas"] = replica_set["spec"]["replicas"] = 2
    waiting = [member(replica_set, "w-1", None)] * waiting_pod_exists
    nodes = [build.node("a", 1), build.node("b", tainted_cpu, taints=["x:NoSchedule"])]
    return pf.from_objects([*nodes, deployment, replica_set, pod, *waiting])


def test_a_toleration_rolls_out_as_the_naive_twin_rolls_out_a_new_image():
    seen = Counter()
    for case in (replace(each, new=each.old) for each in map(case_for, range(40))):
        patched = pf.from_objects(case.objects()).tolerate(f"{case.name}/w", "x")
        expected = twin.outcome(case)
        assert pf.rollout(patched).workloads["outcome"].item().replace("waits", "finishes") == expected, case
        assert (pf.check(patched).alert == "blocked") == (expected != "finishes"), case
        seen[expected] += 1
    assert seen.keys() >= {"finishes", "stalls"}


@pytest.mark.parametrize("waiting_pod_exists", [False, True])
def test_a_fix_whose_rollout_stalls_is_no_all_clear(waiting_pod_exists):
    fix = pf.taints_to_lift(one_of_two_runs(1, waiting_pod_exists=waiting_pod_exists), by="tolerating")
    assert (fix.verdict, fix.alert) == ("feasible", "blocked")
    assert fix.summary.startswith("With the fix, the rollout of `default/w` stalls.")
    checked, rolled = pf.check(fix.cluster), pf.rollout(fix.cluster)
    assert (checked.verdict, checked.alert) == ("feasible", "blocked")
    assert checked.summary.startswith("The rollout of `default/w` stalls.")
    # The old pod that waits has no toleration, so it is the new one that starts.
    assert rolled.workloads["outcome", "updated", "old"].row(0) == ("stalls", 1, 1)
    assert rolled.caveats == ()
    assert pf.rollout(rolled.cluster).verdict == "feasible"


def test_a_fix_whose_rollout_finishes_says_no_more():
    fix = pf.taints_to_lift(one_of_two_runs(2), by="tolerating")
    assert fix.summary == "Adding 1 toleration places the pending pod, which is proved the fewest."
    assert (fix.alert, fix.caveats, pf.check(fix.cluster).summary) == (None, (), "The pending pod fits.")


def test_other_questions_say_that_they_suppose_the_rollout():
    answer = pf.place(one_of_two_runs(1).tolerate("default/w", "x"))
    assert "this supposes that the rollout finishes" in answer.summary


@pytest.mark.parametrize(("gpus", "alert"), [(1, "blocked"), (2, None)])
def test_a_copy_of_a_shared_claim_template_starts_a_rollout(gpus, alert):
    objects, _ = with_gpus([build.node("a", 4), *running("w", ["a"]), build.workload("other", 0)], [], gpus)
    assert pf.check(pf.from_objects(objects).tolerate("default/w", "x", devices=True)).alert == alert
