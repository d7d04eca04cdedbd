"""A Deployment makes its pods through ReplicaSets, one for each template that it has had."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from podfit.model import api
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod
from podfit.workloads.adapter import Family, PodSet, RolloutLimits, Section, Workload
from podfit.workloads.kinds.replica_set import ReplicaSet, ReplicasSpec, Replicated
from podfit.workloads.replicas import Batch, Planner, check_share, is_active, share_of
from podfit.workloads.templates import HASH_LABEL, labelled, same_template, template_hash


class RollingUpdate(Section, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"

    allowed = {"maxSurge": check_share, "maxUnavailable": check_share}


class Strategy(Section, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()

    allowed = {"type": ("RollingUpdate", "Recreate")}


class DeploymentSpec(ReplicasSpec, frozen=True):
    strategy: Strategy = Strategy()
    paused: bool = False


class Deployment(Replicated, frozen=True, kw_only=True):
    spec: DeploymentSpec

    plural, short_name = "deployments", "deploy"
    manages = (ReplicaSet,)

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        return HASH_LABEL in labels or (kind is ReplicaSet and name.rpartition("-")[0] == self.metadata.name)

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        """A Deployment names its ReplicaSets after itself and the template's hash."""
        stem, _, suffix = name.rpartition("-")
        return stem if labels.get(HASH_LABEL) == suffix else None

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        sizes = [each.size for each in _sets(family) if each.size]
        if len(sizes) < 2:
            return self.size
        return min(max(self.size, sum(sizes)), self.tolerated(pod_set, family))

    def tolerated(self, pod_set: PodSet, family: Family) -> int:
        return self.size + self.rollout_limits().surge

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        if not missing:
            return
        current = self._current_set(family)
        active = Counter(pod.owners[0] for pod in family.pods if is_active(pod))
        for old in _sets(family) if current and current.size else ():
            share = min(missing, old.size - active[full_name(old)])
            if old is not current and share > 0:
                missing -= share
                yield Batch(old, old.spec.template, planner.names(self, share))
        template = self.spec.template
        if current:
            labels = current.spec.template.metadata.labels
        else:
            labels = {HASH_LABEL: template_hash(template, () if family.children else family.pods, HASH_LABEL)}
        yield Batch(current or self, labelled(template, labels), planner.names(self, missing))

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        """A rollout that is under way keeps no extra pods."""
        surplus = max(0, len(ranked) - self.size)
        sizes = Counter(pod.owners[0] for pod in ranked[surplus:])
        if current := self._current_set(family):
            sizes[full_name(current)] += self.size - sizes.total()
        return list(ranked[:surplus]), [each.resized(sizes[full_name(each)]) for each in family.children]

    @property
    def paused(self) -> bool:
        return self.spec.paused

    def rollout_limits(self) -> RolloutLimits:
        """A percentage rounds up for the surge, and down for the unavailable pods."""
        limits, size = self.spec.strategy.rolling_update, self.size
        surge = share_of(limits.max_surge, size) if size and self.spec.strategy.type != "Recreate" else 0
        amount = limits.max_unavailable
        unavailable = amount if isinstance(amount, int) else int(amount[:-1]) * size // 100
        patch = {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}
        return RolloutLimits(surge, unavailable, patch)

    def is_behind(self, family: Family) -> bool:
        return any(each.size for each in family.children) and not self._current_set(family)

    def _current_set(self, family: Family) -> ReplicaSet | None:
        """Returns the ReplicaSet that runs its template. Those that differ only in images look alike."""
        return max(
            (each for each in _sets(family) if same_template(each.spec.template, self.spec.template)),
            key=lambda each: (each.size > 0, each.metadata.creation_timestamp or "", each.key),
            default=None,
        )


def _sets(family: Family) -> Sequence[ReplicaSet]:
    return cast("Sequence[ReplicaSet]", family.children)
