"""One resource's part of the map: its totals, its legend, and a tower for each node and each waiting pod."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property

from podfit.model.keys import by_key
from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted, listed, verb
from podfit.views.charts import theme
from podfit.views.charts.canvas import Canvas, Target
from podfit.views.charts.groups import MOST_NODES, UNPLACED, Groups, Row, flag_of, natural, taints_in_words
from podfit.views.charts.map.layout import Block, Scale, Section, Tower, arranged
from podfit.views.charts.map.towers import draw_row
from podfit.views.charts.tiles import short_name, workload_label
from podfit.views.frames.cluster import requests_in_words
from podfit.views.nodes.cards import Cards
from podfit.views.nodes.pools import pool_of
from podfit.views.nodes.stacks import CRUMB, GPUS, Piece, Stacks, amount_in_words

_MOST_WORKLOADS = 5
_MOST_WORKLOADS_OPENED = 40
_FEW_NODES = 6
_THINNEST = 1 / 25
"""Pods that take less than this of a node's cpu or memory are drawn together."""
_SKYLINE = ("free", "leaving", "unusable", "tainted", "newly placed", "in use")
"""Nodes whose names are not shown are sorted by these amounts, which makes a skyline of the holes."""
_OTHER = "as another choice"
_TIMES = "\N{MULTIPLICATION SIGN}"


class Band:
    def __init__(self, stacks: Stacks, groups: Groups, *, is_second: bool) -> None:
        self._stacks, self._scene, self._groups = stacks, stacks.scene, groups
        self._is_gpus = stacks.resource == GPUS
        self._is_minor = is_second and not (self._is_gpus or stacks.waiting)
        kinds = {piece.kind for pieces in stacks.of.values() for piece in pieces}
        has_news = kinds & {"newly placed", "leaving"} or self._scene.notes.keys() & stacks.of.keys()
        self._most_named = MOST_NODES if not self._is_minor else MOST_NODES // 2 if has_news else _FEW_NODES
        self._towers: dict[Node, Tower] = {}

    def draw(self, canvas: Canvas, group: str | None) -> list[str]:
        """Draws the band, and returns the groups in it that can be opened."""
        rows = [] if group == UNPLACED else self._rows(group)
        nodes = [node for row in rows for node in row.nodes]
        if not (nodes or (self._stacks.waiting and group == UNPLACED)):
            return []
        closed = [row.group for row in rows if row.group]
        sections = [self._section(row, group, is_closed=bool(closed)) for row in rows if closed]
        sections += [self._section(row, group, is_closed=False) for row in self._by_pool(nodes) if not closed]
        is_many = group is None and len(self._stacks.waiting) > _MOST_WORKLOADS
        opener = Target(group=UNPLACED if is_many else None)
        scale, laid_out = arranged(
            [*(self._waiting_section(*unit, opener) for unit in self.waiting_units(group)), *sections],
            canvas.width,
            self._words,
            is_named=not closed and (bool(nodes) or len(self._stacks.waiting) <= MOST_NODES),
            has_cells=self._is_gpus,
            is_minor=self._is_minor,
        )
        canvas.bottom += 6 if canvas.bottom else 0
        self._introduce(canvas, nodes, group)
        towers = [tower for parts in laid_out for part in parts for tower in part.towers]
        self._draw_legend(canvas, nodes, towers, scale)
        for parts in laid_out:
            draw_row(canvas, parts, scale)
        return closed + [UNPLACED] * is_many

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

    def waiting_units(self, group: str | None) -> list[tuple[str, list[Pod]]]:
        """Returns the largest groups or workloads that wait, each with its pods, and then the rest as one."""
        most = _MOST_WORKLOADS_OPENED if group == UNPLACED else _MOST_WORKLOADS
        ranked = self._ranked_units
        if len(ranked) <= most:
            return ranked
        rest = [pod for _, own in ranked[most - 1 :] for pod in own]
        return [*ranked[: most - 1], (f"{len(ranked) - most + 1:,} others", rest)]

    @cached_property
    def _ranked_units(self) -> list[tuple[str, list[Pod]]]:
        pods = sorted(self._stacks.waiting, key=lambda pod: -self._stacks.asked(pod))
        units = by_key(pods, lambda pod: pod.groups[0].title if pod.groups else workload_label(pod))
        named = [
            (own[0].name if name.endswith("*") and not own[1:] else name, own) for name, own in units.items()
        ]
        return sorted(named, key=lambda unit: -sum(map(self._stacks.asked, unit[1])))

    def _words(self, amount: float, *, bare: bool = False) -> str:
        return amount_in_words(self._stacks.resource, amount, bare=bare)

    def _rows(self, group: str | None) -> list[Row]:
        """Returns a row for each node if their names are shown, or else for each group."""
        rows = self._groups.rows(group, self._stacks.of)
        if group is None and len(rows) > self._most_named and not rows[0].group:
            pools = self._by_pool([row.nodes[0] for row in rows])
            return pools if pools[0].group else rows
        return rows

    def _by_pool(self, nodes: Sequence[Node]) -> list[Row]:
        parts = by_key(nodes, self._groups.zone_pool)
        if len(parts) > max(_FEW_NODES, len(nodes) * 0.6) and len(nodes) > 2 * _FEW_NODES:
            # No two nodes are alike, and a section for each would bury them.
            zones = by_key(nodes, lambda node: self._groups.place_of(node)[0])
            return [Row(zone, "", own, zone or None) for zone, own in zones.items()]
        return [Row(*self._groups.place_of(own[0]), own, name) for name, own in parts.items()]

    def _introduce(self, canvas: Canvas, nodes: Sequence[Node], group: str | None) -> None:
        """Writes what waits, what is free, and the main causes that make the rest unusable."""
        waiting, sentences = self._stacks.waiting, []
        least = sum(map(self._stacks.asked, waiting))
        if waiting:
            pods = counted(len(waiting), f"{self._scene.word} pod")
            asked = self._range(least, sum(tower.height for tower in self._waiting_towers.values()))
            sentences.append(f"{pods} {verb(len(waiting), 'needs', 'need')} {asked}.")
        if nodes:
            sentences.append(self._free_in_words(nodes, group, least))
        canvas.paragraph("heading", " ".join(sentences))
        causes: dict[str, float] = defaultdict(float)
        for piece in (piece for node in nodes for piece in self._stacks.of[node.name] if piece.cause):
            causes[piece.cause.replace("`", "")] += piece.amount
        ranked = sorted(causes, key=lambda cause: -causes[cause])
        told = [f"{self._words(causes[cause], bare=True)} where {cause}" for cause in ranked[:2]]
        if rest := sum(map(causes.__getitem__, ranked[2:])):
            told.append(f"{self._words(rest, bare=True)} for other reasons")
        canvas.paragraph("note", f"Unusable: {'; '.join(told)}." if told else "")

    def _free_in_words(self, nodes: Sequence[Node], group: str | None, asked: float) -> str:
        """Words the free room. Enough in all must not read as a fit, since it was tested for one pod at a time."""
        totals, waiting = self._stacks.totals(nodes), self._stacks.waiting
        free, whole = (
            totals.get("free", 0),
            sum(n for kind, n in totals.items() if kind not in ("leaving", "removed")),
        )
        whom = (
            ""
            if not waiting
            else " for it"
            if len(waiting) == 1
            else " for them"
            if free < asked
            else " for one at a time"
        )
        words = f"Free{whom}: {self._words(free, bare=True)} of {self._words(whole)}"
        if not self._is_gpus and len(nodes) < len(self._groups.members(group)):
            is_mixed = any(map(self._scene.has_gpus, nodes))
            words += f" on {counted(len(nodes), 'node')} {'shown here' if is_mixed else 'without GPUs'}"
        if free and (key := _shared_domain(waiting)):
            domains = by_key((node for node in nodes if key in node.labels), lambda node: node.labels[key])
            most = max((self._stacks.totals(own).get("free", 0) for own in domains.values()), default=0)
            words += f", and at most {self._words(most, bare=True)} in one {key.rpartition('/')[2]}"
        return f"{words}."

    def _draw_legend(
        self, canvas: Canvas, nodes: Sequence[Node], towers: Sequence[Tower], scale: Scale
    ) -> None:
        totals = self._stacks.totals(nodes).items()
        looks = {
            f"{self._words(amount, bare=bool(n))} {kind}": theme.LOOKS[kind]
            for n, (kind, amount) in enumerate(totals)
        }
        looks |= {self._scene.word: theme.LOOKS["unplaced"]} if self._stacks.waiting else {}
        seen = {block.look for tower in towers for block in tower.blocks}
        looks |= {_OTHER: theme.LOOKS[_OTHER]} if theme.LOOKS[_OTHER] in seen else {}
        flags = sorted({tower.flag for tower in towers if tower.flag and scale.has_flags})
        canvas.bottom += 2
        canvas.legend(looks, flags)
        tints = {name: look for name, look in self._tints.items() if look in seen}
        if tints and not scale.has_room_for_names:
            canvas.bottom -= 4
            canvas.legend(tints)

    @cached_property
    def _tints(self) -> dict[str, theme.Look]:
        """The workloads that hold the most GPUs have colours of their own."""
        held: dict[str, float] = defaultdict(float)
        for pieces in self._stacks.of.values() if self._is_gpus else ():
            for piece in pieces:
                if piece.kind == "in use" and piece.pod and piece.pod.workload:
                    held[workload_label(piece.pod)] += piece.amount
        largest = sorted(held, key=lambda name: -held[name])
        return dict(zip(largest, map(theme.Look, theme.WORKLOADS), strict=False))

    def _section(self, row: Row, group: str | None, *, is_closed: bool) -> Section:
        def rank(node: Node) -> tuple[object, ...]:
            note, amounts = self._scene.note(node), self._stacks.totals([node] * is_closed)
            workloads = (
                piece.pod.workload or "" for piece in self._stacks.of[node.name] if piece.pod and is_closed
            )
            return not note, natural(note), *(-amounts.get(kind, 0) for kind in _SKYLINE), next(workloads, "")

        for node in set(row.nodes) - self._towers.keys():
            self._towers[node] = self._tower(node)
        own, zone = (
            Target(group=name if name and name != group else None) for name in (row.group, row.heading)
        )
        return Section(
            row.heading, row.label, [self._towers[n] for n in sorted(row.nodes, key=rank)], own, zone
        )

    def _tower(self, node: Node) -> Tower:
        note = self._scene.note(node)
        facts = [node.name, note, *self._groups.place_of(node), pool_of(node), taints_in_words(node.taints)]
        # Nearly every GPU node has a taint named after its GPUs, which says nothing.
        taints = [taint for taint in node.taints if taint.blocks and not taint.key.endswith("/gpu")]
        # A domain is left out. A number after the last dot, as in an IP address, is no domain.
        name = node.name if node.name.rpartition(".")[2].isdigit() else node.name.partition(".")[0]
        about, flag = " · ".join(dict.fromkeys(filter(None, facts))), flag_of(taints) if taints else ""
        return Tower(list(self._blocks(node)), about, Target(node=node.name), name, note, flag)

    def _blocks(self, node: Node) -> Iterator[Block]:
        """Yields a block for each pod, whatever the number of its devices, and for each kind of hole."""
        pieces = self._stacks.of[node.name]
        least = 0 if self._is_gpus else _THINNEST * sum(piece.amount for piece in pieces)

        def block_of(piece: Piece) -> object:
            return piece.kind, piece.card, None if piece.amount < least else piece.pod or piece.detail

        for own in by_key(pieces, block_of).values():
            kind, amount, pods = (
                own[0].kind,
                sum(piece.amount for piece in own),
                {p.pod: None for p in own if p.pod},
            )
            details = dict.fromkeys(piece.detail for piece in own if piece.detail)
            names = listed((pod.name for pod in pods), most=3)
            about = " · ".join(
                filter(None, [node.name, names, f"{self._words(amount)} {kind}", listed(details, most=3)])
            )
            if len(pods) == 1 and (pod := own[0].pod):
                tint = self._tints.get(workload_label(pod)) if kind == "in use" else None
                target = Target(pod.name, node.name, None, pod.workload)
                yield Block(kind, amount, tint or theme.LOOKS[kind], about, target, _names(pod))
            else:
                yield Block(kind, amount, theme.LOOKS[kind], about, Target(node=node.name))

    def _waiting_section(self, name: str, pods: Sequence[Pod], target: Target) -> Section:
        for_pod = self._waiting_towers
        sizes = {(for_pod[pod].blocks[0].amount, for_pod[pod].height) for pod in pods}
        size = (
            f"{len(pods):,} {_TIMES} {self._range(*sizes.pop())}"
            if len(sizes) == 1
            else counted(len(pods), "pod")
        )
        if len({pod.groups[:1] for pod in pods}) == 1 and (key := _shared_domain(pods)):
            size += f" in one {key.rpartition('/')[2]}"
        return Section(name, size, [for_pod[pod] for pod in pods], target, target, "pod")

    def _range(self, least: float, most: float) -> str:
        return f"{self._words(least, bare=True)} to " * (most > least + CRUMB) + self._words(most)

    @cached_property
    def _waiting_towers(self) -> dict[Pod, Tower]:
        """A pod with ranked alternatives is as high as the smallest, with an outline up to the largest."""
        towers, word, cards = {}, self._scene.word, self._scene.snapshot.derive(Cards)
        for pod in self._stacks.waiting:
            least, target = self._stacks.asked(pod), Target(pod.name, workload=pod.workload)
            most = max(least, cards.asked_by(pod, max)) if self._is_gpus else least
            facts = [pod.name, word, self._range(least, most), requests_in_words(pod.profile.requests)]
            about = " · ".join(filter(None, facts))
            blocks = [Block(word, least, theme.LOOKS["unplaced"], about, target)]
            blocks += [Block(_OTHER, most - least, theme.LOOKS[_OTHER], about, target)] * (
                most > least + CRUMB
            )
            towers[pod] = Tower(blocks, about, target, short_name(pod))
        return towers


def _shared_domain(pods: Sequence[Pod]) -> str:
    """Returns the node label within which each of these pods' groups must start, if it is the same for all."""
    keys = {pod.groups[0].topology_key if pod.groups else "" for pod in pods}
    return keys.pop() if len(keys) == 1 else ""


def _names(pod: Pod) -> list[str]:
    """Returns the pod's name, unless it is mostly a hash, and its workload's."""
    names = [short_name(pod), *([pod.workload.rpartition("/")[2]] if pod.workload else [])]
    return [name for name in names if "…" not in name] or names
