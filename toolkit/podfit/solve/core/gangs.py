"""A gang is a group as one problem sees it: the classes of its members, and what it still lacks to start."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.groups import GroupSpec
from podfit.rules import smt
from podfit.rules.batch import Batch
from podfit.rules.census import Ints, Mask, Topology
from podfit.rules.conditions import Gathering
from podfit.rules.filters import Filters


@dataclass(eq=False)
class Gang:
    spec: GroupSpec
    classes: list[int]
    """The classes of its members, with those of its parts."""
    need: int
    """How many of those pods must be placed for it to start."""
    is_whole: bool
    """Whether that is all of them."""
    is_begun: bool
    """Whether the problem's start has placed a member, so that the gang has to start."""
    parts: list["Gang"] = field(default_factory=list)
    parts_needed: int = 0
    topology: Topology | None = None
    """The finest topology in one domain of which the rules keep all its classes."""

    def walk(self) -> Iterator["Gang"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def has_started(self, placed: Ints) -> bool:
        """Says whether it starts with so many pods of each class."""
        started = sum(part.has_started(placed) for part in self.parts) if self.parts_needed > 0 else 0
        return bool(placed[self.classes].sum() >= self.need and started >= self.parts_needed)


class GangRow(NamedTuple):
    """A linear condition on the placed pods of each class, and on a number for each gang that is 1 if it starts."""

    classes: dict[int, int]
    gangs: dict[Gang, int]
    room: int = 0


def gangs_of(batch: Batch) -> list[Gang]:
    """Returns a gang for each group and part that has a pod in the batch."""
    classes: dict[GroupSpec, list[int]] = defaultdict(list)
    for pod_class, pod in enumerate(batch.pods):
        for spec in pod.groups:
            classes[spec].append(pod_class)
    if not classes:
        return []
    groups, steps = batch.start.snapshot.derive(Filters).groups, batch.start.steps
    bound, gangs = groups.bound_after(steps), {}
    begun = {spec for step in steps if step.node for spec in step.pod.groups}
    for spec, own in classes.items():
        need, size = spec.minimum - bound[spec], sum(len(batch.classes[pod_class]) for pod_class in own)
        gangs[spec] = Gang(spec, own, need, need >= size, spec in begun)
    for spec, gang in gangs.items():
        gang.parts = [gangs[part] for part in groups.parts[spec] if part in gangs]
        absent = (part for part in groups.parts[spec] if part not in gangs)
        gang.parts_needed = spec.min_parts - sum(groups.has_started(part, bound) for part in absent)
        if gang.parts_needed >= len(gang.parts) and all(part.is_whole for part in gang.parts):
            gang.is_whole |= {k for part in gang.parts for k in part.classes}.issuperset(gang.classes)
    return list(gangs.values())


def narrow_to_starts(gangs: Sequence[Gang], gatherings: Sequence[Gathering], most: Ints, sizes: Ints) -> None:
    """Gives each gang its topology, and takes from `most` the domains in which a gang could never start."""
    finest_last = sorted(gatherings, key=lambda each: len(each.topology.names))
    topologies = {tuple(sorted(classes)): topology for topology, classes in finest_last}
    everywhere = Topology([0] * most.shape[1])
    for gang in sorted(gangs, key=lambda gang: len(gang.classes)):
        tick()
        gang.topology = topologies.get(tuple(gang.classes))
        topology = gang.topology or everywhere
        most[gang.classes] *= topology.to_nodes(_could_start(gang, topology, most, sizes), outside=False)


def _could_start(gang: Gang, topology: Topology, most: Ints, sizes: Ints) -> Mask:
    room = sum(np.minimum(topology.sums(most[pod_class]), sizes[pod_class]) for pod_class in gang.classes)
    parts = sum(_could_start(part, topology, most, sizes) for part in gang.parts if gang.parts_needed > 0)
    return np.asarray((room >= gang.need) & (parts >= gang.parts_needed))


def gang_rows(gangs: Sequence[Gang], sizes: Ints) -> Iterator[GangRow]:
    """Yields rows that hold in whole numbers exactly when every gang with a placed pod starts."""
    for gang in gangs:
        for pod_class in gang.classes:
            yield GangRow({pod_class: 1}, {gang: -sizes.item(pod_class)})
            if gang.is_whole:
                yield GangRow({pod_class: -1}, {gang: sizes.item(pod_class)})
        if gang.need > 0:
            yield GangRow(dict.fromkeys(gang.classes, -1), {gang: gang.need})
        if gang.parts_needed > 0:
            yield GangRow({}, {gang: gang.parts_needed} | dict.fromkeys(gang.parts, -1))
        if gang.is_begun:
            yield GangRow({}, {gang: -1}, -1)


def require_starts(
    gangs: Sequence[Gang], sizes: Ints, script: smt.Script, placed: Sequence[smt.Int], *, linear: bool = False
) -> None:
    """Adds the gangs' rows to a script. With `linear`, Z3 can refute what fails in fractions with no case split."""
    starts: dict[Gang, smt.Int] = {}
    for gang in gangs:
        phrase = f"{gang.spec.title} starts"
        starts[gang] = script.integer(phrase) if linear else script.number(phrase, 1)
        script.require(smt.all_of([smt.at_most(0, starts[gang]), smt.at_most(starts[gang], 1)]))
    for row in gang_rows(gangs, sizes):
        terms = [smt.times(factor, placed[pod_class]) for pod_class, factor in row.classes.items()]
        terms += [smt.times(factor, starts[gang]) for gang, factor in row.gangs.items()]
        script.require(smt.at_most(smt.total(terms), row.room))
