"""The map of a cluster: each node is a tower of its GPUs, and the pods with no place stand beside them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property

from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted, listed, verb
from podfit.views.blocks import AnyChart
from podfit.views.charts import theme
from podfit.views.charts.canvas import NOTHING, Canvas, Target
from podfit.views.charts.groups import MOST_NODES, UNPLACED, Groups, Row, flag_of, natural, taints_in_words
from podfit.views.charts.offline import Figure, Place, chart_of
from podfit.views.charts.tiles import short_name, workload_label
from podfit.views.charts.towers import MOST_WORKLOADS, Block, Section, Tower, draw_sections, scale_for
from podfit.views.frames.cluster import requests_in_words
from podfit.views.nodes.pools import pool_of, racks_of
from podfit.views.nodes.scene import Scene
from podfit.views.nodes.stacks import GPUS, Piece, Stacks, amount_in_words

_MOST_WORKLOADS_OPENED = 40
_FEW = 6
_THINNEST = 1 / 25
"""Pods that take less than this of a node's cpu or memory are drawn together."""


def map_chart(scene: Scene) -> AnyChart:
    """Draws the GPUs, and the cpu or memory of the other nodes."""
    waiting, word = [scene.pod(name) for name in scene.unplaced], scene.word
    groups = Groups(scene.nodes, racks_of(scene.nodes, waiting))
    bands = [_Band(each, groups, is_second=bool(n)) for n, each in enumerate(_stacks_to_show(scene, waiting))]

    def draw(group: str | None, width: int) -> Figure:
        canvas, nodes = Canvas(width), [] if group == UNPLACED else groups.members(group)
        closed = [name for band in bands for name in band.draw(canvas, group)]
        if not canvas.bottom:
            canvas.paragraph("heading", "Nothing to show")
        notes = Counter(filter(None, map(scene.note, nodes)))
        parts = [f"{notes[note]:,} {note}" for note in ("new", "removed") if notes[note]]
        title = (
            counted(len(nodes), "node") + f" in {group}" * bool(group) + f": {listed(parts)}" * bool(parts)
        )
        return canvas.figure(
            f"{counted(len(waiting), f'{word} pod')}" if group == UNPLACED else title, closed
        )

    return chart_of(draw, places=lambda: _places(scene, bands))


def _stacks_to_show(scene: Scene, waiting: Sequence[Pod]) -> list[Stacks]:
    """Returns the GPUs, and cpu or memory. The latter come first if the answer is only about pods without GPUs."""
    with_gpus = {node.name: node for node in scene.nodes if scene.has_gpus(node)}
    changing = {name: scene.pod(name) for name in (*scene.unplaced, *scene.destinations, *scene.departures)}
    plain = {name: pod for name, pod in changing.items() if not (with_gpus and scene.gpus_asked(pod))}
    # A pod without GPUs that comes to a GPU node, or leaves one, would not show among the GPUs.
    visited = {
        places.get(name)
        for name, pod in plain.items()
        for places in (scene.destinations, scene.departures)
        if not pod.is_daemon
    }
    others = [node for node in scene.nodes if node.name not in with_gpus or node.name in visited]
    unplaced = [pod for pod in waiting if pod.name in plain]
    if unplaced and len(with_gpus) == len(scene.nodes):
        others = scene.nodes
    shown = [Stacks(scene, _scarcer(scene, others, unplaced), others, unplaced)] if others or unplaced else []
    if with_gpus:
        gpus = Stacks(
            scene, GPUS, list(with_gpus.values()), [pod for pod in waiting if pod.name not in plain]
        )
        shown.insert(bool(changing) and len(plain) == len(changing), gpus)
    return shown


def _scarcer(scene: Scene, nodes: Sequence[Node], waiting: Sequence[Pod]) -> str:
    """Returns whichever of cpu and memory the pods need more of, against what the nodes have left."""

    def pressure(resource: str) -> tuple[float, float]:
        whole = sum(node.allocatable.get(resource, 0) for node in nodes)
        used = sum(
            pod.profile.requests.get(resource, 0) for node in nodes for pod in scene.pods_on[node.name]
        )
        asked = sum(pod.profile.requests.get(resource, 0) for pod in waiting)
        return asked / max(1, whole - used), used / max(1, whole)

    return max(("cpu", "memory"), key=pressure)


class _Band:
    """The part of the map that shows one resource."""

    def __init__(self, stacks: Stacks, groups: Groups, *, is_second: bool) -> None:
        self.stacks, self._groups, self._word = stacks, groups, stacks.scene.word
        self._is_gpus = stacks.resource == GPUS
        kinds = {piece.kind for pieces in stacks.of.values() for piece in pieces}
        self._is_aside = is_second and not (
            self._is_gpus or stacks.waiting or kinds & {"newly placed", "leaves"}
        )

    def _words(self, amount: float, *, bare: bool = False) -> str:
        return amount_in_words(self.stacks.resource, amount, bare=bare)

    @cached_property
    def _tints(self) -> dict[str, theme.Look]:
        """The workloads that hold the most GPUs have colours of their own."""
        held: dict[str, float] = defaultdict(float)
        for pieces in self.stacks.of.values() if self._is_gpus else ():
            for piece in pieces:
                if piece.kind == "in use" and piece.pod and piece.pod.workload:
                    held[workload_label(piece.pod)] += piece.amount
        return dict(
            zip(sorted(held, key=lambda name: -held[name]), map(theme.Look, theme.WORKLOADS), strict=False)
        )

    def _rows(self, group: str | None) -> list[Row]:
        """Returns a row for each node that has its name shown, or else for each group."""
        rows = self._groups.rows(group, self.stacks.of)
        if group is None and self._is_aside and len(rows) > _FEW and not rows[0].group:
            return self._by_pool([row.nodes[0] for row in rows])
        return rows

    def _by_pool(self, nodes: Sequence[Node]) -> list[Row]:
        parts = by_key(nodes, self._groups.zone_pool)
        return [Row(*self._groups.place_of(own[0]), own, name) for name, own in parts.items()]

    def paths(self) -> dict[str, tuple[str, ...]]:
        """Returns for each node the groups to open, from the outside in, until its name shows."""
        found: dict[str, tuple[str, ...]] = {}
        waiting, seen = deque[tuple[str, ...]]([()]), set()
        while waiting:
            path = waiting.popleft()
            for row in self._rows(path[-1] if path else None):
                if not row.group:
                    found.setdefault(row.nodes[0].name, path)
                elif row.group not in seen:
                    seen.add(row.group)
                    waiting.append((*path, row.group))
        return found

    def draw(self, canvas: Canvas, group: str | None) -> list[str]:
        """Draws the band, and returns the groups in it that can be opened."""
        rows = [] if group == UNPLACED else self._rows(group)
        nodes = [node for row in rows for node in row.nodes]
        if not (nodes or (self.stacks.waiting and group in (None, UNPLACED))):
            return []
        closed = [row.group for row in rows if row.group]
        parts = rows if closed else self._by_pool(nodes)
        sections = [
            Section(
                zone,
                label,
                [self._tower(node) for node in sorted(own, key=self._rank if closed else self._by_note)],
                Target(group=name if name != group else None),
                Target(group=zone if zone != group else None),
            )
            for zone, label, own, name, _ in parts
        ]
        is_named = not closed and (bool(nodes) or len(self.stacks.waiting) <= MOST_NODES)
        waiting = self._waiting(group)
        scale = scale_for([*waiting, *sections], canvas.width, is_named=is_named, has_cells=self._is_gpus)
        canvas.bottom += 6 if canvas.bottom else 0
        self._introduce(canvas, nodes, sections, is_detailed=scale.pitch >= 6)
        draw_sections(canvas, [*waiting, *sections], scale, self._words)
        return closed + [UNPLACED] * (group is None and any(each.target.group for each in waiting))

    def _by_note(self, node: Node) -> tuple[object, ...]:
        note = self.stacks.scene.note(node)
        return not note, natural(note)

    def _rank(self, node: Node) -> tuple[object, ...]:
        """Nodes with no name shown are sorted by their room, which makes a skyline of the holes."""
        pieces = self.stacks.of[node.name]
        amounts = self.stacks.totals([node])
        order = (
            -amounts.get(kind, 0)
            for kind in ("free", "leaves", "unusable", "tainted", "newly placed", "in use")
        )
        return *self._by_note(node), *order, next((p.pod.workload or "" for p in pieces if p.pod), "")

    def _introduce(
        self, canvas: Canvas, nodes: Sequence[Node], sections: Sequence[Section], *, is_detailed: bool
    ) -> None:
        """Writes the band's totals, and its legend."""
        totals = self.stacks.totals(nodes)
        whole = sum(amount for kind, amount in totals.items() if kind not in ("leaves", "removed"))
        waiting, sentences = self.stacks.waiting, []
        if waiting:
            asked = self._words(sum(map(self.stacks.asked, waiting)))
            pods = counted(len(waiting), f"{self._word} pod")
            sentences.append(f"{pods} {verb(len(waiting), 'needs', 'need')} {asked}.")
        if nodes:
            whom = f" for {verb(len(waiting), 'it', 'them')}" * bool(waiting)
            sentences.append(
                f"Free{whom}: {self._words(totals.get('free', 0), bare=True)} of {self._words(whole)}."
            )
        canvas.paragraph("heading", " ".join(sentences))
        causes: dict[str, float] = defaultdict(float)
        for piece in (piece for node in nodes for piece in self.stacks.of[node.name] if piece.cause):
            causes[piece.cause.replace("`", "")] += piece.amount
        ranked = sorted(causes, key=lambda cause: -causes[cause])
        told = [f"{cause} ({self._words(causes[cause], bare=True)})" for cause in ranked[:2]]
        canvas.paragraph(
            "note", f"Unusable: {'; '.join(told + ['and more'] * bool(ranked[2:]))}." * bool(told)
        )
        looks = {
            f"{self._words(amount, bare=True)} {kind}": theme.LOOKS[kind] for kind, amount in totals.items()
        }
        towers = [tower for section in sections for tower in section.towers] if is_detailed else []
        seen, flags = {block.look for tower in towers for block in tower.blocks}, {t.flag for t in towers}
        looks |= {self._word: theme.LOOKS["unplaced"]} if waiting else {}
        canvas.bottom += 2
        canvas.legend(looks, [flag for flag in ("tainted", "cordoned") if flag in flags])
        if len(nodes) > MOST_NODES // 2:
            canvas.bottom -= 4
            canvas.legend({name: look for name, look in self._tints.items() if look in seen})

    def _tower(self, node: Node) -> Tower:
        note = self.stacks.scene.note(node)
        pieces = self.stacks.of[node.name]
        least = 0 if self._is_gpus else _THINNEST * sum(piece.amount for piece in pieces)
        blocks: list[Block] = []
        for kind, own in by_key(pieces, lambda piece: piece.kind).items():
            shown = [piece for piece in own if piece.amount >= least or len(own) == 1]
            if small := [piece for piece in own if piece.amount < least and len(own) > 1]:
                names = listed((piece.pod.name for piece in small if piece.pod), most=3)
                shown += (
                    small if len(small) == 1 else [Piece(kind, sum(p.amount for p in small), None, names)]
                )
            blocks += self._blocks(node, shown)
        facts = [node.name, note, self._groups.place_of(node)[0], pool_of(node), taints_in_words(node.taints)]
        # Nearly every GPU node has a taint named after its GPUs, which says nothing.
        taints = [taint for taint in node.taints if taint.blocks and not taint.key.endswith("/gpu")]
        name = node.name if node.name[:1].isdigit() else node.name.partition(".")[0]
        about = " · ".join(filter(None, facts))
        return Tower(blocks, about, Target(node=node.name), name, note, flag_of(taints) if taints else "")

    def _blocks(self, node: Node, pieces: Sequence[Piece]) -> Iterator[Block]:
        """Yields a block for each pod, whatever the number of its devices, and for each kind of hole."""
        alike: dict[object, list[Piece]] = defaultdict(list)
        for piece in pieces:
            alike[piece.pod or piece.detail].append(piece)
        for own in alike.values():
            kind, pod = own[0].kind, own[0].pod
            amount = sum(piece.amount for piece in own)
            details = listed(dict.fromkeys(filter(None, (piece.detail for piece in own))), most=3)
            facts = [node.name, pod.name if pod else "", f"{self._words(amount)} {kind}", details]
            look = self._tints.get(workload_label(pod)) if pod and pod.workload and kind == "in use" else None
            target = Target(pod.name, node.name, None, pod.workload) if pod else Target(node=node.name)
            about, text = " · ".join(filter(None, facts)), short_name(pod) if pod else ""
            yield Block(kind, amount, look or theme.LOOKS[kind], about, target, text)

    def _waiting(self, group: str | None) -> list[Section]:
        """Returns a section for each of the largest groups or workloads that wait, and one for the rest."""
        asked = self.stacks.asked
        units = by_key(self.stacks.waiting, lambda p: p.groups[0].title if p.groups else workload_label(p))
        ranked = sorted(units.items(), key=lambda item: -sum(map(asked, item[1])))
        most = _MOST_WORKLOADS_OPENED if group == UNPLACED else MOST_WORKLOADS
        if len(ranked) > most:
            ranked[most - 1 :] = [("others", [pod for _, own in ranked[most - 1 :] for pod in own])]
        is_many = group != UNPLACED and len(self.stacks.waiting) > MOST_WORKLOADS
        target, sections = Target(group=UNPLACED) if is_many else NOTHING, []
        for name, pods in ranked:
            towers = [self._waiting_tower(pod) for pod in sorted(pods, key=lambda pod: -asked(pod))]
            sizes = {self._words(asked(pod)) for pod in pods}
            size = (
                f"{len(pods):,} \N{MULTIPLICATION SIGN} {sizes.pop()}"
                if len(sizes) == 1
                else counted(len(pods), "pod")
            )
            keys = {spec.topology_key.rpartition("/")[2] for pod in pods for spec in pod.groups} - {""}
            within = f" in one {keys.pop()}" if len(keys) == 1 and name in units else ""
            sections.append(Section(name, size + within, towers, target, target, "pod"))
        return sections

    def _waiting_tower(self, pod: Pod) -> Tower:
        amount, target = self.stacks.asked(pod), Target(pod.name, workload=pod.workload)
        facts = [pod.name, self._word, self._words(amount), requests_in_words(pod.profile.requests)]
        about = " · ".join(filter(None, facts))
        return Tower(
            [Block(self._word, amount, theme.LOOKS["unplaced"], about, target)],
            about,
            target,
            short_name(pod),
        )


def _places(scene: Scene, bands: Sequence[_Band]) -> dict[str, Place]:
    """Returns where on the map each node, pod and workload is."""
    paths = {name: path for band in reversed(bands) for name, path in band.paths().items()}
    nodes: dict[str, dict[str, None]] = defaultdict(dict)
    homeless: Counter[str] = Counter()
    for pods_by_node in (scene.pods_on, scene.leaving):
        for node, pods in pods_by_node.items():
            for name in (name for pod in pods for name in (pod.name, pod.workload) if name and node in paths):
                nodes[name][node] = None
    for pod in map(scene.pod, scene.unplaced):
        homeless.update(filter(None, (pod.name, pod.workload)))
    places = {name: Place(path, [name, *path], f"{name} is outlined") for name, path in paths.items()}
    for name in dict.fromkeys([*nodes, *homeless]):
        own, origin = list(nodes.get(name, ())), scene.departures.get(name)
        routes = [paths[node] for node in own] + [()] * bool(homeless[name])
        shared = tuple(steps[0] for steps in zip(*routes, strict=False) if len(set(steps)) == 1)
        if origin:
            words = f"leaves {origin} for {scene.destinations.get(name, 'no node')}"
        elif name in scene.snapshot.pods and not own:
            words = f"is {scene.word}"
        else:
            on = f"{'goes to' if name in scene.destinations else 'is on'} {listed(own, most=3)}" * bool(own)
            words = listed(
                filter(
                    None, [on, f"has {counted(homeless[name], f'{scene.word} pod')}" * bool(homeless[name])]
                )
            )
        marks = [name, *own, *dict.fromkeys(step for route in routes for step in route)]
        places[name] = Place(shared, marks, f"{name} {words}")
    return places
