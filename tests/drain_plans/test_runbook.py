"""The runbook under the real scheduler and controllers, with a stand-in for kubelets."""

import threading
import time
from contextlib import contextmanager, suppress

import pytest

import podfit as pf
from tests.support import build, workloads
from tests.support.control_plane import ApiError
from tests.support.processes import wait_for

KINDS = {
    "v1": ("Node", "Pod"),
    "apps/v1": ("Deployment", "ReplicaSet"),
    "policy/v1": ("PodDisruptionBudget",),
}
START_SECONDS = 0.5


def ready(plane, app):
    pods = (pod for pod in plane.list("Pod") if pod["metadata"]["labels"]["app"] == app)
    return [p for p in pods if p["status"]["phase"] == "Running" and "deletionTimestamp" not in p["metadata"]]


@contextmanager
def kubelets(plane):
    """Starts bound pods after a moment, and ends deleted ones. Gives the counts of ready `web` pods that it sees."""
    stop, counts, first_seen = threading.Event(), [], {}

    def run():
        while not stop.wait(0.2):
            counts.append(len(ready(plane, "web")))
            for pod in (pod for pod in plane.list("Pod") if pod["spec"].get("nodeName")):
                age = time.monotonic() - first_seen.setdefault(pod["metadata"]["uid"], time.monotonic())
                with suppress(ApiError):
                    if "deletionTimestamp" in pod["metadata"]:
                        plane.delete(pod)
                    elif pod["status"]["phase"] == "Pending" and age >= START_SECONDS:
                        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                        plane.patch(pod, {"status": status}, "/status")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield counts
    finally:
        stop.set()
        thread.join(timeout=60)


def dump(plane):
    return pf.from_objects(
        [each for api, kinds in KINDS.items() for kind in kinds for each in plane.list(kind, api)]
    )


def node_specs(plane):
    return {node["metadata"]["name"]: node["spec"] for node in plane.list("Node")}


def test_the_runbook_completes_within_the_budget_though_it_is_stopped_and_resumed(control_plane, tmp_path):
    plane = control_plane
    plane.wipe()
    nodes = [build.node(f"n{n}", 2, zone="ab"[n % 2], taints=["own:PreferNoSchedule"]) for n in range(4)]
    spread = build.spread("web", skew=2)
    plane.create(
        [
            *nodes,
            build.node("off", 2, zone="a", unschedulable=True),
            build.workload("web", 4, topologySpreadConstraints=[spread]),
            build.workload("too-large", 1, cpu=9),
            workloads.budget("web", maxUnavailable=1),
        ]
    )
    controllers = plane.controllers(("deployment", "replicaset", "disruption"))
    with controllers, plane.scheduler(podMaxBackoffSeconds=1), kubelets(plane) as counts:
        budget = workloads.budget("web")
        wait_for(
            lambda: plane.get(budget).get("status", {}).get("disruptionsAllowed") == 1, "web", timeout=120
        )
        before = node_specs(plane)
        counts.clear()
        answer = pf.drain_plan(dump(plane), timeout=300)
        assert (answer.verdict, answer.wave_count, answer.alert) == ("feasible", 2, None)
        assert answer.waves["rounds"].max() > 1
        first, second = (" ".join(answer.waves.filter(wave=n)["node"]) for n in (1, 2))

        assert "PODFIT_SERVICE" in plane.shell(answer.commands, check=False).stderr
        assert node_specs(plane) == before

        # The servicing step notes its nodes and any pods on them, and fails the second time that it is called.
        service = tmp_path / "service"
        service.write_text(
            'echo "$*" >> log\n'
            "for node; do kubectl get pods -o name --field-selector=spec.nodeName=$node; done >> log\n"
            '[ "$(wc -l < log)" != 2 ]\n'
        )
        options = {"folder": tmp_path, "PODFIT_SERVICE": f"sh {service}"}
        assert plane.shell(answer.commands, check=False, **options).returncode
        marked = [name for name, spec in node_specs(plane).items() if "podfit/service" in str(spec)]
        assert " ".join(marked) == second
        plane.shell(answer.commands, **options)

        assert (tmp_path / "log").read_text().splitlines() == [first, second, second]
        assert node_specs(plane) == before
        assert min(counts) == 3
        assert len(ready(plane, "web")) == 4


@pytest.mark.parametrize("stopped_after", [1, 3])
def test_a_stop_between_two_calls_of_kubectl_loses_nothing(control_plane, tmp_path, stopped_after):
    """The stops come while the nodes are being marked, and while the first wave is being noted as done."""
    plane = control_plane
    plane.wipe()
    plane.create([build.node(f"n{n}") for n in range(3)])
    before, answer = node_specs(plane), pf.drain_plan(dump(plane), max_nodes=2)
    stopping = (
        f'kubectl() {{ [ "$1" != taint ] || {{ echo >> calls; [ "$(wc -l < calls)" -le {stopped_after} ]; }} '
        '&& command kubectl "$@"; }'
    )
    options = {"folder": tmp_path, "PODFIT_SERVICE": "echo >> log"}
    commands = ["sleep() { :; }", *answer.commands]
    assert plane.shell([stopping, *commands], check=False, **options).returncode
    plane.shell(commands, **options)
    assert (tmp_path / "log").read_text().splitlines() == ["n0 n1"] * (1 + (stopped_after > 1)) + ["n2"]
    assert node_specs(plane) == before


def test_the_runbook_services_no_node_to_which_a_pod_has_come_back(control_plane, tmp_path):
    plane = control_plane
    plane.wipe()
    pod = workloads.owned(
        build.pod("web", on="n0", tolerations=[{"operator": "Exists"}]), "ReplicaSet", "web"
    )
    pod["metadata"]["ownerReferences"][0]["uid"] = "web"
    plane.create([build.node("n0"), build.node("n1"), pod])
    answer = pf.drain_plan(dump(plane), "n0")
    # A drain after which the pod is still there looks like one after which it is back.
    idle = 'kubectl() { case "$*" in drain*timeout*) ;; *) command kubectl "$@";; esac; }'
    done = plane.shell([idle, *answer.commands], folder=tmp_path, check=False, PODFIT_SERVICE="echo >> log")
    assert "empty nodes" in done.stderr
    assert not (tmp_path / "log").exists()


def test_the_runbook_brings_back_no_node_that_is_not_ready(control_plane, tmp_path):
    plane = control_plane
    plane.wipe()
    nodes = [build.node(f"n{n}") for n in range(2)]
    for node, status in zip(nodes, ("False", "True"), strict=True):
        node["status"]["conditions"] = [{"type": "Ready", "status": status}]
    plane.create(nodes)
    commands = ["sleep() { [ ! -e log ] || exit 1; }", *pf.drain_plan(dump(plane)).commands]
    options = {"folder": tmp_path, "PODFIT_SERVICE": "echo >> log"}
    assert plane.shell(commands, check=False, **options).returncode
    assert node_specs(plane)["n0"]["unschedulable"]
    plane.patch(nodes[0], {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "/status")
    plane.shell(commands, **options)
    assert (node_specs(plane), (tmp_path / "log").read_text()) == ({"n0": {}, "n1": {}}, "n0 n1\n")
