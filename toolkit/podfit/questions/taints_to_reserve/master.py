"""The master problem of reserving nodes: the encoding of a relaxed problem, with a literal for each node."""

from collections.abc import Mapping, Sequence

from podfit.model.snapshot import Pod
from podfit.questions.taints_to_reserve.relaxed import Relaxed
from podfit.rules import smt
from podfit.solve.exact.encoding import Encoding, size_of
from podfit.solve.optimize.master import Master

_ORDERED = 3_000
"""The terms of an encoding up to which order is encoded."""


class ReservingMaster(Master[int]):
    """The problem's switchable taints are the reservation's. `successors` and `stayers` map pods to their homes.

    A successor needs a place if its home is reserved. If not, the stayer that stands for the old pod is there first.
    """

    def __init__(
        self,
        relaxed: Relaxed,
        symmetry: Sequence[Sequence[int]],
        successors: Mapping[Pod, int],
        stayers: Mapping[Pod, int],
    ) -> None:
        problem = relaxed.problem
        encoding = Encoding(problem, "exact" if size_of(problem, "exact") <= _ORDERED else "unordered")
        script, variables = encoding.script, encoding.variables
        reserved = [script.boolean(f"{node.name} is reserved") for node in problem.snapshot.nodes]
        taken = {node: smt.choose(each, 1) for node, each in enumerate(reserved)}
        for taint, is_lifted in variables.switches.items():
            script.require(
                smt.equal(is_lifted, smt.negate(reserved[problem.snapshot.node_by_name[taint.target].index]))
            )
        for pod_class, (pods, counts) in enumerate(zip(problem.classes, variables.on_node, strict=True)):
            placed = variables.placed[pod_class]
            if relaxed.required[pod_class]:
                script.require(smt.equal(placed, len(pods)))
            elif pods[0] in successors:
                script.require(smt.equal(placed, smt.total(taken[successors[pod]] for pod in pods)))
            elif pods[0] in stayers:
                script.require(smt.equal(smt.total([placed, taken[stayers[pods[0]]]]), 1))
            for node, count in counts.items() if relaxed.own[pod_class] or relaxed.barred[pod_class] else ():
                is_open = reserved[node] if relaxed.own[pod_class] else smt.negate(reserved[node])
                script.require(smt.at_most(count, smt.choose(is_open, problem.most.item(pod_class, node))))
        for unit, (time, *_) in variables.turn_of.items() if stayers else ():
            script.require(smt.at_most(time, -1) if unit.pods[0] in stayers else smt.at_most(0, time))
        super().__init__(encoding.prover, taken, dict.fromkeys(taken, 1), symmetry)
