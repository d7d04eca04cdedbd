"""Taints, cordons, drains, and removing and adding nodes."""

import pytest

import podfit as pf
from podfit.cluster.cluster import without_taints
from tests.support import build
from tests.support.workloads import (
    allocated,
    budget,
    caveats,
    deployed,
    in_state,
    owned,
    pod_in,
    states,
    terminating,
    with_metadata,
)

CORDON = "node.kubernetes.io/unschedulable:NoSchedule"
AGENT = build.workload("agent", kind="DaemonSet")
MIRROR = with_metadata(
    owned(build.pod("proxy-a", on="a"), "Node", "a"), annotations={"kubernetes.io/config.mirror": "1"}
)


def taints(cluster):
    return {node: found for node, found in cluster.nodes.select("node", "taints").rows() if found}


def cluster_of(*objects, **first):
    return pf.from_objects([build.node("a", zone="z1", **first), build.node("b", zone="z2"), *objects])


def holders(cluster):
    return cluster.devices["claims"].to_list()


def test_a_taint_replaces_the_one_with_its_key_and_effect():
    cluster = cluster_of(taints=["k=old:NoSchedule", "k=old:NoExecute"]).taint(["a", "b"], "k=new:NoSchedule")
    assert taints(cluster) == {"a": ["k=new:NoSchedule", "k=old:NoExecute"], "b": ["k=new:NoSchedule"]}
    assert cluster.changes.commands == ["kubectl taint nodes a b k=new:NoSchedule --overwrite"]


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("k", []),
        ("k-", []),
        ("k:NoExecute", ["k=v:NoSchedule"]),
        ("k=v:NoSchedule-", ["k:NoExecute"]),
        (["k=v", "k:NoExecute"], []),
    ],
)
def test_untaint(pattern, left):
    cluster = cluster_of(taints=["other:NoSchedule", "k=v:NoSchedule", "k:NoExecute"])
    assert taints(cluster.untaint(["a", "b"], pattern)) == {"a": ["other:NoSchedule", *left]}


def test_a_cordon_goes_whole_however_it_is_lifted():
    cluster = cluster_of(taints=[CORDON], unschedulable=True)
    assert taints(cluster) == taints(cluster_of().cordon("a")) == {"a": [CORDON]}
    assert taints(cluster.uncordon("a")) == taints(cluster.untaint("a", CORDON)) == {}
    assert cluster.uncordon("b").changes.commands == []


def test_every_edit_recomputes_daemon_pods():
    cluster = cluster_of(AGENT, taints=["k:NoSchedule"])
    assert list(states(cluster)) == ["agent-b"]
    assert list(states(cluster.untaint("a", "k"))) == ["agent-a", "agent-b"]
    assert list(states(without_taints(cluster, cluster._snapshot.nodes[0].taints))) == ["agent-a", "agent-b"]
    assert list(states(cluster.tolerate("default/agent", "k"))) == ["agent-a", "agent-b"]
    assert list(states(cluster.taint("b", "k:NoSchedule"))) == []
    assert list(states(cluster.cordon("b"))) == ["agent-b"]


def busy():
    return cluster_of(
        *deployed("web", ["a", "a", "b"]),
        *(AGENT, owned(build.pod("agent-1", on="a"), "DaemonSet", "agent"), MIRROR),
        owned(build.pod("worker", on="a"), "PyTorchJob", "absent"),
        owned(build.pod("logs-1", on="a"), "DaemonSet", "logs"),
        terminating(owned(build.pod("leaving", on="a"), "ReplicaSet", "web-h1")),
        build.pod("shell", on="a"),
        build.device_class(),
        build.resource_slice("a", 2),
    )


def test_drain():
    cluster = busy().drain("a")
    assert taints(cluster) == {"a": [CORDON]}
    assert in_state(cluster, "running") == ["agent-1", "logs-1", "proxy-a", "web-h1-2"]
    assert in_state(cluster, "pending") == ["agent-b", "web-h1-0", "web-h1-1", "worker"]
    assert len(cluster.pods) == 8
    assert cluster.caveats == (
        "Emptying a deletes 1 ownerless pod (default/shell) that no controller will recreate.",
    )
    saving, draining = "\n".join(cluster.changes.commands).splitlines()
    assert "podfit-backup-default-pod-shell" in saving
    assert draining == "kubectl drain a --ignore-daemonsets --force"


@pytest.mark.parametrize("remove", [lambda c: c.remove_nodes("a"), lambda c: c.delete("node/a")])
def test_a_removed_node_takes_its_devices_and_its_own_pods(remove):
    cluster = remove(busy())
    assert (cluster.nodes["node"].to_list(), len(cluster.devices)) == (["b"], 0)
    assert sorted(states(cluster)) == ["agent-b", "web-h1-0", "web-h1-1", "web-h1-2", "worker"]
    assert "deletes 1 ownerless pod (default/shell)" in caveats(cluster)


def test_drains_report_a_budget_once_they_exceed_it_together():
    first = cluster_of(*deployed("web", ["a", "b"]), budget("web", minAvailable=1)).drain("a")
    assert first.caveats == ()
    assert "budget default/web: it evicts 1 pod and the budget allows 0" in caveats(first.drain("b"))


def test_a_drain_reports_do_not_disrupt():
    *owners, pod = deployed("web", ["a"])
    cluster = cluster_of(*owners, with_metadata(pod, annotations={"karpenter.sh/do-not-disrupt": "true"}))
    assert "disrupts default/web-h1-0, in spite of" in caveats(cluster.drain("a"))


def test_a_drain_releases_the_claims_that_no_one_else_uses():
    shared = allocated(build.claim("shared"), "fabric", ["gpu-0"], ["web-h1-0", "web-h1-1"])
    cluster = cluster_of(
        *deployed("web", ["a", "b"], claims=["shared"]),
        shared,
        build.resource_slice("fabric", 1, allNodes=True),
    )
    assert holders(cluster.drain("a")) == [["default/shared"]]
    assert holders(cluster.drain("a").drain("b")) == holders(cluster.drain(["a", "b"])) == [[]]


@pytest.mark.parametrize("with_template", [True, False])
def test_a_drained_pod_asks_for_its_devices_again(with_template):
    *owners, pod = deployed("web", ["a"], templates=["gpus"])
    pod["status"]["resourceClaimStatuses"] = [{"name": "gpus", "resourceClaimName": "made"}]
    template = [build.claim_template("gpus")] if with_template else []
    made = allocated(build.claim("made"), "a", ["gpu-0"], ["web-h1-0"])
    cluster = cluster_of(*owners, pod, made, build.resource_slice("a", 1), *template).drain("a")
    (key,) = pod_in(cluster, "web-h1-0").claims
    assert list(cluster._snapshot.claims) == [key]
    assert holders(cluster) == [[]]


def test_a_drain_releases_a_claim_that_only_its_reservation_ties_to_the_pod():
    made = allocated(build.claim("made"), "a", ["gpu-0"], ["web-h1-0"])
    cluster = cluster_of(*deployed("web", ["a"], templates=["gpus"]), made, build.resource_slice("a", 1))
    assert (holders(cluster), holders(cluster.drain("a"))) == ([["default/made"]], [[]])


def test_a_pod_whose_template_names_a_node_can_go_nowhere_else():
    cluster = cluster_of(*deployed("web", ["a"], nodeName="a")).drain("a")
    (term,) = pod_in(cluster, "web-h1-0").profile.spec.affinity.node_affinity.required.node_selector_terms
    assert term.match_fields[0].values == ("a",)


def test_new_nodes_are_empty_copies_without_lifecycle_taints():
    lifecycle = [CORDON, "karpenter.sh/disrupted:NoSchedule", "node.kubernetes.io/not-ready:NoExecute"]
    cluster = cluster_of(
        *(build.resource_slice("a", 2), allocated(build.claim("c"), "a", ["gpu-0"], [])),
        build.taint_rule("repair", "repair:NoSchedule", pool="a"),
        build.taint_rule("everywhere", "beta:None", driver=build.GPU),
        build.pod("p", on="a"),
        taints=["gpu:NoSchedule", *lifecycle],
        labels={"pool": "a"},
        unschedulable=True,
    ).add_nodes(like="a", count=2, labels={build.ZONE: "z3"})
    new = cluster.nodes.row(2, named=True)
    assert (new["node"], new["cpu_free"], new["taints"]) == ("a-new-2", 4, ["gpu:NoSchedule"])
    assert new["labels"] == [f"{build.HOST}=a-new-2", "pool=a", f"{build.ZONE}=z3"]
    copies = cluster.devices.filter(node="a-new-2").select("pool", "claims", "taints", "problem")
    assert copies.rows() == [("a-new-2", [], ["beta:None"], None)] * 2
    assert "a-new-3" in cluster.add_nodes(like="a").nodes["node"]


def test_a_new_node_gets_daemon_and_static_pods():
    cluster = busy()
    added = states(cluster.add_nodes(like="a")).items() - states(cluster).items()
    assert added == {("agent-a-new-1", "pending"), ("logs-a-new-1", "pending"), ("proxy-a-new-1", "running")}


def test_a_new_node_copies_its_share_of_a_pool_and_not_what_spans_nodes():
    devices = [build.device(f"gpu-{node}", nodeName=node) for node in "ab"]
    cluster = cluster_of(
        build.resource_slice("rack", devices, perDeviceNodeSelection=True),
        build.resource_slice("fabric", 1, allNodes=True),
        build.resource_slice("a", 3, name="outdated"),
        build.resource_slice("a", 1, generation=2),
    )
    grown = cluster.add_nodes(like="a").devices
    assert grown.filter(node="a-new-1")["device"].to_list() == ["gpu-0", "gpu-a"]
    assert len(grown) == len(cluster.devices) + 2


def test_no_command_names_a_pod_that_a_drain_has_replaced():
    cluster = busy().drain("a").nominate("default/web-h1-0", "b").tolerate("default/worker", "k")
    assert cluster.changes[1:].commands == []
    assert pod_in(cluster, "web-h1-0").nominated == "b"
