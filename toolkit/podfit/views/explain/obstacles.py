"""Words why a pod has no place: by node pool, and with the arithmetic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted, listed, quoted
from podfit.rules.dynamic_resources.rule import DynamicResources
from podfit.rules.filters import Filters
from podfit.rules.node_resources import NodeResourcesFit
from podfit.rules.rule import Obstacle
from podfit.rules.state import State
from podfit.views.nodes.holes import without_request
from podfit.views.nodes.pools import pool_of

Obstacles = Mapping[Node, Sequence[Obstacle]]

_MOST_GROUPS = 4
_MOST_NAMED = 2
_TOO_LITTLE = re.compile(r"too little (\S+) is free")


def obstacles_of(pod: Pod, state: State) -> dict[Node, list[Obstacle]]:
    return dict(state.snapshot.derive(Filters).obstacles_by_node(pod, state))


def workload_name(pod: Pod) -> str:
    """Returns the name by which an operator knows the pod's workload, such as `ml/train`."""
    parts = (pod.workload or pod.name).split("/")
    return f"{parts[0]}/{parts[-1]}"


def needs_sentence(pod: Pod, state: State, *, several: bool) -> str:
    rules = reversed(state.snapshot.derive(Filters).concerning(pod))
    needs = "; also ".join(filter(None, (rule.needs(pod) for rule in rules)))
    return needs and f"{'Each' if several else 'It'} needs {needs}."


def why_not(obstacles: Obstacles) -> str:
    """Words the obstacles, nearest misses first. Nodes that could never take the pod come last, and briefly."""
    if not obstacles:
        return "The cluster has no nodes."
    telling = _tellings(obstacles)
    blocked = {node: telling[tuple(found)] for node, found in obstacles.items() if found}
    hopeful = {
        each.request for told in telling.values() for each in told if each.request and not each.lasting
    }
    for obstacle in next(iter(blocked.values()), ()):
        if (
            obstacle.lasting
            and obstacle.request not in hopeful
            and (obstacle.aborts or not obstacle.detail)
            and all(obstacle in s for s in telling)
        ):
            return f"On every node, {obstacle}."
    groups: dict[tuple[str, ...], list[Node]] = defaultdict(list)
    for node, found in blocked.items():
        groups[tuple(obstacle.cause for obstacle in found)].append(node)
    ordered = [sorted(nodes, key=lambda node: _distance(blocked[node])) for nodes in groups.values()]
    ordered.sort(key=lambda nodes: (*_distance(blocked[nodes[0]])[:2], -len(nodes)))
    sentences = [s for nodes in ordered[:_MOST_GROUPS] for s in _group_sentences(nodes, blocked)]
    if rest := [node for nodes in ordered[_MOST_GROUPS:] for node in nodes]:
        causes = Counter(obstacle.cause for node in rest for obstacle in blocked[node])
        devices = {obstacle.cause for node in rest for obstacle in blocked[node] if _is_of_devices(obstacle)}
        told = sorted(causes, key=lambda cause: (cause not in devices, -causes[cause]))[
            : max(3, len(devices))
        ]
        counts = listed(
            (cause + f" ({causes[cause]:,})" * (causes[cause] != len(rest)) for cause in told), most=len(told)
        )
        sentences.append(
            f"On {counted(len(rest), 'other node')}, {counts}{', and more' * (len(causes) > len(told))}."
        )
    return " ".join(sentences)


def main_causes(obstacles: Obstacles) -> str:
    """Words in brief why no node is free. It names the nearest miss, and the commonest other cause."""
    telling, counts, passing = _tellings(obstacles), Counter[str](), set[str]()
    nodes = Counter(map(tuple, obstacles.values()))
    for found in sorted(nodes, key=lambda found: (*_distance(telling[found])[:2], -nodes[found])):
        first = telling[found][0]
        counts[cause := without_request(first.cause)] += nodes[found]
        passing.update([] if first.lasting else [cause])
    if len(counts) <= 1:
        return f"on every node, {next(iter(counts))}" if counts else "the cluster has no nodes"
    nearest, *others = counts
    commonest = max(others, key=lambda cause: (cause in passing, counts[cause]))
    told = [nearest, *(others if len(others) == 2 else [commonest])]
    clauses = [f"on {counted(counts[cause], 'node')}, {cause}" for cause in told]
    if rest := len(obstacles) - sum(counts[cause] for cause in told):
        what = "something else is in the way" if passing.difference(told) else "it would not fit even alone"
        clauses.append(f"on {counted(rest, 'other node')}, {what}")
    return "; ".join(clauses)


def _tellings(obstacles: Obstacles) -> dict[tuple[Obstacle, ...], list[Obstacle]]:
    # Most nodes have the very obstacles of many others.
    return {found: _worth_telling(_devices_first(found)) for found in set(map(tuple, obstacles.values()))}


def _is_of_devices(obstacle: Obstacle) -> bool:
    """Says whether it is about DRA devices, or an extended resource such as `nvidia.com/gpu`."""
    return obstacle.rule == DynamicResources.name or (
        obstacle.rule == NodeResourcesFit.name and "/" in obstacle.cause
    )


def _devices_first(found: Sequence[Obstacle]) -> list[Obstacle]:
    """Moves what is said of DRA devices before the node's own resources, which are in order of scarcity."""
    at = next((n for n, obstacle in enumerate(found) if obstacle.rule == NodeResourcesFit.name), len(found))
    return [*found[:at], *sorted(found[at:], key=lambda obstacle: obstacle.rule != DynamicResources.name)]


def _worth_telling(found: Sequence[Obstacle]) -> list[Obstacle]:
    """Picks the obstacles worth telling. A lasting one hides the rest, unless its request has other alternatives."""
    alternatives = [obstacle for obstacle in found if obstacle.request]
    hopeful = {obstacle.request for obstacle in alternatives if not obstacle.lasting}
    kept = [obstacle for obstacle in found if not (obstacle.lasting and obstacle.request in hopeful)]
    first = next((obstacle for obstacle in kept if obstacle.lasting), None)
    if first is None:
        return kept
    return [
        obstacle
        for obstacle in kept
        if obstacle is first or (first.request and first.request == obstacle.request)
    ]


def _distance(found: Sequence[Obstacle]) -> tuple[bool, int, float]:
    return found[0].lasting, len(found), sum(obstacle.shortfall for obstacle in found)


def _group_sentences(nodes: Sequence[Node], blocked: Obstacles) -> Iterator[str]:
    nearest = blocked[nodes[0]]
    if all(blocked[n] is nearest or list(map(str, blocked[n])) == list(map(str, nearest)) for n in nodes):
        yield f"On {nodes_in_words(nodes)}, {'; '.join(map(str, nearest))}."
    elif len(nodes) <= _MOST_NAMED and not nearest[0].lasting:
        yield from (f"On `{node.name}`, {'; '.join(map(str, blocked[node]))}." for node in nodes)
    else:
        yield f"On {nodes_in_words(nodes)}, {_causes(nearest)}."
        if any(obstacle.shortfall for obstacle in nearest):
            numbers = nearest[0].detail if len(nearest) == 1 else "; ".join(map(str, nearest))
            yield f"The nearest is `{nodes[0].name}`: {numbers}."


def _causes(found: Sequence[Obstacle]) -> str:
    """Lists the obstacles' causes, with all the resources that are short in one clause."""
    short = {each.cause: match[1] for each in found if (match := _TOO_LITTLE.fullmatch(each.cause))}
    together = f"too little {listed(short.values(), most=len(short))} is free"
    causes = dict.fromkeys(together if each.cause in short else each.cause for each in found)
    return listed(causes, most=len(causes))


def nodes_in_words(nodes: Sequence[Node]) -> str:
    if len(nodes) <= _MOST_NAMED:
        return listed(sorted(f"`{node.name}`" for node in nodes))
    pools = Counter(map(pool_of, nodes))
    names = quoted((pool for pool, _ in pools.most_common()), most=3)
    return f"{counted(len(nodes), 'node')} in the {'pool' if len(pools) == 1 else 'pools'} {names}"
