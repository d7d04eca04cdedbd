"""What a snapshot holds of a workload, and which workload and template a pod comes from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from podfit.model import api
from podfit.model.naming import full_name
from podfit.model.selectors import Selector, equalities, selector_of
from podfit.model.snapshot import Pod, Snapshot
from podfit.workloads.adapter import Family, Workload
from podfit.workloads.kinds import controller_kind
from podfit.workloads.owners import Owners
from podfit.workloads.templates import HASH_LABEL, REVISION_LABEL


def owners_in(snapshot: Snapshot) -> Owners:
    return Owners(snapshot.store)


def pods_by_owner(snapshot: Snapshot) -> Mapping[str, Sequence[Pod]]:
    return by_owner(snapshot.pods.values())


def by_owner(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """Returns the pods below each controller, at any depth."""
    members: dict[str, list[Pod]] = defaultdict(list)
    # Replicas mostly come in runs.
    for owners, run in groupby(pods, attrgetter("owners")):
        replicas = list(run)
        for owner in owners:
            members[owner] += replicas
    return dict(members)


def pods_of(snapshot: Snapshot, workload: api.Object) -> Sequence[Pod]:
    """Returns the workload's pods in every state, with those of the workloads below it."""
    return snapshot.derive(pods_by_owner).get(full_name(workload), ())


def family_of(snapshot: Snapshot, workload: Workload) -> Family:
    children = snapshot.derive(owners_in).children.get(full_name(workload), ())
    return Family(snapshot.store, pods_of(snapshot, workload), children)


def owner_of(snapshot: Snapshot, pod: Pod) -> Workload | None:
    """Returns the pod's nearest controller that is in the input."""
    return snapshot.derive(owners_in).nearest(pod.owners)


def template_of(snapshot: Snapshot, pod: Pod) -> api.PodTemplate | None:
    """Returns the template from which the pod's controller would make it now, if the input has that."""
    owner = owner_of(snapshot, pod)
    pod_set = owner.pod_set_of(pod.profile.labels, snapshot.store) if owner else None
    return pod_set.template if pod_set else None


def sibling_selector(snapshot: Snapshot, pod: Pod) -> Selector:
    """Returns the controller's selector for kube-scheduler's default spread, or a guess if the input lacks it."""
    if not controller_kind(pod).spreads_by_default:
        return ()
    labels = pod.profile.labels
    for owner in filter(None, map(snapshot.derive(owners_in).workloads.get, pod.owners)):
        if owner.selector:
            revision = {HASH_LABEL: labels[HASH_LABEL]} if owner.manages and HASH_LABEL in labels else {}
            return selector_of(owner.selector) + equalities(revision)
    differing = (*controller_kind(pod).own_labels, REVISION_LABEL)
    return equalities({key: value for key, value in labels.items() if key not in differing})
