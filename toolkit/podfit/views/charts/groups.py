"""Groups nodes, so that a chart of any cluster has a few dozen lanes."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from podfit.model.errors import InputError, suggestion
from podfit.model.keys import by_key
from podfit.model.snapshot import Node
from podfit.model.taints import Taint
from podfit.model.words import counted, listed
from podfit.views.charts.canvas import Target
from podfit.views.charts.lanes import Lanes
from podfit.views.nodes.pools import pool_of, zone_of

MOST_NODES = 32
_MOST_GROUPS = 48
_MOST_RACKS = 100
RUN = " … "
UNPLACED = "unplaced pods"
"""The group that holds the pods with no node."""


class Row(NamedTuple):
    """A row is one lane of a chart: a node, or a closed group of nodes."""

    heading: str
    label: str
    nodes: Sequence[Node]
    group: str | None = None
    aside: str = ""
    """A node's pool, where no heading says it."""

    @property
    def target(self) -> Target:
        return Target(group=self.group) if self.group else Target(node=self.nodes[0].name)


class Groups:
    """A group is a zone, a pool, `zone / pool`, one node, or a run of nodes as `first … last`.

    A node that has one of the `racks` is filed under that, in place of its pool.
    """

    def __init__(self, nodes: Iterable[Node], racks: Mapping[str, str] | None = None) -> None:
        self._pool = {node: (racks or {}).get(node.name) or pool_of(node) for node in nodes}
        self._most = _MOST_RACKS if racks else MOST_NODES
        nowhere = "no zone" if any(map(zone_of, self._pool)) else ""
        self._zone = {node: zone_of(node) or nowhere for node in self._pool}
        sizes = Counter(self._pool.values())
        in_order = sorted(sizes, key=lambda pool: natural(pool) if racks else (-sizes[pool], pool))
        ranks = {pool: rank for rank, pool in enumerate(in_order)}
        self._nodes = sorted(self._pool, key=lambda n: (self._zone[n], ranks[self._pool[n]], natural(n.name)))
        self._named: dict[str, list[Node]] = {}
        for key in (
            lambda node: node.name,
            self._zone.__getitem__,
            pool_of,
            self._pool.__getitem__,
            self.zone_pool,
        ):
            self._named |= by_key(self._nodes, key)

    def members(self, group: str | None) -> list[Node]:
        if group is None:
            return self._nodes
        if group in self._named:
            return self._named[group]
        names = [node.name for node in self._nodes]
        first, _, last = str(group).partition(RUN)
        if first in names and last in names:
            return self._nodes[names.index(first) : names.index(last) + 1]
        raise InputError(f"No zone, pool or node is called {group!r}.{suggestion(str(group), self._named)}")

    def rows(self, group: str | None, only: Collection[str] | None = None) -> list[Row]:
        """Returns the rows for a group's nodes, or for those of them that are named in `only`."""
        members = self.members(group)
        nodes = [node for node in members if only is None or node.name in only]
        zone_pools = by_key(nodes, self.zone_pool)
        if len(nodes) <= MOST_NODES:
            if len(zone_pools) > max(1, len(nodes) / 3):
                # A heading for every node or two would bury the nodes.
                return [Row(self._zone[node], node.name, [node], aside=self._pool[node]) for node in nodes]
            return [Row(self.zone_pool(node), node.name, [node]) for node in nodes]
        if 1 < len(zone_pools) <= self._most:
            return [
                Row(self._zone[own[0]], self._pool[own[0]], own, name) for name, own in zone_pools.items()
            ]
        for key in (self._pool, self._zone):
            if 1 < len(parts := by_key(nodes, key.__getitem__)) <= _MOST_GROUPS:
                return [Row("", name, own, name) for name, own in parts.items()]
        if len(zone_pools) == 1 and len(zone_pool := self.members(*zone_pools)) < len(members):
            members = zone_pool
        return _runs(members, set(nodes))

    def place_of(self, node: Node) -> tuple[str, str]:
        """Returns the node's zone, and its rack or pool."""
        return self._zone[node], self._pool[node]

    def zone_pool(self, node: Node) -> str:
        return " / ".join(filter(None, (self._zone[node], self._pool[node])))


def _runs(members: Sequence[Node], shown: Collection[Node]) -> list[Row]:
    size = max(MOST_NODES, math.ceil(len(members) / MOST_NODES))
    rows = []
    for start in range(0, len(members), size):
        run = members[start : start + size]
        first, last = run[0].name, run[-1].name
        end = last.removeprefix("".join(first.rpartition("-")[:2]))
        if own := [node for node in run if node in shown]:
            rows.append(Row("", f"{first}{RUN}{end}", own, f"{first}{RUN}{last}"))
    return rows


def natural(name: str) -> tuple[str, int, str]:
    """Returns a key that sorts `gpu-2` before `gpu-10`."""
    stem = name.rstrip("0123456789")
    return stem, len(name), name


def lay_out(lanes: Lanes, rows: Iterable[Row], note: Callable[[Row], str] | None = None) -> Iterator[Row]:
    """Starts each row's lane, under its heading and with its taints, and yields the row for the caller to fill."""
    heading = ""
    for row in rows:
        if row.heading != heading:
            heading = row.heading
            lanes.heading(heading, Target(group=heading))
        taints = [taint for node in row.nodes for taint in node.taints]
        about = (
            f"{row.group}: {taint_note(row)}"
            if row.group
            else " · ".join(filter(None, [row.label, row.heading, row.aside]))
        )
        lanes.lane(row.label, row.target, note=(note or taint_note)(row), about=about, aside=row.aside)
        if all(node.taints for node in row.nodes):
            lanes.flag(flag_of(taints), f"{row.label}: {taints_in_words(taints)}", row.target)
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
    """Returns the start of a chart's subtitle, such as `12 nodes in zone-a`."""
    nodes = counted(len({node.name for row in rows for node in row.nodes}), "node")
    return f"{nodes} in {group}" if group else nodes


def taints_in_words(taints: Iterable[Taint]) -> str:
    return listed(dict.fromkeys(map(_spelling, taints)), most=6)


def _spelling(taint: Taint) -> str:
    return "cordoned" if taint.origin == "cordon" else taint.spelling
