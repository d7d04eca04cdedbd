"""What decides a race between each pod and each node, worked out pair by pair with the plain tests."""

import itertools

from podfit.model.taints import Taint, tolerated
from podfit.rules.filters import Filters
from podfit.rules.state import State


class Facts:
    """For a cluster with no terminating pod."""

    def __init__(self, cluster):
        self.snapshot = snapshot = cluster._snapshot
        self.admit = snapshot.derive(Filters).admit
        nominees = [pod for pod in snapshot.pending if pod.nominated in snapshot.node_by_name]
        self.viable = [pod for pod in nominees if self.admit(pod, self.home(pod), self.state([]))]
        self.firm = [pod for pod in self.viable if self.admit(pod, self.home(pod), self.state(self.viable))]

    def home(self, pod):
        return self.snapshot.node_by_name[pod.nominated]

    def state(self, nominees):
        state = State(self.snapshot)
        for pod in self.snapshot.pending:
            if pod not in nominees:
                state.withdraw(pod)
        return state

    def pairs(self, effect):
        """For each pod and node on which it can land, fields of a `World`. They leave out `room_elsewhere`."""
        found, taint = {}, Taint("node", "", "karpenter.sh/disrupted", "", effect or "")
        for pod, node in itertools.product(self.snapshot.pending, self.snapshot.nodes):
            is_own = pod in self.viable and self.home(pod) is node
            step = self.admit(pod, node, self.state([] if is_own else self.firm))
            if step and (is_own or pod not in self.firm) and not pod.is_daemon:
                found[pod.name, node.name] = {
                    "prebind": self.prebind(step),
                    "nominated": is_own,
                    "other_nominee": any(self.home(other) is node for other in self.firm if other is not pod),
                    "tolerates": bool(effect) and tolerated(pod.profile.spec.tolerations, taint),
                }
        return found

    def prebind(self, step):
        # A claim that is unbound and does not wait for its first consumer lets the pod land nowhere.
        waits = any(not self.snapshot.volume_claims[key].spec.volume_name for key in step.pod.volumes)
        if waits or any(pick.device.source.binding_conditions for pick in step.picks):
            return "slow"
        return "quick" if step.picks or step.pod.claims else None

    def always_has_room_elsewhere(self, pod_name, node_name):
        """After every sequence of landings of the other pods, on a node with no soft taint against it."""
        pod, state = self.snapshot.pods[pod_name], self.state(self.firm)
        tolerations = pod.profile.spec.tolerations
        refuges = [
            node
            for node in self.snapshot.nodes
            if node.name != node_name and all(tolerated(tolerations, taint) for taint in node.taints)
        ]

        def holds(others):
            if not any(self.admit(pod, node, state) for node in refuges):
                return False
            for other in others:
                for node in [self.home(other)] if other in self.firm else self.snapshot.nodes:
                    if step := self.admit(other, node, state):
                        state.take(step)
                        result = holds([each for each in others if each is not other])
                        state.undo()
                        if not result:
                            return False
            return True

        return holds([other for other in self.snapshot.pending if other is not pod])
