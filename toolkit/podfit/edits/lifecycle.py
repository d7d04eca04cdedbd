"""The stages through which an autoscaler takes a node that it wants to remove, as proposed for Karpenter."""

from collections.abc import Iterator, Sequence
from typing import Literal

from podfit.edits import kubectl
from podfit.edits.arguments import ChosenNodes, nodes_in_words
from podfit.edits.changes import Call, Change, Edit
from podfit.edits.displace import evict, movable
from podfit.edits.draining import disruptions, drain, pending_in_words
from podfit.edits.tainting import STAYS_RUNNING, lift, lift_commands, with_taints
from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.store import Store
from podfit.model.taints import NODE_EFFECTS, Taint, taint_from, tolerates
from podfit.workloads.lookup import NodeChoice

Stage = Literal["candidate", "disrupting", "terminating"]

KEY = "karpenter.sh/disruption"
"""The taint's value is the stage."""
_KEYS = (KEY, "karpenter.sh/disrupted")
"""The second is the one taint that Karpenter has today."""
_EFFECTS = {"candidate": "PreferNoSchedule", "disrupting": "NoSchedule", "terminating": "NoExecute"}


def staged(store: Store, nodes: Sequence[Node], stage: Stage | None, effect: str | None) -> Store:
    """Returns the objects with the stage's taint on the nodes, in place of any earlier stage's."""
    taints = [api.Taint(KEY, effect, stage)] if stage and effect else []
    return with_taints(lift(store, _earlier(nodes)), (node.name for node in nodes), taints)


def disrupt(snapshot: Snapshot, nodes: NodeChoice, stage: Stage | None, effect: str | None) -> Edit:
    chosen = ChosenNodes(snapshot, nodes)
    applied = _effect_of(stage, effect)
    taint = taint_from("node", "", api.Taint(KEY, applied, stage)) if stage and applied else None
    where, store = nodes_in_words(chosen.names), snapshot.store
    # The new taint comes before the old ones go, so that the nodes are never open in between.
    slot = taint and (taint.key, taint.effect)
    outdated = [each for each in _earlier(chosen.nodes) if (each.key, each.effect) != slot]
    adding = (
        [kubectl.command("taint", "nodes", *chosen.names, taint.spelling, flags=["--overwrite"])]
        if taint
        else []
    )
    commands = (*adding, *lift_commands(store, outdated))
    how = f"with {taint.spelling}" if taint else "with no taint"
    sentence = f"Mark {where} as {stage}, {how}" if stage else f"End the disruption of {where}"
    notes = [STAYS_RUNNING] if applied == "NoExecute" else []
    caveats: tuple[Caveat, ...] = ()
    if stage == "terminating":
        leaving = list(_leaving(snapshot, chosen.nodes, taint))
        store = evict(snapshot, leaving, delete=(pod for pod in leaving if pod.is_daemon))
        sentence += f": {pending_in_words(snapshot, leaving)}"
        by_taint = applied == "NoExecute"
        staying = set(movable(snapshot, chosen.nodes)).difference(leaving) if by_taint else ()
        caveats = disruptions(snapshot, chosen.nodes, by_taint=by_taint, staying=staying) if leaving else ()
        notes = ["NoExecute evicts the pods by itself, and does not wait for disruption budgets."]
        if applied != "NoExecute":
            commands += (_drain_without_cordon(snapshot, chosen),)
            notes = ["kubectl drain cordons while it runs, and also evicts the pods that tolerate the taint."]
    change = Change(
        sentence=f"{sentence}.",
        call=Call("disrupt", (chosen.argument, stage), {} if effect == "default" else {"effect": effect}),
        commands=commands,
        notes=tuple(notes) if commands else ("No taint comes or goes, so nothing changes.",),
        caveats=caveats,
        _supposed=chosen.are(f"marked as {stage}" if stage else "no longer disrupted"),
        _taints=tuple(taint._replace(target=name) for name in chosen.names) if taint else (),
    )
    return staged(store, chosen.nodes, stage, applied), change


def _drain_without_cordon(snapshot: Snapshot, chosen: ChosenNodes) -> str:
    """Returns a drain that leaves no new cordon, since the stage's taint alone decides which pods may return."""
    were_open = [node.name for node in chosen.nodes if not node.source.spec.unschedulable]
    reopening = [kubectl.command("uncordon", *were_open)] if were_open else []
    return " && ".join([*drain(snapshot, chosen.names)[1].commands, *reopening])


def _effect_of(stage: Stage | None, effect: str | None) -> str | None:
    if stage is not None and (not isinstance(stage, str) or stage not in _EFFECTS):
        raise InputError(f"There is no stage {stage!r}.{suggestion(str(stage), _EFFECTS)}")
    if effect is not None and (not isinstance(effect, str) or effect not in ("default", *NODE_EFFECTS)):
        hint = (
            " For no taint, give None."
            if str(effect).lower() == "none"
            else suggestion(str(effect), NODE_EFFECTS)
        )
        raise InputError(f"A node's taint has no effect {effect!r}.{hint}")
    if stage is None and effect in NODE_EFFECTS:
        raise InputError("A node that is at no stage has no taint, so give no effect.")
    return _EFFECTS.get(stage or "") if effect == "default" else effect


def _earlier(nodes: Sequence[Node]) -> list[Taint]:
    return [taint for node in nodes for taint in node.taints if taint.key in _KEYS]


def _leaving(snapshot: Snapshot, nodes: Sequence[Node], taint: Taint | None) -> Iterator[Pod]:
    """Yields the pods that Karpenter evicts. It leaves one that tolerates the taint for good, and would come back."""
    for pod in (pod for node in nodes for pod in snapshot.residents[node.index] if not pod.is_mirror):
        matching = [t for t in pod.profile.spec.tolerations if taint and taint.blocks and tolerates(t, taint)]
        stays = bool(matching) and all(each.toleration_seconds is None for each in matching)
        if not stays and (not pod.is_daemon or (taint and taint.effect == "NoExecute")):
            yield pod
