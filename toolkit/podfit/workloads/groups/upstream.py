"""Kubernetes' own groups, in `scheduling.k8s.io`: PodGroup, CompositePodGroup, and the Workload of 1.35."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import ClassVar

from podfit.model import api
from podfit.model.groups import Group, GroupSpec
from podfit.model.keys import by_key
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.workloads.adapter import Section
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.groups.source import Candidates, declared, group_name, group_of, split, without_object


class Chosen(Section, frozen=True):
    """An empty mapping, whose presence chooses one of several options."""


class Gang(Section, frozen=True):
    min_count: int | None = None
    min_group_count: int | None = None

    allowed = {"minCount": range(1, 2**31), "minGroupCount": range(1, 2**31)}


class Policy(Section, frozen=True):
    basic: Chosen | None = None
    gang: Gang | None = None


class TopologyKey(Section, frozen=True):
    key: str


class Constraints(Section, frozen=True):
    topology: tuple[TopologyKey, ...] = ()


class DisruptionMode(Section, frozen=True):
    single: Chosen | None = None
    all: Chosen | None = None


class Scheduling(Section, frozen=True):
    """The fields that a PodGroup, a CompositePodGroup and a Job's `scheduling` share."""

    scheduling_policy: Policy = Policy()
    scheduling_constraints: Constraints = Constraints()
    disruption_mode: DisruptionMode | str = ""
    resource_claims: tuple[api.PodClaim, ...] = ()

    def declares(self, name: str, declared_by: str, size: int = 0) -> GroupSpec:
        """Returns what the group asks for. `size` is the minimum of a gang that gives none."""
        gang, mode = self.scheduling_policy.gang, self.disruption_mode
        return GroupSpec(
            name,
            declared_by,
            minimum=(gang.min_count or size) if gang else 0,
            min_parts=(gang.min_group_count or 0) if gang else 0,
            topology_key=next((each.key for each in self.scheduling_constraints.topology), ""),
            restarts=mode == "PodGroup" if isinstance(mode, str) else mode.all is not None,
        )


class PodGroupSpec(Scheduling, frozen=True):
    parent_composite_pod_group_name: str = ""

    unread = "podGroupTemplateRef preemptionPolicy priority priorityClassName workloadRef"


class PodGroupStatus(Section, frozen=True):
    resource_claim_statuses: tuple[api.PodClaim, ...] = ()

    quiet = True


class PodGroup(AddOn, frozen=True, kw_only=True):
    spec: PodGroupSpec
    status: PodGroupStatus = PodGroupStatus()

    default_api_version: ClassVar[str] = "scheduling.k8s.io/v1beta1"
    plural, shares_name, older_versions = "podgroups", True, ("v1alpha3", "v1alpha2")


class CompositePodGroup(AddOn, frozen=True, kw_only=True):
    spec: PodGroupSpec

    default_api_version: ClassVar[str] = "scheduling.k8s.io/v1alpha3"
    plural = "compositepodgroups"


class InlineGroup(Section, frozen=True):
    name: str
    policy: Policy = Policy()


class WorkloadSpec(Section, frozen=True):
    pod_groups: tuple[InlineGroup, ...] = ()

    unread = "compositePodGroupTemplates controllerRef podGroupTemplates"


class Workload(AddOn, frozen=True, kw_only=True):
    """From 1.36 it holds only the templates of PodGroups, which no pod refers to."""

    spec: WorkloadSpec

    default_api_version: ClassVar[str] = "scheduling.k8s.io/v1alpha1"
    plural, shares_name = "workloads", True


def pod_group_name(spec: api.PodSpec) -> str | None:
    return spec.scheduling_group.pod_group_name if spec.scheduling_group else None


def groups(given: Candidates) -> Iterator[Group | Doubt]:
    store, parents = given.store, {}

    def read(own: PodGroup, pods: Sequence[Pod]) -> Iterator[Group]:
        parents[group_name(own.key)] = _parent(own)
        yield group_of(own.spec.declares(group_name(own.key), "PodGroup"), pods)

    below: dict[str, list[Group]] = defaultdict(list)
    for found in declared(given, PodGroup, "PodGroup", lambda pod: pod_group_name(pod.source.spec), read):
        if isinstance(found, Group) and (parent := parents.get(found.spec.name)):
            below[parent].append(found)
        else:
            yield found
    yield from _composites(store, below) if below else ()
    yield from _inline(store, given.pods)


def _parent(group: PodGroup | CompositePodGroup) -> str:
    name = group.spec.parent_composite_pod_group_name
    return name and f"{group.metadata.namespace}/{name}"


def _composites(store: Store, below: dict[str, list[Group]]) -> Iterator[Group | Doubt]:
    """Yields the trees above the PodGroups, which are given by the key of their parent."""
    known = store.of(CompositePodGroup)
    children = by_key(sorted(known), lambda key: _parent(known[key]))

    def parts_of(key: str) -> list[Group]:
        return [*below.pop(key, ()), *map(tree, children.pop(key, ()))]

    def tree(key: str) -> Group:
        spec = known[key].spec.declares(group_name(key, "compositepodgroup"), "CompositePodGroup")
        parts = parts_of(key)
        return Group(spec, tuple(pod for part in parts for pod in part.pods), tuple(parts))

    yield from parts_of("")
    # What is left hangs from a parent that the input lacks, or from a cycle of parents.
    for key in sorted({*below, *children}, key=lambda key: (key in known, key)):
        for group in parts_of(key):
            yield group
            text = "The input lacks the CompositePodGroup above {}, so each starts by itself."
            yield Doubt("missing-pod-group", text, group.spec.title)


def _inline(store: Store, pods: Sequence[Pod]) -> Iterator[Group | Doubt]:
    """Yields the gangs of 1.35, where a pod names a group in a Workload and each replica key is one gang."""
    named = split(
        pods, lambda pod: (pod.profile.namespace, to) if (to := pod.source.spec.workload_ref) else None
    )
    for (namespace, ref), own in named.items():
        workload = store.of(Workload).get(f"{namespace}/{ref.name}")
        key = "/".join(filter(None, (namespace, ref.name, ref.pod_group, ref.pod_group_replica_key)))
        listed = workload.spec.pod_groups if workload else ()
        if found := next((each for each in listed if each.name == ref.pod_group), None):
            yield group_of(Scheduling(found.policy).declares(group_name(key, "workload"), "Workload"), own)
        else:
            yield from without_object(key, "Workload", own)
