"""The score plugins of the default profile."""

from podfit.scheduler.scoring.balanced_allocation import BalancedAllocation
from podfit.scheduler.scoring.dynamic_resources import DeviceRanks
from podfit.scheduler.scoring.inter_pod_affinity import PreferredPods
from podfit.scheduler.scoring.node_affinity import PreferredNodes
from podfit.scheduler.scoring.node_resources_fit import Allocated
from podfit.scheduler.scoring.plugin import Scorer
from podfit.scheduler.scoring.pod_topology_spread import SoftSpread
from podfit.scheduler.scoring.taint_toleration import SoftTaints

SCORERS: tuple[type[Scorer], ...] = (
    Allocated,
    BalancedAllocation,
    SoftTaints,
    PreferredNodes,
    PreferredPods,
    SoftSpread,
    DeviceRanks,
)
