"""The gate for pull requests, on a chart that the real Helm renders."""

import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

import podfit as pf
from tests.support import build
from tests.support.needs import program
from tests.support.workloads import job, member, with_metadata
from tests.test_cli import run  # noqa: F401

GATE = ("check", "cluster.json", "--apply", "-", "--namespace", "ml")


@cache
def rendered(*values):
    command = [
        program("helm"),
        "template",
        "llm",
        Path(__file__).parent / "chart",
        *(f"--set={v}" for v in values),
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout


@pytest.fixture
def podfit(run):  # noqa: F811
    """The command, beside a snapshot in which the chart fills both nodes, a pod is stuck, and a hook has run."""
    (server,) = (each for each in yaml.safe_load_all(rendered()) if each and each["kind"] == "Deployment")
    server = with_metadata(server, namespace="ml", uid="1")
    hook = with_metadata(job("migrate", 2, {"succeeded": 1}, "ml"), uid="2")
    nodes = [build.node(name, extra={"nvidia.com/gpu": "8"}) for name in "ab"]
    pods = [member(server, f"llm-{name}", name) for name in "ab"]
    pf.from_objects([*nodes, server, hook, *pods, build.pod("stuck", 64)]).save("cluster.json")
    return run


@pytest.mark.parametrize(
    ("values", "status", "words"),
    [
        ((), 0, "strands no pod that had a place before"),
        (("tag=2",), 1, "With `maxUnavailable: 1` it would finish."),
        (("model=large",), 1, "The rollout of `ml/llm` stalls"),
        (("tag=2", "maxUnavailable=1"), 0, "strands no pod that had a place before"),
        (("replicas=3",), 1, "newly strands 1 pod (`ml/llm`)"),
        (("gpus=4", "replicas=4", "maxUnavailable=3"), 0, "strands no pod that had a place before"),
    ],
)
def test_the_gate_fails_only_for_what_the_change_does(podfit, values, status, words):
    result = podfit(*GATE, "--fail-on", "new", stdin=rendered(*values))
    assert result.status == status
    assert words in result.out.splitlines()[0]


def test_without_the_flag_a_stuck_pod_or_a_stall_fails(podfit):
    assert podfit(*GATE, stdin=rendered()).status == 1
    assert podfit(*GATE, "--pods", "ml", stdin=rendered()).status == 0
    assert podfit(*GATE, "--pods", "ml", stdin=rendered("tag=2")).status == 1
    assert podfit("rollout", *GATE[1:], stdin=rendered("tag=2")).status == 1
    assert podfit("report", *GATE[1:], "--pods", "ml", "-o", "r.md", stdin=rendered("tag=2")).status == 1
    assert "kubectl patch deployment llm -n ml" in Path("r.md").read_text()


def test_hooks_count_by_their_events_and_unknown_kinds_are_named(podfit):
    upgraded = pf.load("cluster.json").apply(rendered(), namespace="ml")
    installed = pf.load("cluster.json").apply(rendered(), namespace="other")
    for cluster, hook in ((upgraded, "ml/migrate-new-1"), (installed, "other/seed-new-1")):
        assert [pod for pod in cluster.pods.filter(planned=True)["pod"] if "llm" not in pod] == [hook]
        for name in (
            "Dashboard",
            "smoke (test)",
            "tidy (pre-delete)",
            "seed (post-install)",
            "migrate (pre-upgrade",
        ):
            assert name in " ".join(cluster.caveats)


def test_a_chart_with_nothing_to_schedule_passes(podfit):
    settings = yaml.safe_dump(build.manifest("ConfigMap", "c"))
    assert podfit(*GATE, "--fail-on", "new", stdin=settings).status == 0


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("check - --apply -", "only once"),
        ("check cluster.json --apply -", "is empty"),
        ("check cluster.json --fail-on new", "judges a change"),
        ("check cluster.json --namespace ml", "use --pods"),
        ("check cluster.json --apply fits.json --namespace M;L", "not the name of a namespace"),
    ],
)
def test_a_mistaken_gate_is_bad_input(podfit, line, words):
    result = podfit(*line.split())
    assert (result.status, words in result.err) == (2, True)
