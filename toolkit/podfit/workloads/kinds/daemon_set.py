"""A DaemonSet runs one pod on each node that it selects and tolerates."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.selectors import selects_node
from podfit.model.snapshot import Node, Pod
from podfit.model.store import Store
from podfit.model.taints import barring
from podfit.model.words import counted
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.replicas import Batch, Planner, check_share, is_active, share_of
from podfit.workloads.rollout_controller import Choice, Controller, Demand, Move, PodMaker, Progress
from podfit.workloads.templates import REVISION_LABEL, labelled, pinned, target_node, template_hash

_AUTOMATIC = (
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
)


class RollingUpdate(Section, frozen=True):
    max_surge: int | str = 0
    max_unavailable: int | str = 1

    allowed = {"maxSurge": check_share, "maxUnavailable": check_share}


class UpdateStrategy(Section, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()

    allowed = {"type": ("RollingUpdate", "OnDelete")}


class DaemonSetSpec(Section, frozen=True):
    template: api.PodTemplate
    selector: api.LabelSelector | None = None
    update_strategy: UpdateStrategy | None = None


class DaemonSet(Workload, frozen=True, kw_only=True):
    spec: DaemonSetSpec

    default_api_version: ClassVar[str] = "apps/v1"
    plural, short_name = "daemonsets", "ds"
    per_node = True
    server_defaults = ("update_strategy",)

    @property
    def strategy(self) -> UpdateStrategy:
        return self.spec.update_strategy or UpdateStrategy()

    def invalid_field(self) -> tuple[str, str] | None:
        limits = self.strategy.rolling_update
        surges, stops = (bool(share_of(each, 1)) for each in (limits.max_surge, limits.max_unavailable))
        if self.strategy.type == "RollingUpdate" and surges == stops:
            problem = "must have 0 for exactly one of maxSurge and maxUnavailable (whose default is 1)"
            return "spec.updateStrategy.rollingUpdate", problem
        return super().invalid_field()

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        """Returns the pod set of a single node."""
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

    def replaces(self, pod: Pod) -> bool:
        return self.strategy.type != "OnDelete"

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller:
        return _Rollout(self, family, maker, is_new)

    def relaxations(self) -> Iterator[tuple[Self, Mapping[str, Any]]]:
        if share_of(self.strategy.rolling_update.max_surge, 1):
            patch = {"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}
            yield replace(self, spec=replace(self.spec, update_strategy=UpdateStrategy())), patch


class _Rollout(Controller):
    """The controller goes node by node in any order, and starts a new pod after the old one or, to surge, beside it."""

    def __init__(self, own: DaemonSet, family: Family, maker: PodMaker, is_new: bool) -> None:
        template = own.pod_sets(family.store)[0].template
        revision = template_hash(template, () if is_new else family.pods, REVISION_LABEL)
        updated: dict[str | None, Pod] = {}
        stale: dict[str | None, Pod] = {}
        for pod in family.pods:
            is_updated = not is_new and pod.profile.labels.get(REVISION_LABEL, revision) == revision
            (updated if is_updated else stale)[target_node(pod.source.spec)] = pod
        self._nodes: list[tuple[Pod | None, Pod]] = []
        template = labelled(template, {REVISION_LABEL: revision})
        for node in maker.planner.nodes:
            old = stale.get(node.name)
            if not (started := _started_on(node, template)):
                continue
            if old and not own.replaces(old) and node.name not in updated:
                self.withheld = "its strategy is OnDelete"
                continue
            batch = Batch(own, started, [maker.planner.name(own, node.name)])
            self._nodes.append((old, updated.get(node.name) or maker.pods([batch])[0]))
        nodes = {node.name: node for node in maker.planner.nodes}
        self._abandoned = [pod for pod in stale.values() if own.abandons(pod.source, nodes)]
        self.new = [new for _, new in self._nodes]
        self.old = [*(old for old, _ in self._nodes if old), *self._abandoned]
        limits = own.strategy.rolling_update
        self._surge = share_of(limits.max_surge, len(self.new))
        self._unavailable = 0 if self._surge else share_of(limits.max_unavailable, len(self.new)) or 1
        self.strategy = f"maxSurge {self._surge}, maxUnavailable {self._unavailable}"
        self.strategy = "OnDelete" if own.strategy.type == "OnDelete" else self.strategy

    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        create, delete = [], [pod for pod in self._abandoned if pod in now.existing]
        candidates, busy = [], 0
        for old, new in self._nodes:
            if not (old and old in now.existing):
                create += [] if new in now.existing else [new]
                busy += not (self._surge or now.is_ready(new))
            elif new in now.existing:
                busy += not (self._surge and now.is_ready(new))
                delete += [old] if not self._surge or now.is_ready(new) or not now.is_ready(old) else []
            elif now.is_ready(old):
                candidates.append(new if self._surge else old)
            elif self._surge:
                create.append(new)
            else:
                busy += 1
                delete.append(old)
        if create:
            yield Move(create=Choice(create))
        if delete:
            yield Move(delete=Choice(delete))
        if (count := min(len(candidates), (self._surge or self._unavailable) - busy)) > 0:
            choice = Choice((), candidates, count)
            yield Move(create=choice) if self._surge else Move(delete=choice)

    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> list[Demand]:
        found = [Demand((), self._abandoned, 0)]
        for old, new in self._nodes:
            surges = bool(self._surge and old and start.is_ready(old))
            found.append(Demand([new], [old] if old else [], int(surges), surges, int(surges)))
        return found

    def arithmetic(self, now: Progress) -> str:
        waiting = counted(sum(pod in now.existing and not now.is_ready(pod) for pod in self.new), "node")
        if not any(pod in now.existing for pod in self.old):
            return ""
        if self._surge:
            return f"Its maxSurge is {self._surge:,}, so an old pod stops only once the new one is ready beside it."
        return f"Its maxUnavailable is {self._unavailable:,}, and the pod is not ready on {waiting}."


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
