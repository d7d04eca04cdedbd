"""Finds the taints whose lifting would let a pod in, and what would spoil that."""

from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import replace

from podfit.model.naming import full_name
from podfit.model.profile import Profiles
from podfit.model.snapshot import Node, Pod
from podfit.model.taints import Taint, is_lifecycle, tolerates
from podfit.model.words import capitalised, counted, listed, quoted, verb
from podfit.rules.filters import Filters
from podfit.rules.rule import Obstacle
from podfit.rules.state import State
from podfit.solve.explain.mus import minimal_subset
from podfit.workloads.admission import Admission
from podfit.workloads.kinds import daemons_of
from podfit.workloads.schedulers import Schedulers
from podfit.workloads.templates import pod_from

_MOST_TRIED = 20


def way_out(
    pod: Pod,
    state: State,
    obstacles: Mapping[Node, Sequence[Obstacle]],
    *,
    several: bool,
    kept: Set[Taint] = frozenset(),
) -> str:
    """Words the fewest taints to lift on one node to let the pod in, preferring those that no controller owns."""
    liftable = {
        node: sorted({taint for obstacle in found for taint in obstacle.taints} - kept)
        for node, found in obstacles.items()
        if found and all(obstacle.taints or obstacle.request for obstacle in found)
    }
    tried = sorted(filter(liftable.get, liftable), key=lambda node: _cost(liftable[node]))[:_MOST_TRIED]
    fixes = {
        node: minimal_subset(liftable[node], lambda taints, node=node: _admits(pod, node, state, taints))  # type: ignore[misc]
        for node in tried
        if _admits(pod, node, state, liftable[node])
    }
    whom, spoilt = "one more" if several else "it", ""
    for node, fix in sorted(fixes.items(), key=lambda each: _cost(each[1])):
        actions, daemons = listed(map(_lifting_words, fix)), list(_daemons_started(node, state, fix))
        actions = capitalised(actions)
        if not daemons or _admits(pod, node, state, fix, after=daemons):
            warnings = " ".join(_warnings(pod, node, state.lifted.union(fix), daemons))
            return f"{actions} would let {whom} in{_proviso(fix)}. {warnings}".rstrip()
        spoilt = spoilt or (
            f"{actions} would not be enough: that also starts {_daemons_in_words(daemons)} there, "
            f"which {verb(len(daemons), 'leaves', 'leave')} no place for {whom}."
        )
    return spoilt


def _admits(pod: Pod, node: Node, state: State, taints: Sequence[Taint], after: Sequence[Pod] = ()) -> bool:
    """Says whether the pod fits once the taints are lifted and the pods of `after` have taken their room."""
    filters = state.snapshot.derive(Filters)
    with ExitStack() as undoing:
        undoing.callback(setattr, state, "lifted", state.lifted)
        state.lifted = state.lifted.union(taints)
        for other in after:
            if filters.admit(other, node, state):
                state.shift(other, node.index, +1)
                undoing.callback(state.shift, other, node.index, -1)
        return filters.admit(pod, node, state) is not None


def _daemons_started(node: Node, state: State, fix: Sequence[Taint]) -> Iterator[Pod]:
    """Yields the DaemonSet pods that the fix would start. They lack their claims, which need a new snapshot."""
    snapshot = state.snapshot
    before = replace(node, taints=tuple(taint for taint in node.taints if taint not in state.lifted))
    after = replace(node, taints=tuple(taint for taint in before.taints if taint not in fix))
    present = {pod.owners[0] for pod in snapshot.residents[node.index] if pod.is_daemon}
    for daemons in daemons_of(snapshot.store):
        name = full_name(daemons)
        if name not in present and (own := daemons.template_on(after)) and not daemons.template_on(before):
            source = Admission(snapshot.store).admit(pod_from(daemons, own, daemons.metadata.name))
            pod = Pod(
                source.key,
                "pending",
                Profiles().of(source),
                source,
                workload=name,
                owners=(name,),
                is_daemon=True,
            )
            yield snapshot.derive(Schedulers).configured(pod)


def _daemons_in_words(daemons: Sequence[Pod]) -> str:
    names = quoted(pod.name for pod in daemons)
    return f"{verb(len(daemons), 'a pod of the DaemonSet', 'pods of the DaemonSets')} {names}"


def _proviso(fix: Sequence[Taint]) -> str:
    if any(map(is_lifecycle, fix)):
        return ", but a controller owns that taint and may put it back"
    return ", once what is tainted is fit for use" * any(t.origin in ("device", "rule") for t in fix)


def _warnings(pod: Pod, node: Node, lifted: frozenset[Taint], daemons: Sequence[Pod]) -> Iterator[str]:
    if pod.claims and (rivals := [each for each in daemons if each.source.spec.resource_claims]):
        yield f"That also starts {_daemons_in_words(rivals)} there, which may take the devices."
    stays = []
    for taint in (t for t in node.taints if t.effect == "NoExecute" and t not in lifted):
        matching = (each for each in pod.profile.spec.tolerations if tolerates(each, taint))
        if (seconds := next((each.toleration_seconds for each in matching), None)) is not None:
            stays.append((seconds, taint.spelling))
    if stays:
        seconds, spelling = min(stays)
        when = f"after {counted(seconds, 'second')}" if seconds > 0 else "at once"
        yield f"`{spelling}` would then evict it {when}."


def _cost(taints: Sequence[Taint]) -> tuple[bool, int]:
    return any(map(is_lifecycle, taints)), len(taints)


def _lifting_words(taint: Taint) -> str:
    if taint.origin == "cordon":
        return f"uncordoning `{taint.target}`"
    if taint.origin == "rule":
        return f"deleting the rule `{taint.target}`"
    return f"lifting `{taint.spelling}` from `{taint.target}`"
