"""Deleting objects, with whatever they own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from podfit.edits import backups, kubectl
from podfit.edits.arguments import texts
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict, movable
from podfit.edits.draining import disruptions, removed
from podfit.edits.restarts import displaced, restart_caveats, which_restarts
from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.naming import full_name
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.store import Store
from podfit.model.words import are, listed
from podfit.workloads.adapter import Workload
from podfit.workloads.caveats.input import some
from podfit.workloads.lookup import find, kind_spellings
from podfit.workloads.owners import Owners
from podfit.workloads.resolve import resolve

_PERMANENT = (
    *("namespace/default", "namespace/kube-system", "namespace/kube-public"),
    *("priorityclass/system-cluster-critical", "priorityclass/system-node-critical"),
)


def delete(snapshot: Snapshot, given: Iterable[str | Iterable[str]]) -> Edit:
    names = texts([name for each in given for name in texts(each, "name")], "name")
    targets = dict(_target(snapshot, name) for name in names)
    pods = [snapshot.pods[obj.key] for obj in targets.values() if isinstance(obj, api.Pod)]
    if planned := next((pod for pod in pods if pod.planned), None):
        raise InputError(
            f"{planned.name} does not exist yet. To be rid of it, scale {planned.workload} down."
        )
    if mirrors := [pod for pod in pods if pod.is_mirror]:
        raise InputError(f"The kubelet keeps {some(mirrors, 'static pod')} running, whatever is deleted.")
    if permanent := [name for name in targets if name in _PERMANENT]:
        raise InputError(f"Kubernetes would refuse to delete {listed(permanent)}.")
    nodes = [snapshot.node_by_name[obj.key] for obj in targets.values() if isinstance(obj, api.Node)]
    caveats = disruptions(snapshot, nodes) if nodes else ()
    caveats += tuple(restart_caveats(snapshot, pods, f"Deleting {some(pods)}"))
    evicted = [*pods, *movable(snapshot, nodes)]
    lost = [pod for pod in displaced(snapshot, pods)[len(pods) :] if not pod.owners]
    change = Change(
        sentence=f"Delete {listed(targets)}{which_restarts(snapshot, evicted)}.",
        call=Call("delete", tuple(names)),
        commands=(_command(targets, lost),),
        notes=tuple(_notes(targets, pods)),
        caveats=caveats,
        _supposed=are(listed(targets), len(targets), "deleted"),
    )
    return _without(snapshot, targets, pods), change


def _is_claim(obj: api.Object | None) -> bool:
    return isinstance(obj, api.ResourceClaim | api.PersistentVolumeClaim)


def _command(targets: Mapping[str, api.Object | None], lost: Iterable[Pod]) -> str:
    """Returns a command that saves every object and the pods that are `lost` with them, and only then deletes."""

    def about(verb: str, name: str, *flags: str) -> str:
        if obj := targets[name]:
            return kubectl.about(verb, obj, *flags)
        *scope, kind, own = name.split("/", 2)
        return kubectl.command(verb, kind, own, flags=(*(("-n", *scope) if scope else ()), *flags))

    copies = [
        backups.save(obj) if obj else f'{about("get", name, "-o", "json")} > "{backups.new_file(name)}"'
        for name, obj in targets.items()
    ]
    copies += [backups.save(pod.source) for pod in lost]
    # Deleting a claim waits until its pods have gone. One object may take another with it.
    order = sorted(targets, key=lambda name: _is_claim(targets[name]))
    flags = ["--ignore-not-found"] if len(targets) > 1 else []
    return " &&\n".join([*copies, *(about("delete", name, *flags) for name in order)])


def _notes(targets: Mapping[str, api.Object | None], pods: Sequence[Pod]) -> Iterator[str]:
    if replaced := [pod for pod in pods if pod.owners and pod.state in ("running", "pending", "held")]:
        yield f"A controller replaces {some(replaced)}, shown here under the same name."
    holders = api.Namespace | api.PersistentVolumeClaim | api.PersistentVolume
    if emptied := [name for name, obj in targets.items() if isinstance(obj, holders)]:
        yield f"The contents of {listed(emptied)} are not saved, and may be deleted for good."


def _target(snapshot: Snapshot, name: str) -> tuple[str, api.Object | None]:
    """Returns the full name and the object, which is None for a controller that is not in the input."""
    parts = name.strip().split("/")
    found = {}
    for kind, table in snapshot.store.tables.items():
        of_kind = len(parts) > 1 and kind.__name__.lower() in kind_spellings(parts[-2])
        if kind.namespaced:
            fits, key = len(parts) == 2 or (len(parts) == 3 and of_kind), f"{parts[0]}/{parts[-1]}"
        else:
            fits, key = len(parts) == 1 or (len(parts) == 2 and of_kind), parts[-1]
        if fits and key in table:
            found[full_name(table[key])] = table[key]
    # A Service, a budget or a CSINode is often named after what it serves, and is rarely what is meant.
    main: dict[str, api.Object] = {
        key: obj for key, obj in found.items() if isinstance(obj, api.Pod | Workload | api.Node)
    }
    found = {name: found[name]} if name in found else main or found
    if len(found) > 1:
        raise InputError(f"{name!r} is ambiguous. Write {listed(sorted(found), joiner='or')}.")
    if found:
        return next(iter(found.items()))
    try:
        named = find(snapshot, name)
    except InputError:
        others = [obj for obj in snapshot.store if obj.metadata.name[:3] == parts[-1][:3]][:2000]
        hint = suggestion(name, (text for obj in others for text in (obj.key, full_name(obj))))
        raise InputError(
            f"There is no object {name!r}.{hint} Write namespace/name, namespace/kind/name or kind/name."
        ) from None
    return named.name, named.pods[0].source if named.is_pod else None


def _without(snapshot: Snapshot, targets: Mapping[str, api.Object | None], pods: Sequence[Pod]) -> Store:
    """Deletes pods and their controllers first, then nodes, so that what they used can go in the same call."""
    controllers = {name for name, obj in targets.items() if obj is None or isinstance(obj, Workload)}
    spaces = {obj.key for obj in targets.values() if isinstance(obj, api.Namespace)}
    doomed = [pod for pod in snapshot.pods.values() if not controllers.isdisjoint(pod.owners)]
    # A waiting pod with a controller is replaced by one just like it, so it stays.
    leaving = (pod for pod in pods if pod.node or not pod.owners or pod.state == "ended")
    owners = Owners(snapshot.store)
    family = (each for each in owners.workloads.values() if not controllers.isdisjoint(owners.above(each)))
    store = evict(snapshot, leaving, delete=doomed).drop(family)
    if spaces:
        store = store.drop([each for each in store if each.namespaced and each.metadata.namespace in spaces])
    rest = [obj for obj in targets.values() if obj and not isinstance(obj, api.Pod | Workload)]
    if nodes := [obj.key for obj in rest if isinstance(obj, api.Node)]:
        snapshot = resolve(store, snapshot)
        store = removed(snapshot, [snapshot.node_by_name[name] for name in nodes])
    if claims := [obj for obj in rest if _is_claim(obj)]:
        _check_unused(resolve(store, snapshot), claims)
    return store.drop(rest)


def _check_unused(snapshot: Snapshot, claims: Iterable[api.Object]) -> None:
    holders = [pod for pod in snapshot.pods.values() if (pod.claims or pod.volumes) and pod.holds_room]
    for claim in claims:
        devices = isinstance(claim, api.ResourceClaim)
        if users := [pod for pod in holders if claim.key in (pod.claims if devices else pod.volumes)]:
            raise InputError(
                f"Kubernetes keeps {full_name(claim)} as long as it is in use, by {some(users)}."
            )
