"""Chooses the bands of the map, and says where on it each name is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted, listed
from podfit.views.charts.canvas import Canvas
from podfit.views.charts.groups import UNPLACED, Groups
from podfit.views.charts.map.band import Band
from podfit.views.charts.plot import Figure, Place, Plot
from podfit.views.nodes.pools import racks_of
from podfit.views.nodes.scene import Scene
from podfit.views.nodes.stacks import GPUS, Stacks


def map_chart(scene: Scene) -> Plot:
    """Draws the GPUs, and the cpu or memory of the other nodes."""
    waiting = [scene.pod(name) for name in scene.unplaced]
    groups = Groups(scene.nodes, racks_of(scene.nodes, waiting))
    bands = [Band(each, groups, is_second=bool(n)) for n, each in enumerate(_stacks_to_show(scene, waiting))]

    def draw(group: str | None, width: int) -> Figure:
        canvas = Canvas(width)
        if group == UNPLACED:
            title = counted(len(waiting), f"{scene.word} pod")
        else:
            nodes = groups.members(group)
            changes = _notes_in_words(map(scene.note, nodes))
            title = (
                counted(len(nodes), "node") + f" in {group}" * bool(group) + f": {changes}" * bool(changes)
            )
        closed = [name for band in bands for name in band.draw(canvas, group)]
        if not canvas.bottom:
            canvas.paragraph("heading", "Nothing to show")
        return canvas.figure(title, closed)

    return Plot(draw, lambda: _places(scene, bands))


def _notes_in_words(notes: Iterable[str]) -> str:
    """Counts the nodes that are underlined, as in `2 new and 6 in 3 numbered waves`."""
    counts = Counter(filter(None, notes))
    waves = [counts.pop(note) for note in list(counts) if note.startswith("wave")]
    parts = [f"{sum(waves):,} in {counted(len(waves), 'numbered wave')}"] * bool(waves)
    parts += [f"{count:,} {'with a ' * note.startswith('taint')}{note}" for note, count in counts.items()]
    return listed(parts)


def _stacks_to_show(scene: Scene, waiting: Sequence[Pod]) -> list[Stacks]:
    """Returns the GPUs, and cpu or memory. The latter come first if the answer is only about pods without GPUs."""
    with_gpus = [node for node in scene.nodes if scene.has_gpus(node)]
    changing = {*scene.unplaced, *scene.destinations, *scene.departures}
    plain = {name for name in changing if not (with_gpus and scene.gpus_asked(scene.pod(name)))}
    # A pod without GPUs that comes to a GPU node, or leaves one, would not show among the GPUs.
    movers = [name for name in plain if not scene.pod(name).is_daemon]
    visited = {*map(scene.destinations.get, movers), *map(scene.departures.get, movers)}
    others = [node for node in scene.nodes if node.name in visited or not scene.has_gpus(node)]
    unplaced = [pod for pod in waiting if pod.name in plain]
    if unplaced and len(with_gpus) == len(scene.nodes):
        others = scene.nodes
    shown = [Stacks(scene, _scarcer(scene, others, unplaced), others, unplaced)] if others else []
    if with_gpus:
        gpus = Stacks(scene, GPUS, with_gpus, [pod for pod in waiting if pod.name not in plain])
        shown.insert(bool(movers) and plain == changing, gpus)
    return shown


def _scarcer(scene: Scene, nodes: Sequence[Node], waiting: Sequence[Pod]) -> str:
    """Returns whichever of cpu and memory the pods need more of, against what the nodes have left."""
    placed = [pod for node in nodes for pod in scene.pods_on[node.name]]

    def pressure(resource: str) -> tuple[float, float]:
        whole = sum(node.allocatable.get(resource, 0) for node in nodes)
        used, asked = (
            sum(pod.profile.requests.get(resource, 0) for pod in pods) for pods in (placed, waiting)
        )
        return asked / max(1, whole - used), used / max(1, whole)

    return max(("cpu", "memory"), key=pressure)


def _places(scene: Scene, bands: Sequence[Band]) -> dict[str, Place]:
    """Returns where on the map each node, pod and workload is."""
    paths = {name: path for band in reversed(bands) for name, path in band.paths().items()}
    nodes: dict[str, dict[str, None]] = defaultdict(dict)
    for node, pods in (*scene.pods_on.items(), *scene.leaving.items()):
        for name in filter(None, (name for pod in pods for name in (pod.name, pod.workload))):
            nodes[name] |= {node: None} if node in paths else {}
    sections: dict[str, list[str]] = defaultdict(list)
    for section, pods in (unit for band in bands for unit in band.waiting_units(None)):
        for name in filter(None, (name for pod in pods for name in (pod.name, pod.workload))):
            sections[name].append(section)
    places = {name: Place(path, [name, *path], f"{name} is outlined") for name, path in paths.items()}
    for name in {**nodes, **sections}:
        routes = [paths[node] for node in nodes[name]] + [()] * bool(sections[name])
        shared = tuple(steps[0] for steps in zip(*routes, strict=False) if len(set(steps)) == 1)
        marks = [name, *nodes[name], *sections[name], *(step for route in routes for step in route)]
        words = _whereabouts(scene, name, list(nodes[name]), len(sections[name]))
        places[name] = Place(shared, list(dict.fromkeys(marks)), f"{name} {words}")
    return places


def _whereabouts(scene: Scene, name: str, nodes: Sequence[str], waiting: int) -> str:
    if name in scene.departures:
        return f"leaves {scene.departures[name]} for {scene.destinations.get(name, 'no node')}"
    if name in scene.destinations:
        return f"goes to {scene.destinations[name]}"
    if name in scene.snapshot.pods and waiting:
        return f"is {scene.word}"
    facts = {f"is on {listed(nodes, most=3)}": nodes, f"has {counted(waiting, f'{scene.word} pod')}": waiting}
    return listed(fact for fact, holds in facts.items() if holds)
