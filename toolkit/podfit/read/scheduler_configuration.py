"""A KubeSchedulerConfiguration, as a file of its own or inside a ConfigMap."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from podfit.model.api import scheduler as config
from podfit.model.errors import InputError, suggestion
from podfit.model.naming import api_group
from podfit.model.scheduler_profile import DEFAULT_SCHEDULER
from podfit.read import fields
from podfit.read.kinds import TypeMeta
from podfit.read.yaml_text import yaml_documents

KIND = config.KubeSchedulerConfiguration
_DECLARED = re.compile(rf"""kind["']?\s*:\s*["']?{KIND.__name__}\b""")
_ARGUMENTS = {
    "NodeAffinity": ("addedAffinity",),
    "NodeResourcesFit": ("ignoredResources", "ignoredResourceGroups", "scoringStrategy"),
    "NodeResourcesBalancedAllocation": ("resources",),
    "PodTopologySpread": ("defaultingType", "defaultConstraints"),
    "InterPodAffinity": ("hardPodAffinityWeight", "ignorePreferredTermsOfExistingPods"),
    "DefaultPreemption": ("minCandidateNodesPercentage", "minCandidateNodesAbsolute"),
}
"""The arguments of any other plugin are dropped unread, since they can hold anything."""
_STRATEGIES = ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")


def configurations_in(data: Mapping[str, Any], own: TypeMeta, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each configuration that a manifest is or holds, after the path to it. Each is given a name."""
    if own.kind == KIND.__name__:
        yield "", _named(data, name)
    elif own.kind == "ConfigMap" and isinstance(entries := data.get("data"), Mapping):
        for key, text in entries.items():
            if isinstance(text, str) and _DECLARED.search(text):
                for document in _documents(str(key), text):
                    if isinstance(document, Mapping) and document.get("kind") == KIND.__name__:
                        yield f"data.{key}", _named(document, f"{name}/{key}")


def _documents(key: str, text: str) -> list[Any]:
    try:
        return [document for _, document in yaml_documents(text.encode())]
    except InputError as error:
        # A script or a manual may quote a configuration.
        if not key.endswith((".yaml", ".yml", ".json")):
            return []
        raise InputError(error.problem, field=f"data.{key}") from None


def _named(data: Mapping[str, Any], name: str) -> dict[str, Any]:
    names = [str(each.get("schedulerName", DEFAULT_SCHEDULER)) for each in _mappings(data.get("profiles"))]
    return {**data, "metadata": {"name": name or "+".join(names) or DEFAULT_SCHEDULER}}


def _mappings(entries: Any) -> list[Mapping[str, Any]]:
    """Returns a list's entries, or none if it is malformed, which the walk over its fields then reports."""
    is_sound = isinstance(entries, list | tuple) and all(isinstance(each, Mapping) for each in entries)
    return list(entries) if is_sound else []


def without_foreign_arguments(data: Mapping[str, Any]) -> dict[str, Any]:
    version = str(data.get("apiVersion") or KIND.default_api_version)
    if api_group(version) != api_group(KIND.default_api_version):
        raise InputError(f"must be {KIND.default_api_version}, not {version}.", field="apiVersion")
    profiles = [dict(each) for each in _mappings(data.get("profiles"))]
    for number, profile in enumerate(profiles):
        if entries := _mappings(profile.get("pluginConfig")):
            path = f"profiles[{number}].pluginConfig"
            profile["pluginConfig"] = [_trimmed(each, f"{path}[{n}]") for n, each in enumerate(entries)]
    return {**data, "profiles": profiles or data.get("profiles")}


def _trimmed(entry: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    name, args = str(entry.get("name")), entry.get("args")
    if name not in _ARGUMENTS:
        return {key: value for key, value in entry.items() if key != "args"}
    for key in args if isinstance(args, Mapping) else ():
        if key in fields.read_fields(config.PluginArgs) and key not in _ARGUMENTS[name]:
            raise InputError(f"is not an argument of {name}.", field=f"{path}.args.{key}")
    return entry


def check_configuration(configuration: config.KubeSchedulerConfiguration) -> None:
    """Raises for what kube-scheduler would refuse to start with, where accepting it could change an answer."""
    _distinct([each.scheduler_name for each in configuration.profiles], "profiles[{}].schedulerName")
    for number, profile in enumerate(configuration.profiles):
        path = f"profiles[{number}]"
        _distinct([each.name for each in profile.plugin_config], f"{path}.pluginConfig[{{}}].name")
        for point, plugins in (("multiPoint", profile.plugins.multi_point), ("score", profile.plugins.score)):
            for index, plugin in enumerate(plugins.enabled):
                _within(plugin.weight, 0, 2**31 - 1, f"{path}.plugins.{point}.enabled[{index}].weight")
        for index, entry in enumerate(profile.plugin_config):
            _check_arguments(entry.args, f"{path}.pluginConfig[{index}].args")


def _check_arguments(args: config.PluginArgs, path: str) -> None:
    _check_strategy(args.scoring_strategy, f"{path}.scoringStrategy")
    _within(args.hard_pod_affinity_weight, 0, 100, f"{path}.hardPodAffinityWeight")
    _within(args.min_candidate_nodes_percentage, 0, 100, f"{path}.minCandidateNodesPercentage")
    _one_of(args.defaulting_type, ("System", "List"), f"{path}.defaultingType")
    if args.default_constraints and args.defaulting_type != "List":
        raise InputError("must be List where there are defaultConstraints.", field=f"{path}.defaultingType")
    for index, constraint in enumerate(args.default_constraints):
        if constraint.label_selector is not None:
            raise InputError(
                "must be left out. The selector comes from each pod's Services and controller.",
                field=f"{path}.defaultConstraints[{index}].labelSelector",
            )


def _check_strategy(strategy: config.ScoringStrategy, path: str) -> None:
    _one_of(strategy.type, _STRATEGIES, f"{path}.type")
    for index, resource in enumerate(strategy.resources):
        _within(resource.weight, 0, 100, f"{path}.resources[{index}].weight")
    shape, path = strategy.requested_to_capacity_ratio.shape, f"{path}.requestedToCapacityRatio.shape"
    if strategy.type == "RequestedToCapacityRatio" and not shape:
        raise InputError("is missing.", field=path)
    for index, point in enumerate(shape):
        lowest = shape[index - 1].utilization + 1 if index else 0
        _within(point.utilization, lowest, 100, f"{path}[{index}].utilization")
        _within(point.score, 0, 10, f"{path}[{index}].score")


def _distinct(names: Sequence[str], path: str) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise InputError(f"{name!r} is there twice.", field=path.format(index))


def _within(number: int, least: int, most: int, path: str) -> None:
    if not least <= number <= most:
        raise InputError(f"must be from {least} to {most}, not {number}.", field=path)


def _one_of(value: str, choices: Sequence[str], path: str) -> None:
    if value not in choices:
        raise InputError(f"cannot be {value!r}.{suggestion(value, choices)}", field=path)
