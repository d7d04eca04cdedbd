import random

import msgspec
import pytest

from podfit.model import api
from podfit.model.profile import HostPort, Profiles
from podfit.model.requests import node_allocatable, pod_requests


def asks(cpu, **rest):
    return {"name": "main", "resources": {"requests": {"cpu": cpu}}, **rest}


def sidecar(cpu, **rest):
    return asks(cpu, restartPolicy="Always", **rest)


def requests(status=None, **spec):
    found = pod_requests(msgspec.convert(spec, api.PodSpec), msgspec.convert(status, api.PodStatus | None))
    assert found.pop("pods") == 1
    return found


CASES = {
    "nothing asked": ({"containers": [{}, asks(0)]}, {}),
    "containers add up": ({"containers": [asks(1), asks("250m")]}, {"cpu": 1250}),
    "the largest init container": (
        {"containers": [asks(1)], "initContainers": [asks(3), asks(2)]},
        {"cpu": 3000},
    ),
    "each resource has its own peak": (
        {"containers": [asks(2)], "initContainers": [{"resources": {"requests": {"cpu": 1, "memory": 7}}}]},
        {"cpu": 2000, "memory": 7},
    ),
    "a sidecar lasts": ({"containers": [asks(1)], "initContainers": [sidecar(2)]}, {"cpu": 3000}),
    "a sidecar runs beside later init containers": (
        {"containers": [asks(1)], "initContainers": [sidecar(2), asks(4)]},
        {"cpu": 6000},
    ),
    "but not beside earlier ones": (
        {"containers": [asks(1)], "initContainers": [asks(4), sidecar(2)]},
        {"cpu": 4000},
    ),
    "overhead comes on top": (
        {"containers": [asks(1)], "initContainers": [asks(2)], "overhead": {"cpu": "100m", "memory": 5}},
        {"cpu": 2100, "memory": 5},
    ),
    "a limit is the request where there is none": (
        {"containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 4, "nvidia.com/gpu": 2}}}]},
        {"cpu": 1000, "nvidia.com/gpu": 2},
    ),
    "a request of zero stays zero": (
        {"containers": [{"resources": {"requests": {"cpu": 0}, "limits": {"cpu": 4}}}]},
        {},
    ),
    "the pod's request replaces its containers'": (
        {"containers": [asks(1)], "resources": {"requests": {"cpu": 3}}, "overhead": {"cpu": 1}},
        {"cpu": 4000},
    ),
    "the pod's limit counts only where no container asks": (
        {"containers": [asks(1)], "resources": {"limits": {"cpu": 3, "memory": 9}}},
        {"cpu": 1000, "memory": 9},
    ),
    "bytes round up after the sum": (
        {"containers": [{"resources": {"requests": {"memory": "500m"}}}] * 2},
        {"memory": 1},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_requests(case):
    spec, expected = CASES[case]
    assert requests(**spec) == expected


def test_requests_are_the_peak_of_a_pods_life():
    dice = random.Random(0)
    for _ in range(300):
        starts = [(dice.randint(1, 9), dice.random() < 0.5) for _ in range(dice.randrange(5))]
        main = dice.randint(1, 9)
        moments = [cpu + sum(c for c, lasts in starts[:n] if lasts) for n, (cpu, _) in enumerate(starts)]
        moments.append(main + sum(cpu for cpu, lasts in starts if lasts))
        init = [sidecar(cpu) if lasts else asks(cpu) for cpu, lasts in starts]
        assert requests(containers=[asks(main)], initContainers=init) == {"cpu": 1000 * max(moments)}


@pytest.mark.parametrize(
    ("asked", "has", "reason", "held"), [(1, 3, "", 3), (5, 3, "Deferred", 5), (5, 3, "Infeasible", 3)]
)
def test_a_resize_holds_the_larger_amount_unless_it_was_refused(asked, has, reason, held):
    status = {
        "containerStatuses": [asks(has, allocatedResources={"cpu": has})],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert requests(status, containers=[asks(asked)]) == {"cpu": held * 1000}


def test_capacity_stands_in_for_a_missing_allocatable():
    def room(**status):
        return node_allocatable(msgspec.convert({"metadata": {}, "status": status}, api.Node))

    assert room(capacity={"cpu": 4}) == {"cpu": 4000}
    assert room(capacity={"cpu": 4}, allocatable={"cpu": "3900m"}) == {"cpu": 3900}


def pod(name="p", labels=None, **spec):
    metadata = {"name": name, "namespace": "ns", "labels": labels or {}}
    return msgspec.convert({"metadata": metadata, "spec": {"containers": [asks(1)], **spec}}, api.Pod)


def test_replicas_share_a_profile_and_other_pods_do_not():
    profiles = Profiles()
    first = profiles.of(pod("a"))
    assert profiles.of(pod("b", nodeName="n")) is first
    assert profiles.of(pod("c", {"app": "web"})) is not first
    assert profiles.of(pod("d", containers=[asks(2)])).requests["cpu"] == 2000


def test_host_ports_come_from_lasting_containers_and_the_host_network():
    def ports(**spec):
        return Profiles().of(pod(**spec)).host_ports

    init = [asks(1, ports=[{"hostPort": 1}]), sidecar(1, ports=[{"hostPort": 2, "protocol": "UDP"}])]
    plain = [asks(1, ports=[{"containerPort": 80}])]
    assert ports(initContainers=init, containers=plain) == (HostPort("UDP", 2, "0.0.0.0"),)
    assert ports(containers=plain, hostNetwork=True) == (HostPort("TCP", 80, "0.0.0.0"),)


def test_label_keys_take_the_pods_own_values():
    term = {"topologyKey": "k", "labelSelector": {}, "matchLabelKeys": ["a", "z"], "mismatchLabelKeys": ["b"]}
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    (found,) = Profiles().of(pod(labels={"a": "1", "b": "2"}, affinity=affinity)).affinity
    assert found.pods.selector == (api.Requirement("a", "In", ("1",)), api.Requirement("b", "NotIn", ("2",)))
    assert found.pods.namespaces == ("ns",)
