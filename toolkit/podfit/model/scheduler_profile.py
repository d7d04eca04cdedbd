"""A profile of kube-scheduler: which plugins run for the pods of one `schedulerName`, and with what arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from podfit.model.api import NodeSelector
from podfit.model.api import scheduler as config
from podfit.model.quantity import is_extended

DEFAULT_SCHEDULER = "default-scheduler"
DEFAULT_WEIGHTS: Mapping[str, int] = {
    "TaintToleration": 3,
    **dict.fromkeys(("NodeAffinity", "PodTopologySpread", "InterPodAffinity", "DynamicResources"), 2),
    **dict.fromkeys(("NodeResourcesFit", "NodeResourcesBalancedAllocation", "ImageLocality"), 1),
}
FILTERS = frozenset(
    {
        *("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit"),
        *("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone"),
        *("PodTopologySpread", "InterPodAffinity", "DynamicResources"),
    }
)
_DEFAULT_PLUGINS = {*FILTERS, *DEFAULT_WEIGHTS, "DefaultPreemption"}
IN_TREE = frozenset(
    {
        *_DEFAULT_PLUGINS,
        *("PrioritySort", "SchedulingGates", "NodeName", "DefaultBinder", "GangScheduling"),
        *("NodeDeclaredFeatures", "EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits"),
    }
)
_NEED_PRE_FILTER = {"NodePorts", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity"}
_NEED_PRE_SCORE = {"TaintToleration", "PodTopologySpread", "InterPodAffinity"}
_NO_ARGS = config.PluginArgs()


@dataclass(frozen=True, eq=False)
class SchedulerProfile:
    """With no arguments, this is kube-scheduler's default profile."""

    source: config.KubeSchedulerProfile = field(default_factory=config.KubeSchedulerProfile)
    configuration: config.KubeSchedulerConfiguration | None = None

    @property
    def name(self) -> str:
        return self.source.scheduler_name

    def args(self, plugin: str) -> config.PluginArgs:
        return next((each.args for each in self.source.plugin_config if each.name == plugin), _NO_ARGS)

    def running_at(self, point: config.PluginSet) -> dict[str, int]:
        """Returns the plugins that run at an extension point if they implement it, with their weights."""
        defaults = {name: DEFAULT_WEIGHTS.get(name, 1) for name in _DEFAULT_PLUGINS}
        return _overridden(_overridden(defaults, self.source.plugins.multi_point), point)

    @cached_property
    def disabled_filters(self) -> frozenset[str]:
        return FILTERS.difference(self.running_at(self.source.plugins.filter))

    @cached_property
    def required_nodes(self) -> NodeSelector | None:
        """The added affinity that every pod must meet, besides its own."""
        added = self.args("NodeAffinity").added_affinity
        return None if "NodeAffinity" in self.disabled_filters else added.required

    @cached_property
    def weights(self) -> Mapping[str, int]:
        """The weights of the score plugins that run."""
        return self.running_at(self.source.plugins.score)

    @cached_property
    def preempts(self) -> bool:
        return "DefaultPreemption" in self.running_at(self.source.plugins.post_filter)

    @property
    def scores_every_node(self) -> bool:
        own = self.source.percentage_of_nodes_to_score
        overall = self.configuration and self.configuration.percentage_of_nodes_to_score
        return (overall if own is None else own) == 100

    @property
    def extenders(self) -> tuple[config.Extender, ...]:
        return self.configuration.extenders if self.configuration else ()

    @cached_property
    def ignores_resources(self) -> bool:
        return "NodeResourcesFit" in self.disabled_filters or any(self._ignored)

    def ignores(self, resource: str) -> bool:
        """Says whether a pod may go to a node that lacks room for this resource."""
        names, groups = self._ignored
        is_listed = resource in names or resource.partition("/")[0] in groups
        return "NodeResourcesFit" in self.disabled_filters or (is_listed and is_extended(resource))

    @cached_property
    def _ignored(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The ignored names and groups. Upstream puts the extenders' names in place of the profile's own."""
        args = self.args("NodeResourcesFit")
        managed = (each for extender in self.extenders for each in extender.managed_resources)
        names = tuple(each.name for each in managed if each.ignored_by_scheduler)
        return names or args.ignored_resources, args.ignored_resource_groups

    @cached_property
    def unprepared(self) -> list[str]:
        """The plugins that fail with an error, because their preFilter or preScore is off."""
        plugins = self.source.plugins
        filters = _NEED_PRE_FILTER.difference(self.disabled_filters, self.running_at(plugins.pre_filter))
        scores = _NEED_PRE_SCORE.intersection(self.weights).difference(self.running_at(plugins.pre_score))
        return sorted(filters | scores)

    def out_of_tree(self, *points: config.PluginSet) -> list[str]:
        return sorted({name for point in points for name in self.running_at(point)} - IN_TREE)


DEFAULT_PROFILE = SchedulerProfile()


def profiles_in(configuration: config.KubeSchedulerConfiguration) -> Iterator[SchedulerProfile]:
    for source in configuration.profiles or (config.KubeSchedulerProfile(),):
        yield SchedulerProfile(source, configuration)


def _overridden(inherited: Mapping[str, int], changes: config.PluginSet) -> dict[str, int]:
    """Returns the plugins' weights after the changes. A plugin that is enabled again loses its inherited weight."""
    disabled = {each.name for each in changes.disabled}
    kept = {name: weight for name, weight in inherited.items() if disabled.isdisjoint((name, "*"))}
    return kept | {each.name: each.weight or 1 for each in changes.enabled}
