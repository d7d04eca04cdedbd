"""From what a user types to the pods, workloads and nodes that it means."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from podfit.model import api
from podfit.model.errors import InputError, suggestion
from podfit.model.naming import short_name
from podfit.model.selectors import selects
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.spelling import looks_like_selector, parse_selector
from podfit.model.words import listed
from podfit.workloads.adapter import Workload
from podfit.workloads.family import owners_in, pods_by_owner
from podfit.workloads.kinds import KINDS, workloads_of

NodeChoice = str | Mapping[str, str] | Iterable[str]
PodChoice = str | Mapping[str, str] | Iterable[str | Mapping[str, str]]

SHORT_KINDS = {
    "po": "pod",
    "no": "node",
    "ns": "namespace",
    "pdb": "poddisruptionbudget",
    "pv": "persistentvolume",
    "pvc": "persistentvolumeclaim",
    "quota": "resourcequota",
}
_LIVE = ("pending", "held", "running")
_BEST_EXAMPLE_FIRST = (*_LIVE, "terminating", "ended")


class Named(NamedTuple):
    """A pod or a controller. A controller need not be in the input."""

    name: str
    """Its name is spelt `namespace/kind/name`."""
    pods: Sequence[Pod]
    workload: Workload | None = None

    @property
    def is_pod(self) -> bool:
        return self.name.split("/")[1] == "pod"


def kind_spellings(text: str) -> set[str]:
    """Returns the kinds, in lower case, that `deploy`, `Deployment` or `deployments.apps` may mean."""
    kind = text.lower().partition(".")[0]
    short = SHORT_KINDS | {each.short_name: each.__name__.lower() for each in KINDS}
    return {short.get(kind, kind), kind.removesuffix("s"), kind.removesuffix("es")}


def _by_short_name(snapshot: Snapshot) -> dict[str, list[Named]]:
    index: dict[str, list[Named]] = defaultdict(list)
    members, present = snapshot.derive(pods_by_owner), snapshot.derive(owners_in).workloads
    for name in sorted({*members, *present}):
        index[short_name(name)].append(Named(name, members.get(name, ()), present.get(name)))
    return dict(index)


def _candidates(snapshot: Snapshot, name: str, *, needs_object: bool) -> list[Named]:
    parts = name.split("/", 1) if name in snapshot.pods else name.split("/")
    if len(parts) not in (2, 3):
        return []
    key = f"{parts[0]}/{parts[-1]}"
    found = list(snapshot.derive(_by_short_name).get(key, ()))
    if key in snapshot.pods:
        found.insert(0, Named(f"{parts[0]}/pod/{parts[-1]}", (snapshot.pods[key],)))
    if len(parts) == 3:
        exact = [each for each in found if each.name.split("/")[1] == parts[1].lower()]
        return exact or [
            each for each in found if each.name.split("/")[1].partition(".")[0] in kind_spellings(parts[1])
        ]
    if len(found) < 2:
        return found
    # An operator's object often shares its name with the one workload that it makes.
    present = [each for each in found if each.is_pod or each.workload]
    alike = len(present) == 1 and all(list(each.pods) == list(present[0].pods) for each in found)
    return present if alike else _topmost(snapshot, found, needs_object) or found


def _topmost(snapshot: Snapshot, found: Sequence[Named], needs_object: bool) -> list[Named]:
    """Returns the one controller that all its namesakes are below, or the topmost in the input if one must be."""
    owners = snapshot.derive(owners_in)
    chains = [owners.above(each.workload) if each.workload else each.pods[0].owners for each in found]
    chain, by_name = max(chains, key=len), {each.name: each for each in found}
    if not by_name.keys() <= set(chain):
        return []
    ranked = [by_name[name] for name in reversed(chain) if name in by_name]
    return [next((each for each in ranked if each.workload or not needs_object), ranked[0])]


def find(snapshot: Snapshot, name: str, *, pods: bool = True) -> Named:
    """Returns the one pod or controller that `namespace/name` or `namespace/kind/name` means."""
    what = "pod or workload" if pods else "workload"
    if not isinstance(name, str):
        raise InputError(f"Name a {what} as text, like 'ml/train', not {name!r}.")
    everything = _candidates(snapshot, name.strip(), needs_object=not pods)
    found = [each for each in everything if pods or not each.is_pod]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{name!r} is ambiguous. Write {listed((each.name for each in found), joiner='or')}."
        )
    if everything:
        owner = everything[0].pods[0].workload
        raise InputError(
            f"{name!r} is a pod, not a workload." + (f" Did you mean {owner!r}?" if owner else "")
        )
    known = [*snapshot.derive(_by_short_name), *(snapshot.pods if pods else ())]
    raise InputError(f"There is no {what} {name!r}.{_hint(name, known)}")


def _hint(name: str, known: Sequence[str]) -> str:
    ending = "/" + name.rpartition("/")[2]
    if same := [each for each in dict.fromkeys(known) if each.endswith(ending) and each != name]:
        return f" Did you mean {listed(map(repr, same), joiner='or')}?"
    # Comparing spellings is slow, so a large cluster offers only the names that start alike.
    near = known if len(known) <= 2000 else [each for each in known if each[:4] == name[:4]][:2000]
    return suggestion(name, near) or " Write namespace/name or namespace/kind/name."


def find_pod(snapshot: Snapshot, name: str) -> Pod:
    """Returns the pod of that name. A workload's name gives one of its pods, a pending one if it has any."""
    if not (pods := _group_members(snapshot, name) or (named := find(snapshot, name)).pods):
        raise InputError(f"{named.name} has no pods. Scale it up first: cluster.scale({name!r}, 1).")
    return min(pods, key=lambda pod: _BEST_EXAMPLE_FIRST.index(pod.state))


def _group_members(snapshot: Snapshot, name: str) -> list[Pod]:
    """Returns the members of the group that has this name, unless a pod or a workload has it too."""
    if not isinstance(name, str) or _candidates(snapshot, name.strip(), needs_object=False):
        return []
    pods = snapshot.pods.values()
    return [pod for pod in pods if any(name.strip() in (each.name, each.title) for each in pod.groups)]


def find_workload(snapshot: Snapshot, name: str) -> Workload:
    """Returns the workload of that name, which must be in the input."""
    named = find(snapshot, name, pods=False)
    if named.workload is None:
        raise InputError(
            f"{named.name} owns pods but is not itself in the input, so its template is unknown."
        )
    return named.workload


def select_pods(snapshot: Snapshot, pods: PodChoice | None) -> tuple[Pod, ...]:
    """Returns the waiting pods that `pods=` means, in order. A held pod counts only where it is named."""
    among = snapshot.pending
    if pods is None:
        return among
    chosen = {pod.name for choice in choices_in(pods, "pods") for pod in _pods_meant(snapshot, choice, among)}
    return tuple(pod for pod in snapshot.waiting if pod.name in chosen)


def members_of(snapshot: Snapshot, pods: PodChoice) -> list[Pod]:
    """Returns the running, pending and held pods that the choice means."""
    among = snapshot.derive(_live_pods)
    found = (pod for choice in choices_in(pods, "pods") for pod in _pods_meant(snapshot, choice, among))
    return [pod for pod in dict.fromkeys(found) if pod.state in _LIVE]


def _live_pods(snapshot: Snapshot) -> list[Pod]:
    return [pod for pod in snapshot.pods.values() if pod.state in _LIVE]


def choices_in(choice: PodChoice, what: str) -> list[str | Mapping[str, str]]:
    items = (
        list(choice) if isinstance(choice, Iterable) and not isinstance(choice, str | Mapping) else [choice]
    )
    for item in items:
        if not isinstance(item, str | Mapping):
            raise InputError(
                f"Choose {what} by name, by a list of names or by a label selector, not {item!r}."
            )
    return items


def is_group(choice: str) -> bool:
    """Says whether the choice is a selector or a namespace, and not the name of a pod or a workload."""
    return looks_like_selector(choice) or "/" not in _as_namespace(choice)


def _as_namespace(choice: str) -> str:
    return choice.strip().removesuffix("/*").removesuffix("/")


def _pods_meant(snapshot: Snapshot, choice: str | Mapping[str, str], among: Sequence[Pod]) -> Sequence[Pod]:
    if not isinstance(choice, str) or looks_like_selector(choice):
        selector = parse_selector(choice)
        if not any(selects(selector, pod.profile.labels) for pod in snapshot.pods.values()):
            raise InputError(f"No pod has labels that match {choice!r}.")
        return [pod for pod in among if selects(selector, pod.profile.labels)]
    namespace = _as_namespace(choice)
    if "/" in namespace:
        return _group_members(snapshot, choice) or find(snapshot, choice).pods
    known = {pod.profile.namespace for pod in snapshot.pods.values()} | set(snapshot.store.of(api.Namespace))
    known |= {workload.metadata.namespace for workload in workloads_of(snapshot.store)}
    if namespace not in known:
        hint = _hint(namespace, [*known, *snapshot.derive(_by_short_name), *snapshot.pods])
        raise InputError(f"There is no namespace {namespace!r}.{hint}")
    return [pod for pod in among if pod.profile.namespace == namespace]


def select_nodes(snapshot: Snapshot, nodes: NodeChoice) -> tuple[Node, ...]:
    """Returns the nodes that a name, several names, a selector or a dictionary of labels means, sorted by name."""
    chosen = {node for choice in choices_in(nodes, "nodes") for node in _nodes_meant(snapshot, choice)}
    return tuple(sorted(chosen, key=lambda node: node.index))


def _nodes_meant(snapshot: Snapshot, choice: str | Mapping[str, str]) -> list[Node]:
    known = snapshot.node_by_name
    if isinstance(choice, str):
        if node := known.get(choice) or known.get(choice.strip().removeprefix("node/")):
            return [node]
        keys = {key for node in snapshot.nodes for key in node.labels}
        if not (looks_like_selector(choice) or all(part.strip() in keys for part in choice.split(","))):
            raise InputError(f"There is no node {choice!r}.{suggestion(choice, known)}")
    selector = parse_selector(choice)
    if found := [node for node in snapshot.nodes if selects(selector, node.labels)]:
        return found
    key = selector[0].key
    labels = {f"{key}={node.labels[key]}" for node in snapshot.nodes if key in node.labels}
    if labels:
        hint = suggestion("=".join((key, *selector[0].values[:1])), labels) if len(selector) == 1 else ""
    else:
        hint = suggestion(key, {name for node in snapshot.nodes for name in node.labels})
    raise InputError(f"No node has labels that match {choice!r}.{hint}")
