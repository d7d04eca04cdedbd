"""KubeSchedulerConfiguration. No address, credential or out-of-tree plugin's argument is kept."""

from typing import ClassVar

from podfit.model.api.meta import Object, Part
from podfit.model.api.pods import NodeAffinity, SpreadConstraint


class Weighted(Part, frozen=True):
    """A plugin or a resource. A weight of 0 stands for 1."""

    name: str
    weight: int = 0


class PluginSet(Part, frozen=True):
    enabled: tuple[Weighted, ...] = ()
    disabled: tuple[Weighted, ...] = ()


class Plugins(Part, frozen=True):
    """The extension points that decide whether a pod is placed, and where."""

    unread: ClassVar[str] = "preBind bind postBind placementGenerate placementScore podGroupPostFilter"

    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()


class ShapePoint(Part, frozen=True):
    utilization: int = 0
    score: int = 0


class Ratio(Part, frozen=True):
    shape: tuple[ShapePoint, ...] = ()


class ScoringStrategy(Part, frozen=True):
    type: str
    resources: tuple[Weighted, ...] = ()
    requested_to_capacity_ratio: Ratio = Ratio()


class PluginArgs(Part, frozen=True):
    """The arguments of all the in-tree plugins. No two of these plugins share a field."""

    unread: ClassVar[str] = "apiVersion kind"

    added_affinity: NodeAffinity = NodeAffinity()
    ignored_resources: tuple[str, ...] = ()
    ignored_resource_groups: tuple[str, ...] = ()
    scoring_strategy: ScoringStrategy = ScoringStrategy("LeastAllocated")
    defaulting_type: str = "System"
    default_constraints: tuple[SpreadConstraint, ...] = ()
    hard_pod_affinity_weight: int = 1
    ignore_preferred_terms_of_existing_pods: bool = False
    resources: tuple[Weighted, ...] = ()
    min_candidate_nodes_percentage: int = 10
    min_candidate_nodes_absolute: int = 100


class PluginConfig(Part, frozen=True):
    name: str
    args: PluginArgs = PluginArgs()


class KubeSchedulerProfile(Part, frozen=True):
    scheduler_name: str = "default-scheduler"
    percentage_of_nodes_to_score: int | None = None
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()


class ManagedResource(Part, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class Extender(Part, frozen=True):
    unread: ClassVar[str] = (
        "urlPrefix weight enableHTTPS tlsConfig httpTimeout nodeCacheCapable ignorable bindVerb preemptVerb"
    )

    filter_verb: str = ""
    prioritize_verb: str = ""
    managed_resources: tuple[ManagedResource, ...] = ()


class KubeSchedulerConfiguration(Object, frozen=True, kw_only=True):
    """No API server serves this kind. The reader names it after its ConfigMap, or after its profiles."""

    default_api_version: ClassVar[str] = "kubescheduler.config.k8s.io/v1"
    unread: ClassVar[str] = (
        "clientConnection leaderElection parallelism enableProfiling enableContentionProfiling "
        "podInitialBackoffSeconds podMaxBackoffSeconds delayCacheUntilActive healthzBindAddress metricsBindAddress"
    )

    percentage_of_nodes_to_score: int | None = None
    profiles: tuple[KubeSchedulerProfile, ...] = ()
    extenders: tuple[Extender, ...] = ()
