"""The questions agree with brute force where pods of several scheduler profiles share the nodes."""

import os
from copy import deepcopy
from random import Random

import pytest

from tests.rules import test_new_rule as twins
from tests.support import build
from tests.support.random_profiles import NAMES, WIDGET, configuration, filtering_profile, service
from tests.support.workloads import owned

FILTERS = ("NodeAffinity", "TaintToleration", "NodePorts", "InterPodAffinity", "PodTopologySpread")
WANTS = (
    {},
    {"extra": {WIDGET: "1"}},
    {"affinity": {"podAntiAffinity": build.pod_term("w", build.ZONE)}},
    {"affinity": {"podAntiAffinity": build.pod_term("w")}},
    {"nodeSelector": {build.ZONE: "x"}},
)


def objects_of(seed, *, replicas=2, taints=0.3, running=(1, 3)):
    random, nodes, pods = Random(seed), [], []

    def spec():
        return {"schedulerName": random.choice(NAMES), **deepcopy(random.choice(WANTS))}

    for number in range(random.randint(3, 4)):
        own = [f"{random.choice('ab')}:NoSchedule"] * (random.random() < taints)
        nodes.append(build.node(f"n{number}", 2, zone=random.choice("xy"), taints=own, extra={WIDGET: "1"}))
    for number, node in enumerate(random.sample(nodes, random.randint(*running))):
        pod = build.pod(
            f"r{number}", on=node["metadata"]["name"], labels={"app": random.choice("rw")}, **spec()
        )
        pods.append(owned(pod, "ReplicaSet", "r"))
    pods += [build.pod("p", labels={"app": "p"}, **spec())] * (replicas > 0 and random.random() < 0.5)
    config = configuration(*(filtering_profile(random, name, FILTERS, nodes) for name in NAMES))
    workload = build.workload("w", replicas, random.choice([1, 1, 2]), **spec())
    return [*nodes, *pods, config, service("w", {"app": "w"}), workload]


QUICK = [twins.test_headroom, twins.test_lifting, twins.test_consolidating]
SLOW = [
    twins.test_tolerating,
    twins.test_reserving,
    twins.test_breaking,
    twins.test_diff,
    twins.test_races_see_where_a_pod_can_land_and_count_on_no_node_that_another_pod_can_close,
]
"""`make profiles-twins` runs these too."""


@pytest.mark.parametrize("compare", QUICK + SLOW * ("PODFIT_SEEDS" in os.environ))
def test_a_question(compare, monkeypatch):
    monkeypatch.setattr(twins, "objects_of", objects_of)
    if compare is twins.test_reserving:
        monkeypatch.setitem(globals(), "FILTERS", FILTERS[1:])  # It refuses a workload with no NodeAffinity.
    compare()
