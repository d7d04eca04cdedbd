"""The manifests that the API server would refuse to apply."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.naming import title
from podfit.model.quantity import millis
from podfit.model.snapshot import Snapshot
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.workloads.adapter import Workload
from podfit.workloads.family import family_of
from podfit.workloads.kinds import workloads_of
from podfit.workloads.templates import same_revision, same_template

_IMMUTABLE = (
    "is immutable, so Kubernetes would refuse the change. Delete the object first, or give a new name."
)


def refusals(snapshot: Snapshot, merged: Store, objects: Sequence[api.Object]) -> list[Caveat]:
    """Returns a caveat for each refusal, or raises where the edit would make no sense. `merged` has the objects."""
    texts = [
        *_changed_templates(snapshot, merged, objects),
        *_changed_claims(snapshot.store, objects),
        *_above_limits(objects),
    ]
    return [Caveat("change-refused", text, Weight.DISRUPTION) for text in texts]


def _changed_templates(snapshot: Snapshot, merged: Store, objects: Sequence[api.Object]) -> Iterator[str]:
    refused = []
    for given in workloads_of(Store().put(objects)):
        if invalid := given.invalid_field():
            field, problem = invalid
            raise InputError(f"{problem}, so Kubernetes would refuse it.", obj=title(given), field=field)
        old, new = snapshot.store.of(type(given)).get(given.key), merged.of(type(given))[given.key]
        if old is None or old.spec == new.spec:
            continue
        if old.metadata.uid and old.selector and new.selector not in (None, old.selector):
            raise InputError(_IMMUTABLE, obj=title(new), field="spec.selector")
        if old.metadata.uid and (field := new.immutable_field(old)):
            raise InputError(_IMMUTABLE, obj=title(new), field=field)
        if old.accepts_new_placement(family := family_of(snapshot, old)):
            continue
        before, after = old.templates(), new.templates()
        pairs = [(each, after[at]) for at, each in before.items() if at in after]
        # The API server adds to a template's labels, so those are not compared.
        schedules_alike = before.keys() == after.keys() and all(
            same_template(one, replace(other, metadata=one.metadata)) for one, other in pairs
        )
        if old.metadata.uid and not schedules_alike:
            raise InputError(_IMMUTABLE, obj=title(new), field="spec.template")
        if not schedules_alike or (old.is_stored(family) and any(_digests_differ(*pair) for pair in pairs)):
            refused.append(title(new))
    if refused:
        yield (
            f"Kubernetes would refuse to change the template of {listed(refused)}. Its pods stay as they "
            "are here. To start a Job afresh, delete it first."
        )


def _digests_differ(stored: api.PodTemplate, given: api.PodTemplate) -> bool:
    relabelled = replace(given, metadata=replace(given.metadata, labels=stored.metadata.labels))
    return same_revision(stored, relabelled) is False


def _changed_claims(store: Store, objects: Sequence[api.Object]) -> Iterator[str]:
    """Raises for a change to a stored claim or template. One that is only a manifest so far gets a sentence."""
    changed = [
        old
        for new in objects
        if isinstance(new, api.ResourceClaimTemplate | api.ResourceClaim)
        and (old := store.of(type(new)).get(new.key))
        and old.spec != new.spec
    ]
    if stored := next((each for each in changed if each.metadata.uid), None):
        raise InputError(_IMMUTABLE, obj=title(stored), field="spec")
    if changed:
        yield (
            f"Kubernetes would refuse to change {listed(map(title, changed))}: delete it first. Claims "
            "that were made or allocated before stay as they are here, until their pods are replaced."
        )


def _above_limits(objects: Sequence[api.Object]) -> Iterator[str]:
    excesses = [
        f"{title(obj)} ({name} {asked} against {limit})"
        for obj in objects
        for resources in _resources_in(obj)
        for name, limit in resources.limits.items()
        if millis(asked := resources.requests.get(name, limit)) > millis(limit)
    ]
    if excesses:
        yield f"Kubernetes would refuse a request that is above its limit, in {listed(excesses)}."


def _resources_in(obj: api.Object) -> Iterator[api.Resources]:
    specs = [each.spec for each in obj.templates().values()] if isinstance(obj, Workload) else []
    for spec in [obj.spec] if isinstance(obj, api.Pod) else specs:
        yield from (container.resources for container in (*spec.init_containers, *spec.containers))
        yield from filter(None, [spec.resources])
