"""Node symmetry: the classes of nodes that no rule can tell apart, so that a search tries one node of each.

Every rule is asked. A rule that says nothing puts each node in a class of its own.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from podfit.model.clock import tick
from podfit.model.snapshot import Pod
from podfit.rules.batch import Batch
from podfit.rules.census import Topology
from podfit.rules.filters import Filters
from podfit.rules.rule import Column, Rule
from podfit.rules.state import State
from podfit.solve.core.problem import Problem


def node_classes(problem: Problem, *marks: Column, edited: bool = False) -> Topology:
    """Groups the nodes that can swap the pods that a placement gives them. Nodes whose `marks` differ stay apart.

    A node that can take no pod is in no class. Pass `edited` if the search also picks nodes to taint, untaint or
    label: the nodes of a class can then swap those edits too, and every node has a class.
    """
    batch, filters = problem.batch, problem.filters
    if edited and batch.switchable:
        batch = replace(batch, switchable=frozenset())
    columns = [column for rule in _concerned(filters, batch) for column in rule.node_symmetry(batch)]
    if edited:
        # An edit can take a node out of a domain, together with the pods that run on it.
        watched = {m for pod in batch.pods for rule in filters.concerning(pod) for m in rule.watches(pod)}
        columns += [measure.resident.tolist() for measure in watched]
        columns += [range(len(problem.snapshot.nodes))] if filters.is_partial else []
    rows = zip(problem.limits.alike.domain_of, _nominations(problem.start), *marks, *columns, strict=True)
    return Topology(row if edited or row[0] != -1 else None for row in rows)


def node_classes_with_residents(
    start: State, pods: Sequence[Pod], residents: Column, *, described: type[Rule] | None = None
) -> Topology:
    """Groups the nodes that can change places, each with the pods that run on it, however many of those leave.

    `pods` has one pod of each class that may need a place, and `residents` describes what runs on each node.
    The rule that is `described` is not asked, because `residents` also has all that it reads.
    """
    most = np.ones((len(pods), len(residents)), dtype=np.int64)
    batch = Batch([[pod] for pod in pods], start, frozenset(), most)
    rules = (
        rule for rule in _concerned(start.snapshot.derive(Filters), batch) if type(rule) is not described
    )
    columns = [column for rule in rules for column in rule.node_signatures(batch)]
    return Topology(zip(residents, _nominations(start), *columns, strict=True))


def _concerned(filters: Filters, batch: Batch) -> Iterator[Rule]:
    for rule in dict.fromkeys(rule for pod in batch.pods for rule in filters.concerning(pod)):
        tick()
        yield rule


def _nominations(start: State) -> list[Hashable]:
    return [node.index if start.nominees.get(node.index) else None for node in start.snapshot.nodes]
