"""The commands that evict one pod and wait, on a real API server."""

import podfit as pf
from podfit.edits import evicting
from podfit.edits.scripts import addressed
from tests.support import build
from tests.support.workloads import budget


def test_an_eviction_asks_the_budget_waits_and_spares_a_successor_of_the_same_name(control_plane):
    plane, running = control_plane, {"status": {"phase": "Running"}}
    web, guarded = (build.pod(name, on="a", labels={"app": name}) | running for name in ("web", "db"))
    plane.wipe()
    plane.create([build.node("a"), web, guarded, budget("db", minAvailable=1)])
    status = {"observedGeneration": 1, "disruptionsAllowed": 0, "desiredHealthy": 1, "expectedPods": 1}
    plane.patch(budget("db"), {"status": status}, "/status")
    snapshot = pf.from_kube(kubeconfig=plane.kubeconfig)._snapshot
    pod = snapshot.pods["default/web"]

    def run(command):
        return plane.shell([addressed(snapshot.store, command)], check=False, KUBECONFIG="")

    refused = run(evicting.evict(snapshot.pods["default/db"], patience=1))
    assert refused.returncode
    assert "disruption budget" in refused.stderr
    assert "Gave up waiting for default/db to be evicted." in refused.stderr
    assert run(evicting.evict(pod)).returncode == 0
    assert "deletionTimestamp" in plane.get(web)["metadata"]
    assert run(evicting.has_gone(pod)).returncode
    plane.delete(web)
    plane.create([web])
    assert run(f"{evicting.evict(pod)} && {evicting.wait_until_gone(pod)}").returncode == 0
    assert "deletionTimestamp" not in plane.get(web)["metadata"]
