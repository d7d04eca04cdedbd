"""Several sources may declare groups of the same pods. Here they become one forest."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from podfit.model.groups import Group, GroupSpec
from podfit.model.keys import by_key
from podfit.model.naming import unused
from podfit.workloads.caveats.doubts import Doubt

_CROSSES = "podfit does not hold {} together, because its pods are split between the parts of another group."


@dataclass(eq=False)
class _Placed:
    spec: GroupSpec
    size: int
    parent: "_Placed | None"

    def chain(self) -> tuple[GroupSpec, ...]:
        return (*(self.parent.chain() if self.parent else ()), self.spec)


class Forest:
    """Nests each group in the smallest that has all its pods, and merges two that have the same pods."""

    def __init__(self, declared: Iterable[Group]) -> None:
        self.doubts: list[Doubt] = []
        self._innermost: dict[str, _Placed] = {}
        self._placed: dict[int, _Placed] = {}
        self._names: set[str] = set()
        pairs = [pair for group in declared if _binds(group) for pair in _with_parents(group, None)]
        # The sort is stable, so a group comes before a part of the same size, and an earlier source names it.
        for group, parent in sorted(pairs, key=lambda pair: -len(pair[0].pods)):
            if group.pods:
                self._add(group, parent)

    def chains(self) -> Iterator[tuple[tuple[GroupSpec, ...], list[str]]]:
        """Yields each chain of groups, from the outside in, with the pods that have it."""
        members = by_key(self._innermost, self._innermost.__getitem__)
        return ((placed.chain(), pods) for placed, pods in members.items())

    def _add(self, group: Group, parent: Group | None) -> None:
        around, *others = {self._innermost.get(pod) for pod in group.pods}
        spec, own = group.spec, self._placed.get(id(parent))
        counted = parent is not None and parent.spec.min_parts > 0
        if (
            not others
            and around
            and around.size == len(group.pods)
            and _can_merge(around, spec, counted, own)
        ):
            around.spec = _merged(around.spec, spec)
            self._placed[id(group)] = around
        elif others or (around and around.spec.min_parts and around is not own):
            self.doubts.append(Doubt("crossing-groups", _CROSSES, spec.title))
            self._uncount(own if counted else None)
        else:
            self._uncount(own if counted and around is not own else None)
            # PodGroups of two schedulers may have one name.
            spec = spec._replace(name=unused(spec.name, self._names))
            self._names.add(spec.name)
            self._placed[id(group)] = placed = _Placed(spec, len(group.pods), around)
            self._innermost.update(dict.fromkeys(group.pods, placed))

    @staticmethod
    def _uncount(parent: _Placed | None) -> None:
        """Lowers the group's minimum by one part, for a part that does not end up directly in it."""
        if parent and parent.spec.min_parts:
            parent.spec = parent.spec._replace(min_parts=parent.spec.min_parts - 1)


def _binds(group: Group) -> bool:
    """Says whether the group asks for anything that its pods would not do by themselves."""
    spec = group.spec
    together = spec.minimum > 1 or spec.min_parts > 0 or (spec.restarts and len(group.pods) > 1)
    return together or bool(spec.topology_key) or any(map(_binds, group.parts))


def _with_parents(group: Group, parent: Group | None) -> Iterator[tuple[Group, Group | None]]:
    yield group, parent
    for part in group.parts:
        if group.spec.min_parts or _binds(part):
            yield from _with_parents(part, group)


def _can_merge(outer: _Placed, inner: GroupSpec, counted: bool, own: _Placed | None) -> bool:
    keys = {outer.spec.topology_key, inner.topology_key} - {""}
    return len(keys) < 2 and not (counted and outer is own) and not (outer.spec.min_parts and inner.min_parts)


def _merged(outer: GroupSpec, inner: GroupSpec) -> GroupSpec:
    return GroupSpec(
        outer.name,
        " and ".join(dict.fromkeys((*outer.declared_by.split(" and "), inner.declared_by))),
        max(outer.minimum, inner.minimum),
        outer.min_parts or inner.min_parts,
        outer.topology_key or inner.topology_key,
        outer.restarts or inner.restarts,
        outer.enforced or inner.enforced,
    )
