"""The search for a reservation of nodes, or of devices, and its result in words."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np

from podfit.asking.aside import helpful, namesakes
from podfit.asking.backlog import Backlog
from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.devices.inventory import inventory
from podfit.edits.displace import evict
from podfit.model.clock import OutOfTimeError, tick
from podfit.model.snapshot import Node, Pod, Snapshot
from podfit.model.taints import Taint, tolerated
from podfit.model.words import counted, listed, verb
from podfit.questions.taints_to_reserve.devices import Devices, DeviceSearch
from podfit.questions.taints_to_reserve.nodes import Nodes, NodeSearch
from podfit.questions.taints_to_reserve.reservation import Reservation
from podfit.questions.taints_to_reserve.rollout import deletion_caveats, may_stall, stall_caveat
from podfit.rules.state import State, Step
from podfit.solve.core.problem import Plan
from podfit.solve.core.replay import carried
from podfit.solve.deciding import best_placement, decide
from podfit.solve.exact.encoding import Outcome
from podfit.views.blocks import Block, Text
from podfit.views.explain.stranded import explain_stranded, workloads_in_words
from podfit.workloads.resolve import resolve

_MANY_PODS = 500


class Task(ABC):
    """`base` is the cluster with the workload changed, and nothing tainted yet."""

    noun: str
    search: NodeSearch | DeviceSearch

    def __init__(self, reservation: Reservation, backlog: Backlog, base: Cluster, snapshot: Snapshot) -> None:
        self._reservation, self._backlog, self._base, self._snapshot = reservation, backlog, base, snapshot
        self.own = reservation.own(snapshot)
        self.cluster: Cluster | None = None
        self.reserved: list[str] = []
        self.moved: list[Pod] = []

    def _pods(self, snapshot: Snapshot, moved: Sequence[Pod] = ()) -> tuple[list[Pod], list[Pod]]:
        """Those that must be placed there, and those that may help."""
        required = namesakes(snapshot, [*self.own, *self._backlog.plan.placed, *moved])
        return required, helpful(snapshot, self._backlog.pods, required)

    def taints(self) -> list[Taint]:
        snapshot = snapshot_of(self.cluster) if self.cluster else self._snapshot
        lists = [node.taints for node in snapshot.nodes] + [
            device.taints for device in inventory(snapshot).devices
        ]
        return list(
            dict.fromkeys(t for taints in lists for t in taints if t.key == self._reservation.entry.key)
        )

    def run(self) -> None:
        with suppress(OutOfTimeError):
            self.search.run()

    @abstractmethod
    def _is_on_reserved(self, step: Step) -> bool: ...

    @abstractmethod
    def remaining(self) -> list[Pod]: ...

    @abstractmethod
    def consequences(self) -> Iterator[Block]: ...

    @abstractmethod
    def caveats(self) -> Iterator[str]: ...

    def _others_in_words(self) -> str:
        names = {pod.name for pod in self._backlog.plan.placed}
        steps = self.search.plan.steps if self.search.plan else ()
        inside = sum(step.pod.name in names and self._is_on_reserved(step) for step in steps)
        places = {
            "on the rest": len(names) - inside,
            f"on the reserved {verb(len(self.reserved), self.noun, self.noun + 's')} by tolerating the taint": inside,
        }
        parts = [
            f"{counted(count, 'other pending pod')} {verb(count, 'fits', 'fit')} {where}"
            for where, count in places.items()
            if count
        ]
        return f", while {listed(parts)}" * bool(parts)

    def sentence(self) -> str:
        search, name, rest = self.search, f"`{self._reservation.name}`", self._others_in_words()
        if search.best is None and search.is_proved:
            return f"No set of {self.noun}s can be reserved for {name}{rest}."
        if search.best is None:
            least = counted(search.floor, self.noun)
            return f"No reservation for {name} was found, nor ruled out. One would take at least {least}."
        which = f" ({listed((f'`{each}`' for each in self.reserved), most=3)})" * bool(self.reserved)
        proof = "That is proved the fewest."
        if not search.is_proved:
            proof = f"It is proved that at least {search.floor:,} are needed."
        whom = f"the {counted(len(self.own), 'pod').removeprefix('1 ')} of {name}"
        return f"Tainting {counted(len(self.reserved), self.noun)}{which} reserves room for {whom}{rest}. {proof}"

    def hindrances(self, *, is_proved: bool) -> Iterator[Block]:
        start, (required, _) = State(self._snapshot), self._pods(self._snapshot)
        best = best_placement(start, required, rounds=2 if len(required) < _MANY_PODS else 1, prefer=False)
        if len(best.plan.placed) < len(required):
            if best.upper_bound < len(required):
                yield Text("Even with nothing reserved, they do not all fit.")
            yield from explain_stranded(
                start, required, best.plan, first=self.own, is_proved=best.optimal
            ).words()
        elif is_proved:
            yield Text(
                f"All the pods fit as long as they share {self.noun}s. Each set that holds the workload leaves "
                "another pod without a place, or breaks a spread."
            )


class ForNodes(Task):
    noun = "node"
    search: NodeSearch

    def __init__(self, reservation: Reservation, backlog: Backlog, *, evicts: bool) -> None:
        base, self._evicts, self._may_stall = reservation.confined(), evicts, False
        before = snapshot_of(base)
        self._movers = [p for pods in before.residents for p in self._strangers(pods) if p.owners and evicts]
        self._movers_on = {node: list(pods) for node, pods in groupby(self._movers, key=lambda pod: pod.node)}
        everywhere = evict(before, self._movers).put(reservation.labelled(before, range(len(before.nodes))))
        super().__init__(reservation, backlog, base, snapshot := resolve(everywhere, before))
        required, optional = self._pods(snapshot)
        homes = {pod.node for pod in reservation.pods}
        nuisance = [
            2 * sum(_bulk(pod, node) for pod in self._strangers(residents)) + (node.name not in homes)
            for node, residents in zip(before.nodes, before.residents, strict=True)
        ]
        self.search = NodeSearch(
            snapshot,
            self.own,
            required[len(self.own) :],
            optional,
            is_barred=self._is_barred,
            judge=self._judge,
            nuisance=np.array(nuisance, dtype=np.int64),
            movers=self._movers,
        )

    def run(self) -> None:
        super().run()
        self._may_stall = self._stalls()
        homes = {pod.node for pod in self._reservation.pods}
        occupied = frozenset(node.index for node in self._snapshot.nodes if node.name in homes)
        with suppress(OutOfTimeError):
            # The slack is what a node gains by being the workload's home.
            if self._may_stall and self.search.avoid(occupied, slack=1):
                self._may_stall = self._stalls()

    def _stalls(self) -> bool:
        if not (self.cluster and self.search.plan):
            return False
        workload, old = self._reservation.workload, self._reservation.pods
        return may_stall(workload, old, set(self.reserved), snapshot_of(self.cluster), self.search.plan)

    def _is_barred(self, pod: Pod) -> bool:
        return not tolerated(pod.profile.spec.tolerations, self._reservation.taint)

    def _is_on_reserved(self, step: Step) -> bool:
        return step.node is not None and step.node.index in (self.search.best or ())

    def _judge(self, nodes: Nodes, rounds: int | None) -> Outcome:
        """A pod that tolerates the taint could come straight back, so it is deleted only for its room."""
        leaving = [p for n in sorted(nodes) for p in self._movers_on.get(self._snapshot.nodes[n].name, ())]
        outcome = self._judge_without(leaving, nodes, rounds)
        if outcome.plan and (tolerant := [pod for pod in leaving if not self._is_barred(pod)]):
            homes = {(step.pod.name, step.node.name) for step in outcome.plan.steps if step.node}
            returning = [pod for pod in tolerant if (pod.name, pod.node) in homes]
            with suppress(OutOfTimeError):
                for spared in filter(None, dict.fromkeys(map(frozenset, (tolerant, returning)))):
                    gentler = self._judge_without([pod for pod in leaving if pod not in spared], nodes, 2)
                    if gentler.plan:
                        return gentler
        return outcome

    def _judge_without(self, leaving: list[Pod], nodes: Nodes, rounds: int | None) -> Outcome:
        tick()
        names = [self._snapshot.nodes[node].name for node in sorted(nodes)]
        cluster = self._reservation.with_nodes(self._base, nodes, leaving)
        required, optional = self._pods(snapshot_of(cluster), leaving)
        rounds = rounds and (1 if len(required) > _MANY_PODS else rounds)
        outcome = decide(State(snapshot_of(cluster)), required, optional=optional, rounds=rounds)
        if outcome.plan:
            self.cluster, self.reserved, self.moved = cluster, names, leaving
        return outcome

    @staticmethod
    def _strangers(residents: Sequence[Pod]) -> list[Pod]:
        return [pod for pod in residents if pod.state == "running" and not (pod.is_daemon or pod.is_mirror)]

    def remaining(self) -> list[Pod]:
        after = snapshot_of(self.cluster or self._base)
        nodes = (after.node_by_name[name] for name in self.reserved)
        return [pod for node in nodes for pod in self._strangers(after.residents[node.index])]

    def consequences(self) -> Iterator[Block]:
        reservation, label = self._reservation, self._reservation.taint.spelling.removesuffix(":NoSchedule")
        notes = " ".join(self._base.changes[-1].notes)
        yield Text(
            f"A toleration of `{reservation.taint.spelling}` lets it in, and a required node affinity for the label "
            f"`{label}` keeps it there. {notes}".strip(),
            "What the workload needs.",
        )
        sentences, running = ["The taint evicts nobody."], [pod for pod in reservation.pods if pod.node]
        if self.moved:
            sentences.append(
                f"The commands delete {workloads_in_words(self.moved)}, whose successors find a place."
            )
        if staying := self.remaining():
            sentences.append(
                f"{workloads_in_words(staying)} {verb(len(staying), 'keeps', 'keep')} running on the reserved "
                f"{verb(len(self.reserved), 'node', 'nodes')}, and that room is not counted on."
            )
            if any(pod.owners for pod in staying):
                sentences.append(
                    "Those that tolerate the taint are not deleted, since their successors could come straight back."
                    if self._evicts
                    else "`evict=True` moves those that have a controller."
                )
        if running:
            away = sum(pod.node not in self.reserved for pod in running)
            sentences.append(
                f"The new affinity replaces the workload's {counted(len(running), 'running pod')}, of which {away:,} "
                f"{verb(away, 'is', 'are')} on other nodes now."
            )
        yield Text(" ".join(sentences), "Running pods.")

    def caveats(self) -> Iterator[str]:
        if not self.reserved:
            return
        if self._may_stall and self._reservation.workload:
            yield stall_caveat(self._reservation.before, self._reservation.workload)
        own, taint = set(self.own), self._reservation.taint
        others = [
            pod
            for pod in self._snapshot.pods.values()
            if pod not in own and pod.state in ("running", "pending")
        ]
        is_tolerant = {p: tolerated(p.spec.tolerations, taint) for p in {pod.profile for pod in others}}
        if free := [
            pod for pod in others if is_tolerant[pod.profile] and not (pod.is_daemon or pod.is_mirror)
        ]:
            yield f"The taint does not keep out {workloads_in_words(free)}, whose tolerations cover it."
        daemons = (
            p for p in others if p.is_daemon and p.node in self.reserved and not is_tolerant[p.profile]
        )
        if names := sorted({f"`{pod.workload}`" for pod in daemons}):
            yield (
                f"The pods of {listed(names)} on the reserved nodes do not tolerate the taint. They keep running, "
                "but are not replaced once they stop: give them the toleration too."
            )
        if returning := [pod for pod in self.moved if not self._is_barred(pod)]:
            yield (
                f"The successors of {workloads_in_words(returning)} tolerate the taint, and may take back the room "
                "that the workload needs. If they do, delete them again once its pods are pending."
            )
        yield from deletion_caveats(self._reservation.before, [*self.moved, *self._reservation.stopped()])
        yield from self._reservation.spread_caveats(self._snapshot, self.reserved)


def _bulk(pod: Pod, node: Node) -> int:
    """From 1 to about 1,000. It grows faster than the pod's share of the node, since large pods are hard to move."""
    shares = (n / whole for name, n in pod.profile.requests.items() if (whole := node.allocatable.get(name)))
    return 1 + round(1_000 * min(max(shares, default=0), 1) ** 2)


class ForDevices(Task):
    noun = "device"

    def __init__(self, reservation: Reservation, backlog: Backlog) -> None:
        base = reservation.tolerant()
        super().__init__(reservation, backlog, base, snapshot_of(base))
        self._claims = {key for pod in self.own for key in pod.claims}
        self.search = DeviceSearch(
            self._snapshot,
            self._claims,
            *self._pods(self._snapshot),
            is_barred=lambda choice: not tolerated(choice.tolerations, reservation.taint),
            judge=self._judge,
        )

    def _judge(self, devices: Devices, plan: Plan) -> Plan | None:
        if len(plan.placed) < len(self._pods(self._snapshot)[0]):
            return None
        cluster = self._reservation.with_devices(self._base, devices)
        plan = carried(plan, snapshot_of(cluster))
        if not all(pod in plan.placed for pod in self._pods(snapshot_of(cluster))[0]):
            return None
        self.cluster, self.reserved = cluster, sorted(devices)
        return plan

    def _is_on_reserved(self, step: Step) -> bool:
        return any(pick.device.id in (self.search.best or ()) for pick in step.picks)

    def remaining(self) -> list[Pod]:
        holders = inventory(self._snapshot).holders
        claims, own = {key for device in self.reserved for key in holders.get(device, ())}, set(self.own)
        return [
            p
            for p in self._snapshot.pods.values()
            if p.holds_room and p not in own and claims & set(p.claims)
        ]

    def consequences(self) -> Iterator[Block]:
        yield Text(
            f"A toleration of `{self._reservation.taint.spelling}` on each request of its claims. "
            + " ".join(self._base.changes[-1].notes),
            "What the workload needs.",
        )
        text = "The taint evicts nobody. The devices that the workload holds now are among the reserved."
        if staying := self.remaining():
            text += f" {workloads_in_words(staying)} {verb(len(staying), 'goes', 'go')} on sharing them."
        yield Text(text if any(pod.node for pod in self.own) else "The taint evicts nobody.", "Running pods.")

    def caveats(self) -> Iterator[str]:
        if not self.reserved:
            return
        yield (
            "A claim cannot ask for tainted devices, so the scheduler may give the workload other free ones. "
            "Reserving a device does not reserve its node's CPU and memory."
        )
        reserved = set(self.reserved)
        if any(device.counters for device in inventory(self._snapshot).devices if device.id in reserved):
            yield "Some reserved devices are partitions. Others can use up their counters through the other partitions."
