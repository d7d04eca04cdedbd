"""What podfit asks of a workload kind. Each kind is a subclass of `Workload`, in one file of `kinds/`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.groups import Group
from podfit.model.naming import title
from podfit.model.selectors import selector_of, selects
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.workloads.add_ons import AddOn
from podfit.workloads.caveats.doubts import Doubt
from podfit.workloads.replicas import MOST_REPLICAS, Batch, Planner, is_active
from podfit.workloads.rollout_controller import Controller, PodMaker
from podfit.workloads.templates import labelled, same_revision, templates_in, with_templates_in

Allowed = Mapping[str, range | tuple[str, ...] | Callable[[Any], object]]


class Section(api.Part, frozen=True):
    """A part of a kind's schema. Its tables tell the reader about its fields, by their names in a manifest."""

    allowed: ClassVar[Allowed] = {}
    """The values that a field may have, or a check that raises an InputError."""
    unread: ClassVar[str] = ""
    """The fields that cannot change where a pod fits. A built-in kind gets them from Kubernetes' schema."""
    opaque: ClassVar[str] = ""
    """The unread fields that may hold any key, even one that looks like a pod's field in the wrong place."""
    unmodelled: ClassVar[str] = ""
    """The fields that can change it and that podfit does not model, so that each is a caveat."""
    quiet: ClassVar[bool] = False
    """Whether a field from a later release would not concern scheduling, and so is no caveat."""


class PodSet(NamedTuple):
    """A pod set is a template and a count, as in Kueue."""

    template: api.PodTemplate
    count: int  # type: ignore[assignment]
    name: str = "main"
    labels: Mapping[str, str] = {}
    """The labels that the controller adds, and that tell these pods from those of its other pod sets."""


class Family(NamedTuple):
    """What the cluster holds of one workload."""

    store: Store
    pods: Sequence[Pod]
    """Its pods in every state, with those of its children."""
    children: Sequence["Workload"] = ()
    """The workloads that it manages, such as a Deployment's ReplicaSets."""


class RolloutLimits(NamedTuple):
    surge: int
    """How many pods beyond its size a rollout may have."""
    unavailable: int
    """How many pods of its size a rollout may do without."""
    relaxing_patch: Mapping[str, Any]
    """The merge patch that lets one pod stop before its successor is ready."""


class Workload(api.Object, frozen=True, kw_only=True):
    """An object whose controller makes pods. A kind needs its `spec`, its `plural` and `pod_sets`."""

    spec: Any

    # How it is read.

    namespaced: ClassVar[bool] = True
    plural: ClassVar[str]
    short_name: ClassVar[str] = ""
    older_versions: ClassVar[tuple[str, ...]] = ()
    """The versions besides that of `default_api_version` which its schema can read, newest first."""
    companions: ClassVar[tuple[type[AddOn], ...]] = ()
    """The other kinds that its pods are made from."""
    shares_name: ClassVar[bool] = False
    """Whether an earlier kind has this name, so that podfit and kubectl add the API group to it."""
    server_defaults: ClassVar[tuple[str, ...]] = ()
    """The attributes of `spec` that keep their stored value where a manifest leaves them out."""

    def applied_over(self, stored: Self) -> Self:
        """Returns this manifest with what the API server or an autoscaler had set on the stored object."""
        unset = (name for name in self.server_defaults if getattr(self.spec, name) is None)
        merged = replace(
            self, spec=replace(self.spec, **{name: getattr(stored.spec, name) for name in unset})
        )
        own = self.templates()
        return merged.with_templates(
            {at: old for at, old in stored.templates().items() if at in own and same_revision(old, own[at])}
        )

    @classmethod
    def normalized(cls, manifest: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns a manifest without what its controller ignores and the schema would refuse."""
        return manifest

    def immutable_field(self, stored: Self) -> str:
        """Returns a field besides the templates in which it differs from the stored object, and may not."""
        return ""

    def invalid_field(self) -> tuple[str, str] | None:
        """Returns a field for which the API server would refuse this manifest, and what is wrong with it."""
        template = self.templates().get("/spec/template")
        labels = template.metadata.labels if template else {}
        if labels and self.selector and not selects(selector_of(self.selector), labels):
            return "spec.selector", "does not match the template's labels"
        return None

    # Its templates.

    def pod_sets(self, store: Store) -> Sequence[PodSet]:
        """Returns the pods that its spec asks for. The store is for a template that another object holds."""
        raise NotImplementedError

    def pod_set_of(self, labels: Mapping[str, str], store: Store) -> PodSet | None:
        """Returns the pod set of the pod that has these labels."""
        return next((each for each in self.pod_sets(store) if each.labels.items() <= labels.items()), None)

    def templates(self) -> dict[str, api.PodTemplate]:
        """Returns the templates that are written in this object, by JSON pointer, such as `/spec/template`."""
        return dict(templates_in(self.spec, "/spec"))

    def with_templates(self, templates: Mapping[str, api.PodTemplate]) -> Self:
        return replace(self, spec=with_templates_in(self.spec, "/spec", templates))

    def with_pod_specs(self, edit: Callable[[api.PodSpec], api.PodSpec]) -> Self:
        if not (templates := self.templates()):
            raise InputError("Its pod template is in another object, so change that one.", obj=title(self))
        return self.with_templates({at: replace(t, spec=edit(t.spec)) for at, t in templates.items()})

    # What it owns.

    manages: ClassVar[tuple[type["Workload"], ...]] = ()
    """The kinds below it, at any depth, whose pods it counts and makes. They then make none themselves."""
    spreads_by_default: ClassVar[bool] = False
    """Whether kube-scheduler's default spread constraints take their selector from this kind."""

    @property
    def selector(self) -> api.LabelSelector | None:
        return getattr(self.spec, "selector", None)

    def adopts(self, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> bool:
        """Says whether it takes an orphan that its selector matches: a pod, or one of a kind it manages."""
        return True

    @classmethod
    def name_above(cls, kind: type[api.Object], name: str, labels: Mapping[str, str]) -> str | None:
        """Returns the name of the one that owns a child which the input lacks, by a pod's labels."""
        return None

    def children_named(self) -> Iterator[tuple[type["Workload"], str]]:
        """Yields the children that it is known to have, for a dump that lacks them and pods that do not say."""
        yield from ()

    repeats: ClassVar[bool] = False
    """Whether each of its children is a run of its own, which later changes to it leave alone."""
    remakes_dependents: ClassVar[bool] = False
    """Whether its controller makes the Services, ConfigMaps and Secrets that it owns."""

    @property
    def run_labels(self) -> Mapping[str, str]:
        """The labels that a queue reads: its own, or for a kind that `repeats` those of its next run."""
        return self.metadata.labels

    # Its groups.

    forms_groups: ClassVar[bool] = False
    """Whether its pods start together even with no gang scheduler."""
    writes_pod_group: ClassVar[bool] = False
    """Whether its controller writes a PodGroup that says no more than `groups` does."""

    @classmethod
    def groups(cls, name: str, own: Any, family: Family) -> Iterator[Group | Doubt]:
        """Yields the groups of a kind that forms them. `own` is the workload, or None if the input lacks it."""
        yield from ()

    @classmethod
    def replica_of(cls, pod: Pod) -> str:
        """Returns the pod's replica, where each is several pods that a queue admits apart from the others."""
        return ""

    @property
    def scheduling(self) -> Any:
        """The policy from which Kubernetes makes a PodGroup for it, or None."""
        return None

    @classmethod
    def inferred(cls, key: str, family: Family) -> Self | None:
        """Returns one that the input lacks, if what is below it shows what a further unit would be."""
        return None

    # The pods that it lacks.

    per_node: ClassVar[bool] = False
    """Whether it runs a pod on each node, which goes with that node."""
    stable_names: ClassVar[bool] = False
    """Whether a pod's successor takes its name, and so is made only once the pod has gone."""
    own_labels: ClassVar[tuple[str, ...]] = ()
    """The labels in which its controller makes each pod differ from the others."""

    @property
    def suspended(self) -> bool:
        """Whether its `spec.suspend` is set. A kind that cannot be suspended has no such attribute."""
        return getattr(self.spec, "suspend", False)

    def members(self, family: Family) -> Iterator[tuple[PodSet, list[Pod]]]:
        """Yields each pod set with its active pods. A pod is in the first pod set whose labels it has."""
        rest = list(filter(is_active, family.pods))
        for pod_set in self.pod_sets(family.store):
            own = rest
            if labels := pod_set.labels.items():
                own = [pod for pod in rest if labels <= pod.profile.labels.items()]
            rest = [] if own is rest else [pod for pod in rest if not labels <= pod.profile.labels.items()]
            yield pod_set, own

    def wanted(self, pod_set: PodSet, family: Family) -> int:
        """Returns how many active pods of the pod set its controller aims for now."""
        return pod_set.count

    def tolerated(self, pod_set: PodSet, family: Family) -> int:
        """Returns how many active pods of the pod set it may have before its controller deletes some."""
        return self.wanted(pod_set, family)

    def lacking(self, pod_set: PodSet, missing: int, family: Family, planner: Planner) -> Iterator[Batch]:
        """Yields the pods that its controller would make, where the pod set is `missing` pods short."""
        if missing:
            yield Batch(self, labelled(pod_set.template, pod_set.labels), planner.names(self, missing))

    @classmethod
    def mutated(cls, pod: api.Pod) -> api.Pod:
        """Returns a new pod below it as its operator's webhook leaves it. Doing so twice changes no more."""
        return pod

    def doubts(self, family: Family) -> Iterator[Doubt]:
        """Yields the reasons why the pods that it lacks cannot be known."""
        yield from ()

    def template_on(self, node: Node) -> api.PodTemplate | None:
        """Returns the template of the pod that a `per_node` kind would start on this node, if any."""
        return None

    def ordinal(self, pod_name: str) -> int | None:
        """Returns the place of a pod among those that its controller makes in order."""
        return None

    def volume_claim_templates(self) -> Sequence[api.VolumeClaimTemplate]:
        """Returns the templates of the claims that it makes for each pod, as `template-pod`."""
        return ()

    def abandons(self, pod: api.Pod, nodes: Mapping[str, Node]) -> bool:
        """Says whether its controller is about to delete this pod, which has no node."""
        return False

    def awaits(self, pod: Pod) -> bool:
        """Says whether its controller will replace this terminating pod only once it has gone."""
        return False

    def eviction_caveat(self, pods: Sequence[Pod]) -> str:
        """Returns how evicting these of its pods can fail its work, with `{}` for those pods."""
        return ""

    # Scaling.

    unit: ClassVar[str] = "replica"
    """What its size counts."""
    size_field: ClassVar[str] = "spec.replicas"
    has_scale: ClassVar[bool] = False
    """Whether it has the scale subresource, which `kubectl scale` and disruption budgets use."""

    @property
    def size(self) -> int | None:
        """The number that scaling sets, or None if it cannot be scaled."""
        return None

    @property
    def largest_size(self) -> int:
        """The most that scaling may set."""
        return MOST_REPLICAS

    def resized(self, size: int) -> Self:
        raise InputError(f"A {type(self).__name__} cannot be scaled.", obj=title(self))

    def size_patch(self, size: int) -> Mapping[str, Any] | list[dict[str, Any]]:
        """Returns the merge patch or JSON patch that scales a kind without the scale subresource."""
        patch: Any = size
        for name in reversed(self.size_field.split(".")):
            patch = {name: patch}
        return dict(patch)

    def scale_target(self, family: Family) -> "Workload":
        """Returns the workload whose size counts: itself, or a child that it no longer updates."""
        return self

    def scaling_notes(self, family: Family) -> Iterator[str]:
        """Yields the reasons why it will have fewer pods than its size."""
        yield from ()

    def settled(self, family: Family, ranked: Sequence[Pod]) -> tuple[list[Pod], list["Workload"]]:
        """Returns the pods that its size leaves no place for, and its children at their new sizes.

        `ranked` has its active pods that exist, with the first to be deleted first.
        """
        members = self.members(family._replace(pods=ranked))
        return [
            p for each, own in members for p in own[: max(0, len(own) - self.wanted(each, family))]
        ], list(family.children)

    def current_size(self, family: Family) -> int:
        """Returns the size from which further replicas are counted."""
        return self.size or 0

    def grown(self, family: Family, count: int) -> Self:
        """Returns the workload changed so that it lacks `count` further replicas, whatever else limits it."""
        return self.resized(self.current_size(family) + count)

    def unlike_replicas(self, snapshot: Snapshot) -> int:
        """Returns how many further replicas may differ from all later ones."""
        return 0

    def growth_notes(self, family: Family, count: int) -> Iterator[Caveat]:
        """Yields the reasons why so many further replicas would not start, although they have room."""
        yield from ()

    # Changing a template.

    template_change: ClassVar[Literal["rolls", "new pods only", "refused"]] = "rolls"
    """What a change of template does."""

    def accepts_new_placement(self, family: Family) -> bool:
        """Says whether the API server lets the tolerations and the node affinity of its templates change."""
        return self.template_change != "refused" or self.suspended

    def accepts_new_affinity(self, family: Family) -> bool:
        """Says whether that holds for the node affinity, where a kind accepts only tolerations."""
        return self.accepts_new_placement(family)

    def is_stored(self, family: Family) -> bool:
        """Says whether it exists in the cluster, and not only as a manifest."""
        return bool(self.metadata.uid) or any(not pod.planned for pod in family.pods)

    @property
    def paused(self) -> bool:
        """Whether its rollouts wait for `kubectl rollout resume`."""
        return False

    def rolls(self, pod: Pod) -> bool:
        """Says whether its controller replaces this pod after a change of template."""
        return self.template_change == "rolls"

    @property
    def strategy(self) -> Section | None:
        """The strategy by which it replaces pods, with the defaults filled in."""
        return None

    def replaces(self, pod: Pod) -> bool:
        """Says whether its strategy lets a rollout reach this pod."""
        return True

    def controller(self, before: Self, family: Family, maker: PodMaker, is_new: bool) -> Controller | None:
        """Returns its controller's steps, or None if podfit does not know them.

        The family has only the active pods that exist. `is_new` says that the template is not that of `before`.
        """
        return None

    def all_anew(self, store: Store, maker: PodMaker) -> list[Pod]:
        """Returns the pods that its controller would make if it had none."""
        pods = []
        for pod_set in self.pod_sets(store):
            maker.planner.reserve(self, pod_set.count, self.size_field)
            pods += maker.pods(self.lacking(pod_set, pod_set.count, Family(store, ()), maker.planner))
        return pods

    def relaxations(self) -> Iterator[tuple[Self, Mapping[str, Any]]]:
        """Yields it with strategies that need ever less spare room, each with its merge patch."""
        yield from ()

    def rollout_limits(self) -> RolloutLimits | None:
        """Returns the limits of a rollout that starts new pods beside the old ones."""
        return None

    def rollout_notes(self, pods: Sequence[Pod]) -> Iterator[str]:
        """Yields the reasons why its strategy would leave some of these pods as they are."""
        yield from ()

    def is_behind(self, family: Family) -> bool:
        """Says whether its children show that its template has not been rolled out."""
        return False

    def afresh(self) -> Self:
        """Returns the workload as a manifest, without what it has done so far."""
        return replace(self, metadata=replace(self.metadata, uid=""))

    def recreation_patch(self) -> Mapping[str, Any]:
        """Returns the merge patch that clears what the API server would refuse in a copy of the live object."""
        return {}
