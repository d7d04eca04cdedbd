"""The score plugins of the default profile."""

from podfit.rules.scoring.balanced_allocation import BalancedAllocation
from podfit.rules.scoring.dynamic_resources import DeviceRanks
from podfit.rules.scoring.inter_pod_affinity import PreferredPods
from podfit.rules.scoring.node_affinity import PreferredNodes
from podfit.rules.scoring.node_resources_fit import Allocated
from podfit.rules.scoring.plugin import Scorer
from podfit.rules.scoring.pod_topology_spread import SoftSpread
from podfit.rules.scoring.taint_toleration import SoftTaints

SCORERS: tuple[type[Scorer], ...] = (
    Allocated,
    BalancedAllocation,
    SoftTaints,
    PreferredNodes,
    PreferredPods,
    SoftSpread,
    DeviceRanks,
)
