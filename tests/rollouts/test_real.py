"""`rollout` against what the real controllers did, and do."""

import gzip
import json
import shlex

import podfit as pf
from tests.rollouts import live
from tests.support import build


def test_the_recorded_rollouts(shared):
    with gzip.open(shared / "rollouts" / "recorded.jsonl.gz") as lines:
        cases = [json.loads(line) for line in lines]
    verdicts = [pf.rollout(pf.from_objects(case["objects"]), case["manifest"]).verdict for case in cases]
    assert verdicts == ["feasible" if case["finishes"] else "infeasible" for case in cases]
    assert len(set(verdicts)) == 2


def test_a_few_seeds_under_the_live_controllers(control_plane):
    results = live.compare(control_plane, range(16, 24), quiet=2)
    assert live.disagreements(results) == []
    assert {"finishes", "stalls"} <= {outcome for _, outcome, _ in results}


def test_a_new_image_on_a_full_pool_stalls(shared):
    cluster, image = pf.load(shared / "faults/full-pool.yaml"), shared / "faults/full-pool.new-image.yaml"
    for answer in (pf.rollout(cluster, image), pf.check(cluster.apply(image))):
        assert answer.verdict == "infeasible"
        assert answer.summary.startswith("The rollout of `ml/vllm` stalls.")
        assert "it needs 8, with 0 of 8 free" in repr(answer)


def test_a_manifest_without_its_namespace_is_no_change(shared):
    cluster, same = pf.load(shared / "faults/full-pool.yaml"), shared / "faults/full-pool.no-namespace.yaml"
    applied = cluster.apply(same, namespace="ml")
    assert applied.pods.equals(cluster.pods)
    assert applied.changes.commands[0].endswith("-n ml")
    assert (pf.check(applied).verdict, pf.rollout(applied).workloads.height) == ("feasible", 0)


def test_an_operator_kind_is_left_out_and_named(shared):
    cluster = pf.example("gpu-cluster").apply(shared / "faults/operator-kind.yaml")
    assert "shop/web-new-1" in cluster.pods["pod"]
    assert "Watcher shop/w" in " ".join(cluster.caveats)


def test_a_delete_hook_does_not_run_at_install(shared):
    answer = pf.check(pf.load(shared / "faults/helm-delete-hook.yaml"))
    assert answer.verdict == "feasible"
    assert "Job shop/tidy (pre-delete)" in " ".join(answer.caveats)


def test_the_alert_says_which_manifests_the_real_server_refuses(control_plane):
    def manifest(kind, **container):
        made = build.workload("w", None, 1, kind, restartPolicy="Never" if kind == "Job" else "Always")
        made["spec"]["template"]["spec"]["containers"][0] |= container
        if kind == "Job":
            del made["spec"]["selector"]
        return made | {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1"}

    control_plane.wipe()
    control_plane.create([manifest("Job"), manifest("Deployment")])
    stored = [*control_plane.list("Job", "batch/v1"), *control_plane.list("Deployment", "apps/v1")]
    cluster, refused = pf.from_objects([build.node("n", 16), *stored]), []
    for change in [
        manifest("Job"),
        manifest("Job", image="other:2"),
        manifest("Job", env=[{"name": "EPOCHS", "value": "3"}]),
        manifest("Deployment", image="other:2"),
        manifest("Deployment", resources={"requests": {"cpu": 2}, "limits": {"cpu": "2000m"}}),
        manifest("Deployment", resources={"requests": {"cpu": 2}, "limits": {"cpu": "1500m"}}),
    ]:
        command = f"printf %s {shlex.quote(json.dumps(change))} | kubectl apply --dry-run=server -f -"
        refused.append(control_plane.shell([command], check=False).returncode != 0)
        for answer in (pf.check(cluster.apply(change)), pf.rollout(cluster, change)):
            assert (answer.alert == "blocked") == refused[-1], change
    assert refused == [False, True, True, False, False, True]
