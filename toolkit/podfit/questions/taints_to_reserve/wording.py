"""A reservation in words: its sentence, its consequences and its caveats, or what hinders one."""

from collections.abc import Iterator
from typing import Any

from podfit.devices.inventory import inventory
from podfit.edits.restarts import restarts, restarts_in_words
from podfit.model.caveats import Caveat, Weight
from podfit.model.words import counted, every, listed, quoted, verb
from podfit.questions.taints_to_reserve.devices import DeviceSpace
from podfit.questions.taints_to_reserve.edit_space import MANY_PODS, Found, ReservingSpace
from podfit.questions.taints_to_reserve.nodes import NodeSpace
from podfit.questions.taints_to_reserve.rollout import deletion_caveats, stall_caveat
from podfit.rules.state import State, Step
from podfit.solve.deciding import best_placement
from podfit.solve.optimize.driver import Optimizer
from podfit.views.blocks import Block, Text
from podfit.views.explain.proof import at_least, proof_sentence, undecided
from podfit.views.explain.stranded import explain_stranded, workloads_in_words


def sentence(
    space: ReservingSpace[Any], search: Optimizer[Any, Found], found: Found, noun: str, *, is_timed_out: bool
) -> str:
    name, rest = f"`{space.reservation.name}`", _others(space, found, noun)
    bound = at_least(counted(search.bound, noun)) * bool(search.bound)
    if search.verdict == "infeasible":
        return f"No set of {noun}s can be reserved for {name}{rest}."
    if search.verdict == "unknown":
        return undecided(f"a reservation for {name}", bound=bound, is_timed_out=is_timed_out)
    which = f" ({quoted(found.reserved, most=3)})" * bool(found.reserved)
    whom = f"the {counted(len(space.own), 'pod').removeprefix('1 ')} of {name}"
    proof = proof_sentence("the fewest", is_proved=search.is_proved, bound=bound, is_timed_out=is_timed_out)
    before = space.reservation.before
    stopped = [
        before.pods[pod.name]
        for pod in (*found.moved, *space.reservation.pods)
        if pod.node and noun == "node"
    ]
    rest += f"; the commands restart {counted(len(stopped), 'running pod')}" * bool(stopped)
    if words := restarts_in_words(restarts(before, stopped)):
        rest += f"; that {words}"
    return f"Tainting {counted(len(found.reserved), noun)}{which} reserves room for {whom}{rest}. {proof}"


def _others(space: ReservingSpace[Any], found: Found, noun: str) -> str:
    names, reserved = {pod.name for pod in space.backlog.plan.placed}, set(found.reserved)

    def is_inside(step: Step) -> bool:
        return bool(step.node and step.node.name in reserved) or any(
            p.device.id in reserved for p in step.picks
        )

    inside = sum(step.pod.name in names and is_inside(step) for step in found.plan.steps)
    places = {
        "on the rest": len(names) - inside,
        f"on the reserved {verb(len(reserved), noun, noun + 's')} by tolerating the taint": inside,
    }
    parts = [
        f"{counted(count, 'other pending pod')} {verb(count, 'fits', 'fit')} {where}"
        for where, count in places.items()
        if count
    ]
    return f", while {listed(parts)}" * bool(parts)


def hindrances(space: ReservingSpace[Any], noun: str, *, is_proved: bool) -> Iterator[Block]:
    start, required = State(space.snapshot), space.required
    best = best_placement(start, required, rounds=2 if len(required) < MANY_PODS else 1, prefer=False)
    if len(best.plan.placed) < len(required):
        if best.upper_bound < len(required):
            yield Text("Even with nothing reserved, they do not all fit.")
        yield from explain_stranded(
            start, required, best.plan, first=space.own, is_proved=best.optimal
        ).words()
    elif is_proved:
        yield Text(
            f"All the pods fit as long as they share {noun}s. Each set that holds the workload leaves "
            "another pod without a place, or breaks a spread."
        )


def node_consequences(space: NodeSpace, found: Found) -> Iterator[Block]:
    reservation, label = space.reservation, space.reservation.taint.spelling.removesuffix(":NoSchedule")
    notes = " ".join(space.base.changes[-1].notes)
    yield Text(
        f"A toleration of `{reservation.taint.spelling}` lets it in, and a required node affinity for the label "
        f"`{label}` keeps it there. {notes}".strip(),
        "What the workload needs.",
    )
    sentences, running = ["The taint evicts nobody."], [pod for pod in reservation.pods if pod.node]
    if found.deleted:
        sentences.append(
            f"The commands delete {workloads_in_words(found.deleted)}, whose successors find a place."
        )
    if staying := space.remaining(found):
        sentences.append(
            f"{workloads_in_words(staying)} {verb(len(staying), 'keeps', 'keep')} running on the reserved "
            f"{verb(len(found.reserved), 'node', 'nodes')}, and that room is not counted on."
        )
        if any(pod.owners for pod in staying):
            sentences.append(
                "A pod is not deleted if it tolerates the taint, since its successor could come straight back, or "
                "if that would restart a pod with no controller."
                if space.evicts
                else "`evict=True` moves those that have a controller."
            )
    if running:
        away = sum(pod.node not in found.reserved for pod in running)
        moves = f" That moves {away:,} from {verb(away, 'another node', 'other nodes')}." * bool(away)
        sentences.append(
            f"The new affinity replaces {every(len(running), 'running pod')} of the workload.{moves}"
        )
    yield Text(" ".join(sentences), "Running pods.")


def node_caveats(space: NodeSpace, found: Found, *, may_stall: bool) -> Iterator[Caveat]:
    if may_stall and space.reservation.workload:
        yield stall_caveat(space.reservation.before, space.reservation.workload)
    own, taint = set(space.own), space.reservation.taint
    others = [
        pod for pod in space.snapshot.pods.values() if pod not in own and pod.state in ("running", "pending")
    ]
    is_tolerant = {p: p.overlooks(taint) for p in {pod.profile for pod in others}}
    if free := [pod for pod in others if is_tolerant[pod.profile] and not (pod.is_daemon or pod.is_mirror)]:
        is_untested = any("TaintToleration" in pod.profile.scheduler.disabled_filters for pod in free)
        why = "whose tolerations cover it" + " or whose scheduler profile tests no taints" * is_untested
        yield Caveat(
            "reservation-leaks",
            f"The taint does not keep out {workloads_in_words(free)}, {why}.",
        )
    daemons = (p for p in others if p.is_daemon and p.node in found.reserved and not is_tolerant[p.profile])
    if names := sorted({f"`{pod.workload}`" for pod in daemons}):
        yield Caveat(
            "daemons-not-replaced",
            f"The pods of {listed(names)} on the reserved nodes do not tolerate the taint. They keep running, "
            "but are not replaced once they stop: give them the toleration too.",
            Weight.DISRUPTION,
        )
    if returning := [pod for pod in found.deleted if not space.is_barred(pod)]:
        yield Caveat(
            "reservation-leaks",
            f"The successors of {workloads_in_words(returning)} tolerate the taint, and may take back the room "
            "that the workload needs. If they do, delete them again once its pods are pending.",
        )
    yield from deletion_caveats(
        space.reservation.before, [*found.deleted, *space.reservation.stopped()], found.moved
    )
    yield from space.reservation.spread_caveats(space.snapshot, found.reserved)


def device_consequences(space: DeviceSpace, found: Found) -> Iterator[Block]:
    yield Text(
        f"A toleration of `{space.reservation.taint.spelling}` on each request of its claims. "
        + " ".join(space.base.changes[-1].notes),
        "What the workload needs.",
    )
    text = "The taint evicts nobody. The devices that the workload holds now are among the reserved."
    if staying := space.remaining(found):
        text += f" {workloads_in_words(staying)} {verb(len(staying), 'goes', 'go')} on sharing them."
    yield Text(text if any(pod.node for pod in space.own) else "The taint evicts nobody.", "Running pods.")


def device_caveats(space: DeviceSpace, found: Found) -> Iterator[Caveat]:
    if not found.reserved:
        return
    yield Caveat(
        "device-reservation",
        "A claim cannot ask for tainted devices, so the scheduler may give the workload other free ones. "
        "Reserving a device does not reserve its node's CPU and memory.",
    )
    reserved = set(found.reserved)
    if any(device.counters for device in inventory(space.snapshot).devices if device.id in reserved):
        yield Caveat(
            "device-reservation",
            "Some reserved devices are partitions. Others can use up their counters through the other partitions.",
        )
