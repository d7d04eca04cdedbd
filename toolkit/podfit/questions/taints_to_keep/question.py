"""The entry point of `taints_to_keep`, and its answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from podfit.asking.arguments import call_text
from podfit.asking.headline import answering, headlined
from podfit.asking.taint_patterns import Protect, idle_patterns, patterns_in, protected
from podfit.asking.taint_subjects import every_taint
from podfit.cluster.cluster import Cluster, snapshot_of, without_taints
from podfit.edits.tainting import lift_commands
from podfit.model.caveats import Caveat, Weight
from podfit.model.clock import DEFAULT_TIMEOUT
from podfit.model.taints import Taint
from podfit.model.words import counted, share, verb
from podfit.questions.taints_to_keep.clauses import clauses_of
from podfit.questions.taints_to_keep.masked import (
    covered_for_now,
    covers_in_words,
    is_passing,
    passing_caveats,
)
from podfit.questions.taints_to_keep.search import Clause, fewest_to_keep
from podfit.questions.taints_to_lift import wording as lifting
from podfit.solve.backends.prover import Verdict
from podfit.solve.core.effort import Share, attempt, time_share
from podfit.views.answer import Answer
from podfit.views.blocks import Block, Commands, Table
from podfit.views.explain.proof import proof_sentence
from podfit.views.frames.cluster import taint_rows

_TODAY_ONLY = Caveat(
    "todays-workloads",
    "This knows today's pods, templates and claims only. A taint that can go may be there to keep out a "
    "workload that is not in the input, such as a future one.",
)
_SOFT = Caveat(
    "soft-taint",
    "A PreferNoSchedule taint bars nobody, so it counts as needless, but it does steer the scheduler's choice. "
    "`protect=['lifecycle', '*:PreferNoSchedule']` keeps these.",
    Weight.DETAIL,
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Keep(Answer):
    verdict: Verdict
    """Feasible, or unknown where the time ran out before any taint was examined."""
    taints: pl.DataFrame
    """The taints to keep, and whether each is `protected`."""
    needless: pl.DataFrame
    """The taints that can all go together, and `why`."""
    optimal: bool
    cluster: Cluster
    """The cluster without the needless taints."""
    commands: list[str]
    _cluster: Cluster
    _gone: tuple[Taint, ...]

    def _blocks(self) -> Sequence[Block]:
        changes = self.cluster.changes[len(self._cluster.changes) :]
        gone: list[Block] = [
            Table("Taints that can go", self.needless),
            Commands("The change", tuple(self.commands)),
        ]
        return [
            *(gone if self._gone else []),
            *lifting.notes([note for change in changes for note in change.notes], self._gone, ()),
            *([Table("Taints to keep", self.taints)] if len(self.taints) else []),
            *lifting.taints_picture(snapshot_of(self._cluster), self._gone, None, "can go"),
        ]


def taints_to_keep(cluster: Cluster, *, protect: Protect = None, timeout: float = DEFAULT_TIMEOUT) -> Keep:
    """Find the fewest taints that bar, evict and shape spread exactly as all of today's do.

    That holds for every pod, workload template, claim and claim template in the input, and for no others.
    `protect` has patterns for the taints that stay anyway: by default the lifecycle taints, and `()` for none.

    >>> import podfit as pf
    >>> cluster = pf.example("gpu-cluster").taint("l4-a1", "example.com/old:PreferNoSchedule")
    >>> pf.taints_to_keep(cluster).needless["key"].to_list()
    ['example.com/old']
    """
    snapshot = snapshot_of(cluster)
    protect = None if protect is None else patterns_in(protect)
    taints, stays = every_taint(snapshot), protected(protect)
    kept, clauses, optimal = set(taints), None, False
    with answering(cluster, timeout, edits=True), time_share(Share.MAIN):
        with attempt():
            clauses = clauses_of(snapshot)
            # A driver would put back the taints in its slices, and NoExecute does more than NoSchedule.
            favoured = sorted(
                taints, key=lambda t: (is_passing(t), t.origin != "device", t.effect != "NoExecute")
            )
            fixed = (Clause(frozenset([taint])) for taint in filter(stays, taints))
            kept, optimal = fewest_to_keep([*clauses, *fixed], favoured)
        staying, gone = [t for t in taints if t in kept], tuple(t for t in taints if t not in kept)
        covered = covered_for_now(cluster, clauses or (), kept, gone)
    why = {taint: "others do the same" for clause in clauses or () for taint in clause.one_of}
    why |= {taint: f"covered for now by {covers_in_words(covers)}" for taint, covers in covered.items()}
    whys = [why.get(taint, "it changes nothing") for taint in gone]
    answer = Keep(
        question=call_text("taints_to_keep", protect=protect),
        caveats=(
            *passing_caveats(covered, ["lifecycle"] if protect is None else protect),
            _TODAY_ONLY,
            *[_SOFT] * any(taint.effect == "PreferNoSchedule" for taint in gone),
            *cluster.caveats,
            *idle_patterns("protect", patterns_in(protect), taints),
        ),
        verdict="unknown" if clauses is None else "feasible",
        taints=taint_rows(snapshot, staying).with_columns(
            pl.Series("protected", [*map(stays, staying)], pl.Boolean)
        ),
        needless=taint_rows(snapshot, gone).with_columns(pl.Series("why", whys, pl.String)),
        optimal=optimal,
        cluster=without_taints(cluster, gone),
        commands=list(lift_commands(snapshot.store, gone)),
        _cluster=cluster,
        _gone=gone,
        _sentence=_sentence(
            len(staying), len(gone), len(covered), optimal=optimal, is_examined=clauses is not None
        ),
    )
    return headlined(answer, cluster, timeout, moving=snapshot.pods.values(), all_fit=True)


def _sentence(kept: int, gone: int, risky: int, *, optimal: bool, is_examined: bool) -> str:
    if not is_examined:
        return "The time ran out before any taint was examined."
    if not kept + gone:
        return "The cluster has no taints."
    proof, staying = proof_sentence("the fewest to keep", is_proved=optimal), f"{kept:,}" if kept else "none"
    if not gone:
        return f"For today's workloads, no taint can go: {counted(kept, 'taint')} must stay. {proof}"
    if risky:
        proof += (
            f" But {counted(risky, 'taint')} {verb(risky, 'is', 'are')} needed again once a cordon or a "
            "lifecycle taint passes: see the caveat `needless-for-now`."
        )
    return (
        f"For today's workloads, {share(gone, kept + gone, 'taint')} can go and {staying} must "
        f"stay: the same nodes and devices are barred, with the same evictions and spread domains. {proof}"
    )
