"""A StatefulSet numbers its pods, and gives each its own volumes."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.keys import by_key
from podfit.model.quantity import millis
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.adapter import Family, PodSet, Section, Workload
from podfit.workloads.kinds.replica_set import ReplicasSpec, Replicated
from podfit.workloads.replicas import Batch, Planner, check_share, share_rounded_down
from podfit.workloads.rollout_controller import Choice, Controller, Demand, Move, PodMaker, Progress
from podfit.workloads.templates import REVISION_LABEL, labelled, template_hash

_NAME_LABEL, _INDEX_LABEL = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"


class Ordinals(Section, frozen=True):
    start: int = 0

    allowed = {"start": range(2**31)}


class RollingUpdate(Section, frozen=True):
    partition: int = 0
    max_unavailable: int | str | None = None

    allowed = {"partition": range(2**31), "maxUnavailable": check_share}


class UpdateStrategy(Section, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()

    allowed = {"type": ("RollingUpdate", "OnDelete")}


class StatefulSetSpec(ReplicasSpec, frozen=True):
    volume_claim_templates: tuple[api.VolumeClaimTemplate, ...] = ()
    ordinals: Ordinals = Ordinals()
    pod_management_policy: str = "OrderedReady"
    update_strategy: UpdateStrategy | None = None

    allowed = {"podManagementPolicy": ("OrderedReady", "Parallel")}


class StatefulSet(Replicated, frozen=True, kw_only=True):
    spec: StatefulSetSpec

    plural, short_name = "statefulsets", "sts"
    stable_names = True
    own_labels = (_NAME_LABEL, _INDEX_LABEL)
    server_defaults = ("replicas", "update_strategy")

    @property
    def strategy(self) -> UpdateStrategy:
        return self.spec.update_strategy or UpdateStrategy()

    def immutable_field(self, stored: Self) -> str:
        if self.spec.pod_management_policy != stored.spec.pod_management_policy:
            return "spec.podManagementPolicy"
        return "" if self._claim_sizes() == stored._claim_sizes() else "spec.volumeClaimTemplates"

    def _claim_sizes(self) -> list[tuple[str, int]]:
        claims = self.spec.volume_claim_templates
        return [
            (each.metadata.name, millis(each.spec.resources.requests.get("storage", 0))) for each in claims
        ]

    @property
    def _ordinals(self) -> range:
        return range(self.spec.ordinals.start, self.spec.ordinals.start + self.size)

    def ordinal(self, pod_name: str) -> int | None:
        stem, _, suffix = pod_name.rpartition("-")
        return int(suffix) if stem == self.metadata.name and suffix.isdecimal() else None

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        return self.ordinal(name) is not None

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        """Yields the missing members. One that is terminating keeps its name, and is replaced only once it has gone."""
        present = {pod.source.metadata.name for pod in family.pods if pod.state != "ended"}
        template = pod_set.template
        revision = template_hash(template, family.pods, REVISION_LABEL)
        for ordinal in self._ordinals:
            if (name := f"{self.metadata.name}-{ordinal}") not in present:
                labels = {_NAME_LABEL: name, _INDEX_LABEL: str(ordinal), REVISION_LABEL: revision}
                yield Batch(self, with_own_volumes(self, labelled(template, labels), name), [name])

    def volume_claim_templates(self) -> Sequence[api.VolumeClaimTemplate]:
        return self.spec.volume_claim_templates

    def awaits(self, pod: Pod) -> bool:
        return self._is_member(pod)

    def _is_member(self, pod: Pod) -> bool:
        ordinal = self.ordinal(pod.source.metadata.name)
        return ordinal is not None and ordinal in self._ordinals

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list[Workload]]:
        return [pod for pod in ranked if not self._is_member(pod)], []

    def current_size(self, family: Family) -> int:
        return self.size

    def grown(self, family: Family, count: int) -> Self:
        """Surplus members have the next names already."""
        ordinals = (self.ordinal(pod.source.metadata.name) or 0 for pod in family.pods)
        return self.resized(self.size + count + sum(each >= self._ordinals.stop for each in ordinals))

    def unlike_replicas(self, snapshot: Snapshot) -> int:
        return members_with_old_volumes(self, snapshot, self._ordinals.stop)

    def growth_notes(self, family: Family, count: int) -> Iterator[Caveat]:
        waiting = [pod.name for pod in family.pods if pod.state in ("pending", "held")]
        if self.spec.pod_management_policy == "OrderedReady" and waiting and count:
            yield Caveat(
                "replicas-wait",
                f"StatefulSet {self.key} starts members in turn, so new ones wait for `{waiting[0]}`.",
            )

    def rolls(self, pod: Pod) -> bool:
        """Says whether a rollout replaces the pod. It waits for a pending member, and does not replace it."""
        return bool(pod.node)

    def replaces(self, pod: Pod) -> bool:
        first = self.spec.ordinals.start + self.strategy.rolling_update.partition
        return self.strategy.type != "OnDelete" and (self.ordinal(pod.source.metadata.name) or 0) >= first

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller:
        return _Rollout(self, before, family, maker, is_new)

    def rollout_notes(self, pods: Sequence[Pod]) -> Iterator[str]:
        if not any(pod.node for pod in pods):
            return
        if self.strategy.type == "OnDelete":
            yield "The StatefulSet's updateStrategy is OnDelete, so delete its running pods one by one."
        elif self.strategy.rolling_update.partition:
            yield "The patch replaces no pod below the StatefulSet's partition, so set that to 0."


def with_own_volumes(workload: Workload, template: api.PodTemplate, pod_name: str) -> api.PodTemplate:
    """Returns one member's template, which has a volume for each of the workload's claim templates."""
    claims = [each.metadata.name for each in workload.volume_claim_templates()]
    own = tuple(api.Volume(each, api.VolumeClaimSource(f"{each}-{pod_name}")) for each in claims)
    others = tuple(volume for volume in template.spec.volumes if volume.name not in claims)
    return replace(template, spec=replace(template.spec, volumes=own + others))


def members_with_old_volumes(workload: Workload, snapshot: Snapshot, first: int) -> int:
    """Counts the members from the ordinal `first` on that may find volumes which an earlier one has left."""
    stems = {f"{each.metadata.name}-{workload.metadata.name}" for each in workload.volume_claim_templates()}
    names = (claim.metadata.name.rpartition("-") for claim in snapshot.volume_claims.values())
    last = max((int(end) for stem, _, end in names if stem in stems and end.isdecimal()), default=-1)
    return max(last + 1 - first, 0)


class _Rollout(Controller):
    """The controller makes missing members, then deletes surplus ones, and then replaces from the highest down."""

    def __init__(
        self, own: StatefulSet, before: StatefulSet, family: Family, maker: PodMaker, is_new: bool
    ) -> None:
        limits, start = own.strategy.rolling_update, own.spec.ordinals.start
        self._in_turn = own.spec.pod_management_policy == "OrderedReady"
        amount = limits.max_unavailable
        self._unavailable = (
            max(1, share_rounded_down(amount, own.size)) if isinstance(amount, str) else amount
        )
        self.strategy = f"{own.strategy.type}, {own.spec.pod_management_policy}"
        self.strategy += f", partition {limits.partition}" * bool(limits.partition)
        self.strategy += f", maxUnavailable {self._unavailable}" * bool(amount)

        def by_place(pods: Sequence[Pod]) -> dict[int, Pod]:
            found = ((own.ordinal(pod.source.metadata.name), pod) for pod in pods)
            return dict(sorted((ordinal - start, pod) for ordinal, pod in found if ordinal is not None))

        def made(workload: StatefulSet, beside: Sequence[Pod]) -> dict[int, Pod]:
            pod_set = workload.pod_sets(family.store)[0]
            return by_place(
                maker.pods(workload.lacking(pod_set, 0, family._replace(pods=beside), maker.planner))
            )

        existing = by_place(family.pods)
        # A rollout that is under way has reached the highest member.
        revisions = [pod.profile.labels.get(REVISION_LABEL) for pod in existing.values()]
        updated = [
            pod
            for pod, each in zip(existing.values(), revisions, strict=True)
            if not is_new and each == revisions[-1]
        ]
        members = {place: pod for place, pod in existing.items() if 0 <= place < own.size}
        spared = {
            place: pod for place, pod in members.items() if pod not in updated and not own.replaces(pod)
        }
        maker.planner.reserve(own, own.size, own.size_field)
        final = by_place(updated) | made(own, updated) | spared
        if is_new and limits.partition and before.is_stored(family):
            lower = replace(own.resized(min(limits.partition, own.size)).spec, template=before.spec.template)
            final |= made(replace(own, spec=lower), family.pods)
        self._members = [(members.get(place), final[place]) for place in range(own.size) if place in final]
        self._surplus = [pod for place, pod in existing.items() if place not in members]
        self._replaced = {new: old for old, new in self._members if old and old is not new}
        self.new = [new for old, new in self._members if old is not new or new in updated or not new.node]
        self.old = [*self._replaced.values(), *self._surplus]
        if spared:
            is_manual = own.strategy.type == "OnDelete"
            self.withheld = (
                f"its {'strategy is OnDelete' if is_manual else f'partition is {limits.partition}'}"
            )

    def _present(self, now: Progress) -> list[Pod]:
        """Returns each member's pod, or the one that the controller would make for it."""
        return [old if old and old in now.existing else new for old, new in self._members]

    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        pods = self._present(now)
        unready = [pod for pod in pods if not now.is_ready(pod)]
        missing = [pod for pod in (unready[:1] if self._in_turn else unready) if pod not in now.existing]
        surplus = [pod for pod in self._surplus if pod in now.existing]
        if missing:
            yield Move(create=Choice(missing))
        elif self._in_turn and unready:
            return
        elif surplus and not self._in_turn:
            yield Move(delete=Choice(surplus))
        elif surplus:
            if now.is_ready(surplus[-1]) or all(map(now.is_ready, surplus[:-1])):
                yield Move(delete=Choice(surplus[-1:]))
        else:
            stale = [
                n for n, (pod, (_, new)) in enumerate(zip(pods, self._members, strict=True)) if pod is not new
            ]
            if self._unavailable:
                doomed = stale[::-1][: max(0, self._unavailable - len(unready))]
            else:
                doomed = stale[-1:] if stale and all(map(now.is_ready, pods[stale[-1] + 1 :])) else []
            if doomed:
                yield Move(delete=Choice([pods[n] for n in doomed]))

    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> list[Demand] | None:
        new = set(self.new)
        others = (pod for pod in (*self._present(start), *self._surplus) if pod not in new)
        if not all(map(start.is_ready, others)) or (
            self._surplus and not all(old and old.node for old, _ in self._members)
        ):
            return None
        classes = by_key(self.new, class_of)
        found = [
            Demand(pods, list(filter(None, map(self._replaced.get, pods))), len(pods) - 1)
            for pods in classes.values()
        ]
        return [*found, Demand((), self._surplus, 0)]

    def caveats(self) -> Iterator[Caveat]:
        if (self._unavailable or 1) > 1:
            text = (
                "A StatefulSet's maxUnavailable counts only with the feature gate MaxUnavailableStatefulSet."
            )
            yield Caveat(
                "stateful-max-unavailable", f"{text} Without it, members are replaced one at a time."
            )

    def blocker(self, now: Progress) -> Pod | None:
        pods = [*self._present(now), *(pod for pod in self._surplus if pod in now.existing)]
        return next((pod for pod in (pods if self._in_turn else pods[::-1]) if not now.is_ready(pod)), None)

    def arithmetic(self, now: Progress) -> str:
        if not (pod := self.blocker(now)):
            return ""
        if pod in self.old:
            return (
                f"It waits for `{pod.name}` to be ready before it replaces any member, though that pod has the old "
                "template. If the new one mends it, delete that pod."
            )
        return f"It goes on only once `{pod.name}` is ready{', whose old pod is gone' * (pod in self._replaced)}."
