"""The cluster after a plan, with the edits that lead to it. Their commands are the runbook."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from podfit.cluster.cluster import Cluster, snapshot_of, with_changes
from podfit.edits.arguments import nodes_are, nodes_in_words
from podfit.edits.changes import Call, Change
from podfit.edits.draining import has_empty_dir, removed
from podfit.edits.runbook import Batch, Runbook
from podfit.model.snapshot import Pod
from podfit.model.words import counted
from podfit.questions.drain_plan.spares import Setting
from podfit.questions.drain_plan.stages import Stage, Wave
from podfit.solve.core.problem import Plan
from podfit.workloads.resolve import resolve


def after_plan(cluster: Cluster, setting: Setting, best: Stage, release: Wave | None) -> Cluster:
    """Returns the cluster after every wave. The spare nodes stay only where there is no `release` for them."""
    if not best.waves:
        return cluster
    snapshot, store = snapshot_of(cluster), best.store
    runbook = Runbook(list(_batches(best.waves)), snapshot.waiting)
    changes = [*setting.changes, *_binding(setting.daemons)]
    for number, wave in enumerate(best.waves):
        servicing, returning = runbook.wave(number)
        changes += _draining(wave, (servicing,) if number else (*runbook.opening(), servicing))
        if names := [node.name for node in wave.drain.members if not node.source.spec.unschedulable]:
            changes.append(
                Change(sentence=f"Uncordon {nodes_in_words(names)}.", call=Call("uncordon", (names,)))
            )
        changes[-1] = replace(changes[-1], commands=(*changes[-1].commands, returning))
    if release:
        last = resolve(best.then(release.drain, release.plan).store, release.drain.after)
        store = removed(last, [last.node_by_name[name] for name in setting.spares])
        sentence = f"Remove {nodes_in_words(setting.spares)}."
        changes += [
            *_draining(release),
            Change(sentence=sentence, call=Call("remove_nodes", (setting.spares,))),
        ]
    return with_changes(cluster, store.put(node.source for node in snapshot.nodes), *changes)


def _batches(waves: Sequence[Wave]) -> Iterator[Batch]:
    moving: list[Pod] = []
    for wave in waves:
        moving += wave.drain.leaving
        loses_data = any(map(has_empty_dir, (*moving, *wave.drain.evicted)))
        yield Batch(wave.drain.members, list(moving), loses_data)


def _draining(wave: Wave, commands: tuple[str, ...] = ()) -> list[Change]:
    names = [node.name for node in wave.drain.members]
    drain = Change(
        sentence=f"Drain {nodes_in_words(names)}.",
        call=Call("drain", (names,)),
        commands=commands,
        _supposed=nodes_are(names, "drained and brought back"),
    )
    return [drain, *_binding(wave.plan)]


def _binding(plan: Plan) -> list[Change]:
    nodes = {pod.name: node.name for pod, node, _ in plan.steps if node}
    devices = {
        pod.name: [(claim, request.name, device.id) for claim, request, device in picks]
        for pod, _, picks in plan.steps
        if picks
    }
    call = Call("bind", (nodes,), {"devices": devices} if devices else {})
    return [Change(sentence=f"Bind {counted(len(nodes), 'pod')}.", call=call)] if nodes else []
