"""A Deployment makes its pods through ReplicaSets, one for each template that it has had."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

from msgspec.structs import replace

from podfit.model import api
from podfit.model.keys import by_key
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod
from podfit.model.words import counted
from podfit.workloads.adapter import Family, PodSet, RolloutLimits, Section, Workload
from podfit.workloads.kinds.replica_set import ReplicaSet, ReplicasSpec, Replicated
from podfit.workloads.replicas import Batch, Planner, check_share, is_active, share_of, share_rounded_down
from podfit.workloads.rollout_controller import (
    Choice,
    Controller,
    Demand,
    Move,
    PodMaker,
    Progress,
    deletion_cost,
)
from podfit.workloads.templates import HASH_LABEL, labelled, same_revision, same_template, template_hash


class RollingUpdate(Section, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"

    allowed = {"maxSurge": check_share, "maxUnavailable": check_share}


class Strategy(Section, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()

    allowed = {"type": ("RollingUpdate", "Recreate")}


class DeploymentSpec(ReplicasSpec, frozen=True):
    strategy: Strategy | None = None
    paused: bool | None = None


class Deployment(Replicated, frozen=True, kw_only=True):
    spec: DeploymentSpec

    plural, short_name = "deployments", "deploy"
    manages = (ReplicaSet,)
    server_defaults = ("replicas", "strategy", "paused")

    @property
    def strategy(self) -> Strategy:
        return self.spec.strategy or Strategy()

    def invalid_field(self) -> tuple[str, str] | None:
        limits = self.strategy.rolling_update
        if not (share_of(limits.max_surge, 1) or share_of(limits.max_unavailable, 1)):
            return "spec.strategy.rollingUpdate", "has 0 for both maxSurge and maxUnavailable"
        return super().invalid_field()

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        return HASH_LABEL in labels or (kind is ReplicaSet and name.rpartition("-")[0] == self.metadata.name)

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        """Returns the Deployment's name from its ReplicaSet's, which adds the template's hash."""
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
        """Returns what its size leaves, without the extra pods of a rollout that is under way."""
        surplus = max(0, len(ranked) - self.size)
        sizes = Counter(pod.owners[0] for pod in ranked[surplus:])
        if current := self._current_set(family):
            sizes[full_name(current)] += self.size - sizes.total()
        return list(ranked[:surplus]), [each.resized(sizes[full_name(each)]) for each in family.children]

    @property
    def paused(self) -> bool:
        return bool(self.spec.paused)

    def replaces(self, pod: Pod) -> bool:
        return not self.paused

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller:
        return _Rollout(self, before, family, maker, is_new)

    def relaxations(self) -> Iterator[tuple[Self, Mapping[str, Any]]]:
        if self.strategy.type == "Recreate":
            return
        unavailable = self.rollout_limits().unavailable
        amounts = sorted({min(unavailable + 2**power, self.size) for power in range(self.size.bit_length())})
        for amount in amounts:
            for surge in dict.fromkeys((self.strategy.rolling_update.max_surge, 0)):
                limits = {"maxUnavailable": amount} | ({} if surge else {"maxSurge": 0})
                strategy = Strategy(rolling_update=RollingUpdate(surge, amount))
                yield self._with(strategy), {"spec": {"strategy": {"rollingUpdate": limits}}}
        yield (
            self._with(Strategy("Recreate")),
            {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}},
        )

    def _with(self, strategy: Strategy) -> Self:
        return replace(self, spec=replace(self.spec, strategy=strategy))

    def rollout_limits(self) -> RolloutLimits:
        """Returns its limits. A percentage rounds up for the surge, and down for the unavailable pods."""
        limits, size = self.strategy.rolling_update, self.size
        surge = share_of(limits.max_surge, size) if size and self.strategy.type != "Recreate" else 0
        patch = {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}
        return RolloutLimits(surge, share_rounded_down(limits.max_unavailable, size), patch)

    def is_behind(self, family: Family) -> bool:
        return any(each.size for each in family.children) and not self._current_set(family)

    def _current_set(self, family: Family) -> ReplicaSet | None:
        """Returns the ReplicaSet that runs its template, or failing that one whose pods schedule alike."""
        return max(
            (each for each in _sets(family) if same_template(each.spec.template, self.spec.template)),
            key=lambda each: (
                bool(same_revision(each.spec.template, self.spec.template)),
                *(each.size > 0, each.metadata.creation_timestamp or "", each.key),
            ),
            default=None,
        )


def _sets(family: Family) -> Sequence[ReplicaSet]:
    return cast("Sequence[ReplicaSet]", family.children)


class _Rollout(Controller):
    """The Deployment controller sets the sizes of its ReplicaSets, and their controller makes and deletes pods.

    The old sets come first, from the oldest, and the new one is last.
    """

    def __init__(
        self, own: Deployment, before: Deployment, family: Family, maker: PodMaker, is_new: bool
    ) -> None:
        self._own, self._size = own, own.size
        self._surge, unavailable, _ = own.rollout_limits()
        self._recreates = own.strategy.type == "Recreate"
        # Where both limits come to 0, the controller allows one unavailable pod.
        self._unavailable = min(unavailable or int(not self._surge), own.size)
        self.strategy = f"maxSurge {self._surge}, maxUnavailable {self._unavailable}"
        self.strategy = "Recreate" if self._recreates else self.strategy
        sets, pods = _revisions(own, before, family, is_new)
        sizes = self._scaled([each.size for each in sets], before)
        self._sets = []
        for each, existing, size in zip(sets, pods, sizes, strict=True):
            most = max(size, own.size) if each is sets[-1] and not own.paused else size
            owner = each if each.metadata.uid else own
            maker.planner.reserve(own, lacking := max(0, most - len(existing)), own.size_field)
            made = maker.make(Batch(owner, each.spec.template, maker.planner.names(own, lacking)))
            self._sets.append([*existing, *made])
        self.sizes = tuple(sizes)
        self._set_of = {pod: index for index, pods in enumerate(self._sets) for pod in pods}
        self.new, self.old = self._sets[-1], [pod for pods in self._sets[:-1] for pod in pods]
        self._is_steady = all(pod.node for pod in self.old) and sum(sizes[:-1]) <= len(self.old)
        if own.paused:
            self.withheld = "it is paused" if self.old else ""
            self.new, self.old = [pod for pod in self._set_of if not pod.node], []

    def _scaled(self, sizes: list[int], before: Deployment) -> list[int]:
        """Shares a change of size among the sets that have pods, in proportion. Old ones can grow."""
        active = sorted((n for n, size in enumerate(sizes) if size), key=lambda n: -sizes[n])
        if len(active) == 1 and (self._own.paused or before.size != self._size):
            sizes[active[0]] = self._size
        elif active and before.size != self._size and not self._recreates:
            allowed = self._size + self._surge
            earlier = before.size + before.rollout_limits().surge or sum(sizes)
            left = allowed - sum(sizes)
            active.sort(key=lambda n: (-sizes[n], -n if left > 0 else n))
            bounded = min if left > 0 else max
            for n in active if left else ():
                share = bounded(left, (2 * sizes[n] * allowed + earlier) // (2 * earlier) - sizes[n])
                sizes[n], left = sizes[n] + share, left - share
            sizes[active[0]] = max(0, sizes[active[0]] + left)
        return sizes

    def role(self, pod: Pod) -> Hashable:
        return self._set_of[pod], deletion_cost(pod)

    def is_done(self, now: Progress) -> bool:
        if self._own.paused:
            return all(now.node_of(pod) for pod in self.new if pod.planned or pod in now.existing)
        return sum(map(now.is_ready, self.new)) >= self._size and not any(p in now.existing for p in self.old)

    def moves(self, now: Progress, sizes: tuple[int, ...]) -> Iterator[Move]:
        existing = [[pod for pod in pods if pod in now.existing] for pods in self._sets]
        has_surplus = False
        for pods, own, size in zip(self._sets, existing, sizes, strict=True):
            if len(own) < size:
                yield Move(create=Choice([pod for pod in pods if pod not in now.existing][: size - len(own)]))
            elif len(own) > size:
                has_surplus = True
                yield Move(delete=_first_to_go(own, len(own) - size, existing, now))
        if not (has_surplus or self._own.paused):
            ready = [sum(map(now.is_ready, pods)) for pods in existing]
            if (resized := self._resized(list(sizes), ready)) != sizes:
                yield Move(sizes=resized)

    def _resized(self, sizes: list[int], ready: Sequence[int]) -> tuple[int, ...]:
        *old, new = sizes
        if self._recreates:
            return (*(0 for _ in old), new if any(old) else self._size)
        grown = min(self._size, new + max(0, self._size + self._surge - sum(sizes)))
        if grown != new:
            return (*old, grown)
        needed = self._size - self._unavailable
        spare = sum(old) + ready[-1] - needed
        if spare > 0:
            for n, size in enumerate(old):
                cut = min(spare, size - ready[n])
                old[n], spare = size - cut, spare - cut
            spare = max(0, sum(ready) - needed)
            for n, size in enumerate(old):
                cut = min(spare, size)
                old[n], spare = size - cut, spare - cut
        return (*old, new)

    def demands(self, start: Progress, class_of: Callable[[Pod], Hashable]) -> list[Demand] | None:
        if len(self.new) > self._size or (self._own.paused and not all(pod.planned for pod in self.new)):
            return None
        if self._recreates or self._own.paused:
            return [Demand(self.new, self.old, 0)]
        return [Demand(self.new, self.old, self._size - self._unavailable, self._is_steady, self._surge)]

    def arithmetic(self, now: Progress) -> str:
        old = sum(pod in now.existing for pod in self.old)
        if not old:
            return "No old pod is left to make room." if self.old else ""
        written = self._own.strategy.rolling_update.max_unavailable
        origin = f" ({written} of {self._size:,}, rounded down)" if isinstance(written, str) else ""
        return (
            f"Its maxUnavailable is {self._unavailable:,}{origin}, so it keeps "
            f"{self._size - self._unavailable:,} of its {counted(self._size, 'replica')} available. It has "
            f"{old:,} old and {sum(map(now.is_ready, self.new)):,} new, so no old pod stops until another new "
            "one is ready."
        )


def _revisions(
    own: Deployment, before: Deployment, family: Family, is_new: bool
) -> tuple[list[ReplicaSet], list[list[Pod]]]:
    """Returns its ReplicaSets, with the new one last, and the pods of each. Those that the input lacks are made up."""
    oldest_first = sorted(family.pods, key=lambda pod: pod.source.metadata.creation_timestamp or "")
    pods = by_key(oldest_first, lambda pod: pod.owners[0])

    def made_up(template: api.PodTemplate, like: Sequence[Pod]) -> ReplicaSet:
        template = labelled(template, {HASH_LABEL: template_hash(template, like, HASH_LABEL)})
        return ReplicaSet(
            metadata=replace(own.metadata, uid=""), spec=ReplicasSpec(template, None, len(like))
        )

    given = sorted(_sets(family), key=lambda each: each.metadata.creation_timestamp or "")
    sets = [(each, pods.pop(full_name(each), [])) for each in given]
    sets += [(made_up(before.spec.template, like), like) for like in pods.values()]
    sets = [(each, like) for each, like in sets if each.size or like]
    same = (True,) if is_new else (True, None)
    matching = [pair for pair in sets if same_revision(pair[0].spec.template, own.spec.template) in same]
    new = matching[-1] if matching else (made_up(own.spec.template, ()), [])
    ordered = [*(pair for pair in sets if pair is not new), new]
    return [each for each, _ in ordered], [like for _, like in ordered]


def _first_to_go(pods: Sequence[Pod], count: int, family: Sequence[Sequence[Pod]], now: Progress) -> Choice:
    """Returns the pods that a ReplicaSet deletes first: unplaced, not ready, cheap, or on a crowded node."""
    crowd = Counter(now.node_of(pod) for each in family for pod in each)
    ranks = {
        pod: (bool(node := now.node_of(pod)), now.is_ready(pod), deletion_cost(pod), -crowd[node])
        for pod in pods
    }
    last = sorted(ranks.values())[count - 1]
    sure = [pod for pod in pods if ranks[pod] < last]
    return Choice(sure, [pod for pod in pods if ranks[pod] == last], count - len(sure))
