"""Nodes in groups, so that a chart of any cluster has a few dozen lanes."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node
from podfit.model.taints import Taint
from podfit.model.words import counted, listed
from podfit.views.charts.lanes import Lanes, Target
from podfit.views.pools import pool_of, zone_of

MOST_NODES = 32
_MOST_GROUPS = 64
_RUN = " … "


class Row(NamedTuple):
    """One lane: a node, or a closed group of nodes."""

    heading: str
    label: str
    nodes: Sequence[Node]
    group: str | None = None

    @property
    def target(self) -> Target:
        return Target(group=self.group) if self.group else Target(node=self.nodes[0].name)


class Groups:
    """A group is a zone, a pool, `zone / pool`, one node, or a run of nodes as `first … last`."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self._homes = {node: (zone_of(node), pool_of(node)) for node in nodes}
        self._nodes = sorted(self._homes, key=lambda node: (self._homes[node], natural(node.name)))

    def members(self, group: str | None) -> list[Node]:
        if group is None:
            return self._nodes
        named = [n for n in self._nodes if group == self._home(n)] or [
            n for n in self._nodes if group and group in (*self._homes[n], n.name)
        ]
        if named:
            return named
        names = [node.name for node in self._nodes]
        first, _, last = str(group).partition(_RUN)
        if first in names and last in names:
            return self._nodes[names.index(first) : names.index(last) + 1]
        known = {*map(self._home, self._nodes)}
        raise InputError(f"No zone, pool or node is called {group!r}.{suggestion(str(group), known)}")

    def rows(
        self, group: str | None, only: Collection[str] | None = None, most: int = MOST_NODES
    ) -> list[Row]:
        """The lanes for a group's nodes, or for those of them that are named in `only`."""
        members = self.members(group)
        nodes = [node for node in members if only is None or node.name in only]
        if len(nodes) <= most or len(members) <= MOST_NODES:
            return [Row(self._home(node), node.name, [node]) for node in nodes]
        homes = _split(nodes, self._home)
        if 1 < len(homes) <= _MOST_GROUPS:
            return [self._closed(name, part) for name, part in homes.items()]
        size = max(MOST_NODES, math.ceil(len(members) / MOST_NODES))
        runs = (members[start : start + size] for start in range(0, len(members), size))
        heading = next(iter(homes)) if len(homes) == 1 else ""
        return [
            Row(heading, name, shown, name)
            for run in runs
            if (shown := [node for node in run if only is None or node.name in only])
            and (name := f"{run[0].name}{_RUN}{run[-1].name}")
        ]

    def _closed(self, name: str, nodes: Sequence[Node]) -> Row:
        zone, pool = self._homes[nodes[0]]
        return Row(zone, pool, nodes, name)

    def _home(self, node: Node) -> str:
        return " / ".join(filter(None, self._homes[node]))


def natural(name: str) -> tuple[str, int, str]:
    """A key that sorts `gpu-2` before `gpu-10`."""
    stem = name.rstrip("0123456789")
    return stem, len(name), name


def lay_out(lanes: Lanes, rows: Iterable[Row], note: Callable[[Row], str] | None = None) -> Iterator[Row]:
    """Start each row's lane, under its heading and with its taints, and give it to the caller to fill."""
    heading = ""
    for row in rows:
        if row.heading != heading:
            heading = row.heading
            lanes.heading(heading or "No zone", Target(group=heading or None))
        taints = [taint for node in row.nodes for taint in node.taints]
        about = (
            f"{row.group}: {taint_note(row)}"
            if row.group
            else " · ".join(filter(None, [row.label, row.heading]))
        )
        lanes.lane(row.label, row.target, note=(note or taint_note)(row), about=about)
        if taints:
            spellings = dict.fromkeys(map(_spelling, taints))
            lanes.flag(flag_of(taints), f"{row.label}: {listed(spellings, most=6)}", row.target)
        yield row


def flag_of(taints: Sequence[Taint]) -> str:
    if any(taint.origin == "cordon" for taint in taints):
        return "cordoned"
    return "tainted" if any(taint.blocks for taint in taints) else "soft taint"


def taint_note(row: Row) -> str:
    if not row.group:
        taints = sorted(row.nodes[0].taints, key=lambda taint: (taint.origin != "cordon", not taint.blocks))
        keys = [_spelling(taint).removesuffix(":NoSchedule") for taint in taints]
        return f"{keys[0]} +{len(keys) - 1}" if len(keys) > 1 else "".join(keys)
    flags = [flag_of(node.taints) for node in row.nodes if node.taints]
    marked = [f"{flags.count(flag):,} {flag}" for flag in ("tainted", "cordoned") if flag in flags]
    return ", ".join([counted(len(row.nodes), "node"), *marked])


def scope(group: str | None, rows: Sequence[Row]) -> str:
    """The start of a chart's subtitle: `12 nodes in zone-a`."""
    nodes = counted(len({node.name for row in rows for node in row.nodes}), "node")
    return f"{nodes} in {group}" if group else nodes


def _spelling(taint: Taint) -> str:
    return "cordoned" if taint.origin == "cordon" else taint.spelling


def _split(nodes: Iterable[Node], key: Callable[[Node], str]) -> Mapping[str, list[Node]]:
    parts: dict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        parts[key(node)].append(node)
    return parts
