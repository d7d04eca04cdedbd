"""A DaemonSet runs one pod on each node that it selects and tolerates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Pod
from podfit.model.store import Store
from podfit.model.taints import barring
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.replicas import Batch, Planner, is_active
from podfit.workloads.templates import pinned, target_node

_AUTOMATIC = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


class DaemonSetSpec(Section, frozen=True):
    template: api.PodTemplate
    selector: api.LabelSelector | None = None


class DaemonSet(Workload, frozen=True, kw_only=True):
    spec: DaemonSetSpec

    default_api_version: ClassVar[str] = "apps/v1"
    plural, short_name = "daemonsets", "ds"
    per_node = True

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        """The count is that for each node."""
        return (PodSet(self._template(), 1),)

    def _template(self) -> api.PodTemplate:
        return replace(self.spec.template, spec=daemon_spec(self.spec.template.spec))

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        return sum(map(is_active, family.pods))

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        served = {target_node(pod.source.spec) for pod in family.pods if pod.state != "ended"}
        for node in planner.nodes:
            if node.name not in served and (template := _started_on(node, pod_set.template)):
                yield Batch(self, template, [planner.name(self, node.name)])

    def template_on(self, node: Node) -> api.PodTemplate | None:
        return _started_on(node, self._template())

    def abandons(self, pod: api.Pod, nodes: Mapping[str, Node]) -> bool:
        if not (nodes and (target := target_node(pod.spec))):
            return False
        node, spec = nodes.get(target), self._template().spec
        if node is None or not _selects(spec, node):
            return True
        return any(taint.effect == "NoExecute" for taint in barring(node.taints, spec.tolerations))

    def awaits(self, pod: Pod) -> bool:
        return True

    def resized(self, size: int) -> Self:
        raise InputError("A DaemonSet has one pod a node, and cannot be scaled.", obj=title(self))


def daemon_spec(spec: api.PodSpec) -> api.PodSpec:
    """Adds the controller's tolerations, each in place of a timed one of the template's."""
    wanted = _AUTOMATIC + ((("network-unavailable", "NoSchedule"),) if spec.host_network else ())
    added = tuple(api.Toleration(f"node.kubernetes.io/{key}", "Exists", "", effect) for key, effect in wanted)
    own = tuple(each for each in spec.tolerations if replace(each, toleration_seconds=None) not in added)
    return replace(spec, tolerations=own + added)


def _started_on(node: Node, template: api.PodTemplate) -> api.PodTemplate | None:
    spec = template.spec
    starts = _selects(spec, node) and not barring(node.taints, spec.tolerations)
    return replace(template, spec=pinned(spec, node.name)) if starts else None


def _selects(spec: api.PodSpec, node: Node) -> bool:
    return (
        spec.node_name in ("", node.name)
        and spec.node_selector.items() <= node.labels.items()
        and selects_node(spec.affinity.node_affinity.required, node.name, node.labels)
    )
