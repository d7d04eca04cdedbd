"""Words why a group cannot start: what it needs, and how much of that each domain has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from podfit.model.clock import tick
from podfit.model.quantity import CEILING
from podfit.model.snapshot import Node, Pod
from podfit.model.words import counted, listed, verb
from podfit.rules.census import Census, Ints
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.scheduler.scoring.capacity import Capacity
from podfit.solve.core.gangs import Gang
from podfit.solve.core.problem import Plan, Problem

_MOST_DOMAINS = 3


class Shortage(NamedTuple):
    sentences: str
    pod: Pod
    """The member that finds no place once the others have theirs."""
    nodes: Sequence[Node] = ()
    """The domain that comes nearest, if the trouble is a lack of room."""


def waits_for_its_group(pod: Pod, state: State) -> bool:
    groups = state.snapshot.derive(Filters).groups
    bound = groups.bound_after(state.steps if pod.groups else ())
    return not all(groups.has_started(spec, bound) for spec in pod.groups)


@contextmanager
def shortage(pods: Sequence[Pod], state: State) -> Iterator[Shortage]:
    """Explains why the first pod's group does not start, given the waiting pods.

    Inside the block, the state has as many of the members as found room in the best domain.
    """
    depth, members = len(state.steps), [pod for pod in pods if pod.groups[:1] == pods[0].groups[:1]]
    try:
        yield _FirstFit(Problem(state, members), state).explained(pods[0])
    finally:
        _undo_to(state, depth)


def _undo_to(state: State, depth: int) -> None:
    while len(state.steps) > depth:
        state.undo()


class _FirstFit:
    """Places a group's members first fit and largest first, through the plain tests, to count those that find room."""

    def __init__(self, problem: Problem, state: State) -> None:
        self._problem, self._state, self._nodes = problem, state, state.snapshot.nodes
        self._depth = len(state.steps)
        self._reach = [self._copies_on_empty_nodes(pod).sum() for pod in problem.batch.pods]
        self._gangs = {gang.spec: gang for gang in problem.gangs}

    def explained(self, pod: Pod) -> Shortage:
        groups = self._problem.filters.groups
        bound = groups.bound_after(self._state.steps)
        gang = next(self._gangs[spec] for spec in pod.groups if not groups.has_started(spec, bound))
        return self._explained(gang, self._nodes, is_more=bool(bound[gang.spec]))

    def _explained(self, gang: Gang, nodes: Sequence[Node], *, is_more: bool = False) -> Shortage:
        members, title = self._members(gang), f"`{gang.spec.title}`"
        if gang.need > len(members) or gang.parts_needed > len(gang.parts):
            return Shortage(self._too_few(gang), members[0])
        found = {name: self._tried(gang, inside) for name, inside in self._domains(gang, nodes).items()}
        if not found:
            return Shortage(
                f"{title} must share one `{self._key(gang)}`, and no node has that label.", members[0]
            )
        best = max(found, key=lambda name: len(found[name]))
        nodes = self._domains(gang, nodes)[best]
        self._fill(gang, nodes)
        left = [pod for pod in members if pod not in found[best]]
        if not left or self._starts(gang):
            return Shortage(f"{title} could start in the room that is left.", (left or members)[0])
        # Where all are needed, the count is of the pods that are like the one that fails.
        alike = {p for p in members if not gang.is_whole or p.profile.requests == left[0].profile.requests}
        part = next((each for each in gang.parts if each.spec in left[0].groups), None)
        need = len(alike) if gang.is_whole else gang.need
        if part and not gang.is_whole and len(found[best]) >= need:
            started = sum(map(self._starts, gang.parts))
            sentence = (
                f"{title} needs {counted(gang.parts_needed, 'part')} to start, and {started:,} found room."
            )
        else:
            counts = Counter({name: len(placed & alike) for name, placed in found.items()})
            sentence = self._arithmetic(gang, left[0], need, counts, is_more)
        if part and any(each.topology for each in part.walk()):
            inner = self._explained(part, nodes)
            return inner._replace(
                sentences=f"{sentence} Of the room that is then left, its part {inner.sentences}"
            )
        return Shortage(sentence, left[0], nodes)

    def _too_few(self, gang: Gang) -> str:
        spec, everyone = gang.spec, self._problem.filters.groups.members[gang.spec]
        if gang.need <= len(self._members(gang)):
            return (
                f"`{spec.title}` needs {counted(spec.min_parts, 'part')} to start, and has too few that can."
            )
        held = [pod for pod in everyone if pod.state == "held" and pod not in self._problem.class_of]
        sentence = f"`{spec.title}` needs {counted(spec.minimum, 'pod')} to start"
        if len(everyone) < spec.minimum or not held:
            return f"{sentence}, and only {len(everyone):,} {verb(len(everyone), 'exists', 'exist')}."
        return f"{sentence}, and {len(held):,} of its {len(everyone):,} {verb(len(held), 'is', 'are')} held."

    def _arithmetic(self, gang: Gang, pod: Pod, need: int, counts: Counter[str], is_more: bool) -> str:
        more, key, is_whole = (
            "more " * is_more,
            self._key(gang),
            self._copies_on_empty_nodes(pod).max(initial=0) == 1,
        )
        wanted = counted(need, f"{more}whole node") if is_whole else f"room for {counted(need, f'{more}pod')}"
        sentence, has = f"`{gang.spec.title}` needs {wanted}", "has" if is_whole else "has room for"
        if not key:
            return f"{sentence} at once, and the cluster {has} {counts.total() or 'none'}."
        noun = key.rpartition("/")[2]
        where = "on one node" if noun == "hostname" else f"in one {noun if noun.isalpha() else f'`{key}`'}"
        if not (some := (+counts).most_common()):
            return f"{sentence} {where}, and there is none."
        clauses = [f"`{name}` {has} {count:,}" for name, count in some[:_MOST_DOMAINS]]
        clauses += [f"no other has more than {count:,}" for _, count in some[_MOST_DOMAINS:][:1]]
        told = ", and ".join(clauses) if len(clauses) == 2 else listed(clauses)
        return f"{sentence} {where}. {told}."

    def _copies_on_empty_nodes(self, pod: Pod) -> Ints:
        """Counts only the resources that some node has, since devices may serve the others."""
        capacity = self._state.snapshot.derive(Capacity)
        rooms = (
            (capacity.allocatable(name), amount) for name, amount in pod.profile.requests.items() if amount
        )
        copies = np.min(
            [room // min(amount, CEILING) for room, amount in rooms if room.any()] or [np.zeros(1, np.int64)],
            axis=0,
        )
        return np.asarray(copies * self._problem.filters.eligible(pod, self._state))

    def _members(self, gang: Gang) -> list[Pod]:
        placed = {step.pod for step in self._state.steps[self._depth :]}
        largest = sorted(gang.classes, key=lambda pod_class: self._reach[pod_class])
        return [pod for pod_class in largest for pod in self._problem.classes[pod_class] if pod not in placed]

    def _key(self, gang: Gang) -> str:
        """Returns the label of the gang's domains, which its own spec or its pods' affinity gives."""
        census, pod = self._state.snapshot.derive(Census), self._problem.classes[gang.classes[0]][0]
        keys = [
            *(spec.topology_key for spec in pod.groups),
            *(term.topology_key for term in pod.profile.affinity),
        ]
        return next((key for key in keys if key and census.topology(key) is gang.topology), "")

    def _domains(self, gang: Gang, nodes: Sequence[Node]) -> dict[str, list[Node]]:
        key, domains = self._key(gang), dict[str, list[Node]]()
        for node in nodes:
            if not key or key in node.labels:
                domains.setdefault(node.labels.get(key, ""), []).append(node)
        return domains if key else {"": list(nodes)}

    def _tried(self, gang: Gang, nodes: Sequence[Node]) -> set[Pod]:
        depth = len(self._state.steps)
        self._fill(gang, nodes)
        placed = {step.pod for step in self._state.steps[depth:]}
        _undo_to(self._state, depth)
        return placed

    def _starts(self, gang: Gang) -> bool:
        return gang.has_started(self._problem.counts(Plan(tuple(self._state.steps[self._depth :]))))

    def _fill(self, gang: Gang, nodes: Sequence[Node]) -> None:
        """Places what fits of the gang. A part that has a domain of its own goes whole or not at all."""
        state, confined = self._state, [part for part in gang.parts if any(g.topology for g in part.walk())]
        for part in confined:
            for inside in self._domains(part, nodes).values():
                depth = len(state.steps)
                self._fill(part, inside)
                if self._starts(part):
                    break
                _undo_to(state, depth)
        inner, specs = dict[int, int](), {part.spec for part in confined}
        for pod in (pod for pod in self._members(gang) if specs.isdisjoint(pod.groups)):
            # A node that has refused a pod is not asked about the next of its class.
            pod_class = self._problem.class_of[pod]
            for at in range(inner.get(pod_class, 0), len(nodes) + 1):
                tick()
                inner[pod_class] = at
                if at < len(nodes) and (step := self._problem.filters.admit(pod, nodes[at], state)):
                    state.take(step)
                    break
