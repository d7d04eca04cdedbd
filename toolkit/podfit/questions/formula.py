"""The exact encoding, for people who want to read it or add to it."""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl
import z3

from podfit.asking.arguments import call_text, caveats_for
from podfit.asking.groups import with_whole_groups
from podfit.asking.headline import headlined
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.model.clock import DEFAULT_TIMEOUT, OutOfTimeError, time_limit
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Pod
from podfit.model.words import counted, listed
from podfit.read.writing import write_atomically
from podfit.rules import smt
from podfit.rules.encoding import Unit
from podfit.rules.state import State
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.problem import Plan, Problem
from podfit.solve.exact.encoding import Encoding, Outcome, size_of
from podfit.solve.explain.conflict import blocking_taints
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Table
from podfit.views.frames.cluster import taint_rows
from podfit.views.frames.placements import picks_frame, placement_blocks, placements_frame
from podfit.workloads.lookup import PodChoice, find, select_pods

_MOST_TERMS = 2_000_000
_SENTENCES = {
    "feasible": "There is a placement that meets the constraints.",
    "infeasible": "No placement meets the constraints.",
    "unknown": "The time ran out.",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Solution(Answer):
    verdict: Verdict
    placements: pl.DataFrame
    devices: pl.DataFrame
    taints: pl.DataFrame
    """The taints that the solution lifts."""
    _cluster: Cluster

    def _blocks(self) -> Sequence[Block]:
        if self.verdict != "feasible":
            return []
        lifted = [Table("Lifted taints", self.taints)] if len(self.taints) else []
        return [*lifted, *placement_blocks(snapshot_of(self._cluster), self.placements, self.devices)]


class Formula:
    """The encoding that `formula` returns. Its terms are in Z3's default context, so they mix with your own."""

    def __init__(self, cluster: Cluster, pods: PodChoice | None) -> None:
        self._cluster, self._snapshot, self._lock = cluster, snapshot_of(cluster), threading.Lock()
        self._question, chosen = call_text("formula", pods=pods), select_pods(self._snapshot, pods)
        chosen, self._added = with_whole_groups(self._snapshot, chosen)
        problem = Problem(
            State(self._snapshot), chosen, switchable=frozenset(blocking_taints(self._snapshot))
        )
        if (size := size_of(problem, "named")) > _MOST_TERMS:
            raise InputError(
                f"With variables for each pod, the formula has {size:,} terms. Narrow it with pods=."
            )
        self._encoding = Encoding(problem, "named")
        self._units = {unit.pods[0]: unit for unit in self._encoding.variables.units}
        self._choices = self._name_choices()
        self._lines = tuple(self._encoding.script.lines)
        self._asked, self._chosen = pods, chosen
        self.pods = [pod.name for pod in chosen]
        self.nodes = list(self._snapshot.node_by_name)
        self.caveats = caveats_for(self._snapshot, chosen)

    def _name_choices(self) -> dict[str, dict[str, str]]:
        script, devices = self._encoding.script, self._encoding.problem.filters.devices
        wants = (want for pod in self._units for want in devices.matcher.own_wants(pod))
        uses: dict[str, dict[str, list[smt.Int]]] = defaultdict(dict)
        for want in wants:
            uses[want.claim] = {alternative.name: [] for alternative in want.need.alternatives}
        for (unit, _, place), counts in self._encoding.devices.uses.items():
            for want in devices.matcher.own_wants(unit.pods[0])[place : place + 1]:
                for alternative, count in counts.items():
                    uses[want.claim][alternative.name].append(count)
        script.comment("Which alternative each claim uses.")
        names = {c: {name: script.boolean(f"{c} uses {name}") for name in by} for c, by in uses.items()}
        for claim, alternatives in uses.items():
            for name, terms in alternatives.items():
                script.require(f"(= {names[claim][name]} {smt.text(smt.any_of(map(smt.positive, terms)))})")
        return names

    def on(self, pod: str, node: str) -> z3.BoolRef:
        """Return the term that says that the pod goes to the node."""
        if node not in self._snapshot.node_by_name:
            raise InputError(f"There is no node {node!r}.{suggestion(str(node), self.nodes)}")
        return _boolean(smt.positive(self._unit(pod).on.get(self._snapshot.node_by_name[node].index, 0)))

    def placed(self, pod: str) -> z3.BoolRef:
        """Return the term that says that the pod goes to some node."""
        return _boolean(smt.positive(self._unit(pod).placed))

    def uses(self, claim: str, alternative: str) -> z3.BoolRef:
        """Return the term that says that a claim, or a pod's claim, uses an alternative: `gpu/hopper` or `hopper`."""
        keys = [claim] if claim in self._choices else self._unit(claim).pods[0].claims
        known = [item for key in keys for item in self._choices.get(key, {}).items()]
        found = [term for name, term in known if alternative in (name, name.partition("/")[2])]
        if len(found) > 1:
            raise InputError(f"{alternative!r} is ambiguous. Name the request, and a claim: {listed(keys)}.")
        if not found:
            raise InputError(
                f"{claim} has no open request {alternative!r}.{suggestion(str(alternative), dict(known))}"
            )
        return _boolean(found[0])

    def lifted(self, target: str, taint: str | None = None) -> z3.BoolRef:
        """Return the term that says that a node, device or rule loses its taint. Name the taint if it has several."""
        switches = self._encoding.variables.switches
        there = [each for each in switches if each.target == target]
        if not there:
            targets = {each.target for each in switches}
            raise InputError(f"{target!r} has no taint that blocks.{suggestion(str(target), targets)}")
        found = [each for each in there if taint in (None, each.key, each.spelling)]
        if len(found) != 1:
            raise InputError(
                f"Name one taint of {target}: {listed((t.spelling for t in there), joiner='or')}."
            )
        return _boolean(switches[found[0]])

    def check(
        self, *constraints: z3.BoolRef, place_all: bool = True, timeout: float = DEFAULT_TIMEOUT
    ) -> Solution:
        """Solve under your constraints, which hold for this call only.

        A taint stays unless a constraint mentions it. Without `place_all`, any pod may be left out.
        """
        given = [c for each in constraints for c in (each if isinstance(each, list | tuple) else [each])]
        given = [z3.BoolVal(each) if isinstance(each, bool) else each for each in given]
        for each in given:
            if not z3.is_bool(each):
                raise InputError(f"A constraint must be a Z3 Boolean, such as on(pod, node), not {each!r}.")
        conditions = self._conditions(" ".join(each.sexpr() for each in given), place_all)
        with time_limit(timeout), self._lock:
            try:
                outcome = self._encoding.solve(*conditions, foreign=given)
            except OutOfTimeError:
                outcome = Outcome("unknown")
        plan = outcome.plan or Plan()
        answer = Solution(
            question=f"{self._question}.check({counted(len(given), 'constraint')})",
            caveats=self.caveats,
            verdict=outcome.verdict,
            placements=placements_frame(plan.steps),
            devices=picks_frame(plan.steps),
            taints=taint_rows(self._snapshot, sorted(plan.lifted)),
            _cluster=self._cluster,
            _sentence=_SENTENCES[outcome.verdict],
        )
        return headlined(answer, self._cluster, timeout, pods=self._asked, placing=self._chosen)

    def to_smtlib(self) -> str:
        """Return SMT-LIB 2 text that is satisfiable if all the pods fit with every taint in place."""
        asserted = [f"(assert {smt.text(condition)})" for condition in self._conditions("", place_all=True)]
        question = "; The question: every pod is placed, and no taint is lifted."
        return "\n".join([*self._lines, question, *asserted, "(check-sat)\n"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_smtlib()` to a file."""
        write_atomically(path, self.to_smtlib().encode())

    def _conditions(self, mentioned: str, place_all: bool) -> list[smt.Bool]:
        kept = [
            smt.negate(switch)
            for switch in self._encoding.variables.switches.values()
            if switch not in mentioned
        ]
        return [*(smt.positive(unit.placed) for unit in self._units.values() if place_all), *kept]

    def _unit(self, name: str) -> Unit:
        pods: list[Pod] = [pod for pod in find(self._snapshot, name).pods if pod in self._units]
        if len(pods) != 1:
            names = listed((pod.name for pod in pods), joiner="or")
            raise InputError(
                f"Name one pod: {names}." if pods else f"{name} is not among the formula's pods."
            )
        return self._units[pods[0]]

    def __repr__(self) -> str:
        counts = [sum(line.startswith(word) for line in self._lines) for word in ("(declare", "(assert")]
        return (
            f"A formula for {counted(len(self.pods), 'pod')} on {counted(len(self.nodes), 'node')}, with "
            f"{counted(counts[0], 'variable')} and {counted(counts[1], 'assertion')}. to_smtlib() gives its text. "
            f"{self._added}"
        ).rstrip()


def formula(cluster: Cluster, *, pods: PodChoice | None = None) -> Formula:
    """Build the exact Z3 encoding of placing the pending pods, with a variable for each pod and node.

    >>> import podfit as pf
    >>> f = pf.formula(pf.example("gpu-cluster"))
    >>> f.check(f.placed("ml/train-2"), place_all=False).verdict
    'infeasible'
    """
    return Formula(cluster, pods)


def _boolean(term: smt.Bool) -> z3.BoolRef:
    return z3.BoolVal(term) if isinstance(term, bool) else z3.Bool(term[1:-1])
