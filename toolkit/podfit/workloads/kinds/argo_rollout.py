"""Argo's Rollout makes its pods through ReplicaSets, like a Deployment, in canary or blue-green steps."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import full_name, title
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Family, PodSet, RolloutLimits, Section, Workload
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.kinds import deployment
from podfit.workloads.kinds.deployment import Deployment
from podfit.workloads.kinds.replica_set import ReplicaSet, Replicated
from podfit.workloads.operated import COUNT
from podfit.workloads.replicas import Batch, Planner, check_share, is_active, share_of, share_rounded_down
from podfit.workloads.rollout_controller import Controller, PodMaker, SideBySide
from podfit.workloads.templates import labelled, template_hash

_HASH = "rollouts-pod-template-hash"
_NO_TEMPLATE = (
    "The input lacks the Deployment that has the template of {}, so only the pods that exist count."
)


class TrafficRouting(Section, frozen=True):
    """Only its presence matters: the stable pods then stay until the end."""

    opaque = "alb ambassador apisix appMesh istio managedRoutes maxTrafficWeight nginx plugins smi traefik"


class BlueGreen(Section, frozen=True):
    unread = (
        "abortScaleDownDelaySeconds activeService autoPromotionEnabled autoPromotionSeconds maxUnavailable "
        "previewReplicaCount previewService scaleDownDelayRevisionLimit scaleDownDelaySeconds"
    )
    opaque = "activeMetadata postPromotionAnalysis prePromotionAnalysis previewMetadata"
    unmodelled = "antiAffinity"


class Canary(Section, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    traffic_routing: TrafficRouting | None = None
    dynamic_stable_scale: bool = False

    allowed = {"maxSurge": check_share, "maxUnavailable": check_share}
    unread = (
        "abortScaleDownDelaySeconds canaryService minPodsPerReplicaSet pingPong "
        "replicaProgressThreshold scaleDownDelayRevisionLimit scaleDownDelaySeconds stableService"
    )
    opaque = "analysis canaryMetadata stableMetadata steps"
    unmodelled = "antiAffinity"


class Strategy(Section, frozen=True):
    canary: Canary | None = None
    blue_green: BlueGreen | None = None


class Reference(Section, frozen=True):
    name: str
    kind: str = "Deployment"

    unread = "apiVersion scaleDown"


class RolloutSpec(Section, frozen=True):
    template: api.PodTemplate | None = None
    workload_ref: Reference | None = None
    selector: api.LabelSelector | None = None
    replicas: int | None = None
    strategy: Strategy = Strategy()

    allowed = {"replicas": COUNT}
    unread = (
        "analysis minReadySeconds paused progressDeadlineAbort progressDeadlineSeconds restartAt "
        "revisionHistoryLimit rollbackWindow"
    )


class Rollout(Replicated, frozen=True, kw_only=True):
    spec: RolloutSpec  # type: ignore[assignment]

    default_api_version: ClassVar[str] = "argoproj.io/v1alpha1"
    plural, short_name = "rollouts", "ro"
    manages = (ReplicaSet,)

    @classmethod
    def normalized(cls, manifest: Mapping[str, Any]) -> Mapping[str, Any]:
        """Drops the empty template that is stored with a Rollout which refers to another workload's."""
        match manifest:
            case {"spec": {"workloadRef": {}, **spec}}:
                return {
                    **manifest,
                    "spec": {**spec, "workloadRef": manifest["spec"]["workloadRef"], "template": None},
                }
        return manifest

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        template = self.spec.template
        if ref := self.spec.workload_ref:
            kind = ReplicaSet if ref.kind == "ReplicaSet" else Deployment
            lender = store.of(kind).get(f"{self.metadata.namespace}/{ref.name}")
            template = lender.spec.template if lender else None
        return (PodSet(template, self.size),) if template else ()

    def doubts(self, family: Family) -> Iterator[Doubt]:
        if self.size and not self.pod_sets(family.store):
            yield Doubt("missing-template", _NO_TEMPLATE, title(self))

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        return _HASH in labels

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        stem, _, suffix = name.rpartition("-")
        return stem if labels.get(_HASH) == suffix else None

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        """Returns its size, or during an update what its ReplicaSets want together, which may be more."""
        sizes = [each.size for each in family.children if each.size]
        return max(self.size, sum(sizes)) if len(sizes) > 1 else self.size

    def tolerated(self, pod_set: PodSet, family: Family) -> int:
        return max(self.wanted(pod_set, family), 2 * self.size)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        active = Counter(pod.owners[0] for pod in family.pods if is_active(pod))
        running = [each for each in family.children if each.size]
        for child in running if len(running) > 1 else ():
            if (share := min(missing, (child.size or 0) - active[full_name(child)])) > 0:
                missing -= share
                yield Batch(child, child.spec.template, planner.names(self, share))
        if missing:
            labels = {_HASH: template_hash(pod_set.template, family.pods, _HASH)}
            yield Batch(self, labelled(pod_set.template, labels), planner.names(self, missing))

    def current_size(self, family: Family) -> int:
        pod_sets = self.pod_sets(family.store)
        if not pod_sets:
            raise InputError("The input lacks the workload that has its pod template.", obj=title(self))
        return max(self.wanted(pod_sets[0], family), sum(map(is_active, family.pods)))

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        """Returns what its size leaves, without the extra pods of an update that is under way."""
        surplus = max(0, len(ranked) - self.size)
        sizes = Counter(pod.owners[0] for pod in ranked[surplus:])
        return list(ranked[:surplus]), [each.resized(sizes[full_name(each)]) for each in family.children]

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller | None:
        """Pauses and analyses are taken to pass. A canary that routes no traffic keeps to a Deployment's limits."""
        canary, blue_green = self.spec.strategy.canary, self.spec.strategy.blue_green
        if not (is_new and family.pods) or (canary and canary.dynamic_stable_scale):
            return None
        if blue_green or (canary and canary.traffic_routing):
            strategy = "blueGreen" if blue_green else "canary with trafficRouting"
            return SideBySide(self.all_anew(family.store, maker), family.pods, strategy)
        now, then = self._as_deployment(), before._as_deployment()
        own = maker._replace(make=lambda batch: maker.make(batch._replace(owner=self)))
        return now.controller(then, family, own, is_new) if canary and now and then else None

    def _as_deployment(self) -> Deployment | None:
        canary, template = self.spec.strategy.canary or Canary(), self.spec.template
        limits = deployment.RollingUpdate(canary.max_surge, canary.max_unavailable)
        strategy = deployment.Strategy(rolling_update=limits)
        spec = template and deployment.DeploymentSpec(template, self.selector, self.size, strategy=strategy)
        return Deployment(metadata=self.metadata, spec=spec) if spec else None

    def relaxations(self) -> Iterator[tuple[Self, Mapping[str, Any]]]:
        canary, like = self.spec.strategy.canary, self._as_deployment()
        if not (canary and like) or canary.traffic_routing:
            return
        for relaxed, patch in like.relaxations():
            if changes := patch["spec"]["strategy"]["rollingUpdate"]:
                limits = relaxed.strategy.rolling_update
                own = replace(canary, max_surge=limits.max_surge, max_unavailable=limits.max_unavailable)
                spec = replace(self.spec, strategy=Strategy(own))
                yield replace(self, spec=spec), {"spec": {"strategy": {"canary": changes}}}

    def rollout_limits(self) -> RolloutLimits | None:
        if (canary := self.spec.strategy.canary) is None:
            return None
        patch = {"spec": {"strategy": {"canary": {"maxUnavailable": 1}}}}
        unavailable = share_rounded_down(canary.max_unavailable, self.size)
        return RolloutLimits(share_of(canary.max_surge, self.size), unavailable, patch)

    def rollout_notes(self, pods: Sequence[Pod]) -> Iterator[str]:
        if pods:
            yield "The Rollout follows its own strategy, which may pause, or need room for a second set of pods."
