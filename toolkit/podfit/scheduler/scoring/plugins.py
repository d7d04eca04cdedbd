"""The score plugins of the default profile."""

from podfit.scheduler.scoring.balanced_allocation import BalancedAllocationScore
from podfit.scheduler.scoring.dynamic_resources import DynamicResourcesScore
from podfit.scheduler.scoring.inter_pod_affinity import InterPodAffinityScore
from podfit.scheduler.scoring.node_affinity import NodeAffinityScore
from podfit.scheduler.scoring.node_resources_fit import ResourcesFitScore
from podfit.scheduler.scoring.plugin import Scorer
from podfit.scheduler.scoring.pod_topology_spread import TopologySpreadScore
from podfit.scheduler.scoring.taint_toleration import TaintTolerationScore

SCORERS: tuple[type[Scorer], ...] = (
    ResourcesFitScore,
    BalancedAllocationScore,
    TaintTolerationScore,
    NodeAffinityScore,
    InterPodAffinityScore,
    TopologySpreadScore,
    DynamicResourcesScore,
)
