"""The cluster that users hold, and its edits."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from podfit.cluster import binding
from podfit.edits import (
    applying,
    deleting,
    device_taints,
    draining,
    growing,
    lifecycle,
    nominating,
    scaling,
    tainting,
    tolerating,
)
from podfit.edits.alternatives import set_alternatives
from podfit.edits.changes import Change, Changes
from podfit.edits.scripts import runnable
from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError, suggestion
from podfit.model.snapshot import Snapshot
from podfit.model.store import Store
from podfit.model.taints import Taint
from podfit.read.save import save_store
from podfit.views.answer import Answer
from podfit.views.blocks import AnyChart
from podfit.views.charts.offline import chart_called
from podfit.views.frames import cluster as frames
from podfit.views.frames import overview
from podfit.views.frames.queues import queues_frame
from podfit.views.render.plain_data import Edited
from podfit.workloads.kueue.upkeep import kept_up
from podfit.workloads.lookup import NodeChoice, PodChoice
from podfit.workloads.resolve import resolve

EDITS = (
    *("taint", "untaint", "taint_devices", "untaint_devices", "tolerate", "set_alternatives", "cordon"),
    *("uncordon", "drain", "remove_nodes", "add_nodes", "scale", "apply", "delete", "nominate", "disrupt"),
    "bind",
)


@dataclass(frozen=True, eq=False, repr=False)
class Cluster(Edited):
    """A Kubernetes cluster. It is immutable: each edit returns a new one, and adds to its `changes`.

    Get one from `load`, `from_objects`, `from_kube`, `example` or `generate`. Edits take nodes as a name,
    a list of names, a label selector (`"pool=gpu,zone in (a, b)"`) or a dictionary of labels, and a pod or
    a workload as `namespace/name` or `namespace/kind/name`.
    """

    _snapshot: Snapshot
    _baseline: Snapshot
    """The snapshot before any edit."""
    changes: Changes = field(default_factory=Changes)
    """The edits so far, as sentences, Python, kubectl commands and manifests."""

    @property
    def nodes(self) -> pl.DataFrame:
        """A frame with one row for each node.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").nodes.height
        10
        """
        return frames.nodes_frame(self._snapshot)

    @property
    def pods(self) -> pl.DataFrame:
        """A frame with one row for each pod, including the replicas that workloads lack.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").pods.filter(state="pending")["pod"].to_list()
        ['ml/train-2', 'serving/gateway-new-1']
        """
        return frames.pods_frame(self._snapshot)

    @property
    def groups(self) -> pl.DataFrame:
        """A frame with one row for each group of pods that start together, and one for each of its parts.

        >>> import podfit as pf
        >>> workers = {"replicas": 4, "template": {"spec": {"containers": [{"name": "pytorch"}]}}}
        >>> job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "sft"}}
        >>> job["spec"] = {"pytorchReplicaSpecs": {"Worker": workers}}
        >>> pf.from_objects([job]).groups.select("group", "pending", "minimum", "restarts").rows()
        [('default/sft', 4, 4, True)]
        """
        return frames.groups_frame(self._snapshot)

    @property
    def devices(self) -> pl.DataFrame:
        """A frame with one row for each device.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").devices.filter(model="A100")["node"].unique().to_list()
        ['a100-c1']
        """
        return frames.devices_frame(self._snapshot)

    @property
    def taints(self) -> pl.DataFrame:
        """A frame with one row for each taint of a node or a device, each DeviceTaintRule and each cordon.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").taints.filter(origin="cordon")["target"].to_list()
        ['cpu-c1']
        """
        return frames.taints_frame(self._snapshot)

    @property
    def queues(self) -> pl.DataFrame:
        """A frame with one row for each flavor and resource of each of Kueue's ClusterQueues.

        >>> import podfit as pf
        >>> pf.example("training").queues.filter(flavor="h100", resource="nvidia.com/gpu")["used"].to_list()
        [16.0, 40.0]
        """
        return queues_frame(self._snapshot)

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """Sentences that say what the input lacks, what is not modelled, and what the edits would disrupt.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").caveats
        ()
        """
        return self._snapshot.gaps

    def taint(self, nodes: NodeChoice, taint: str | Iterable[str]) -> "Cluster":
        """Add `key=value:effect` to nodes, in place of a taint with the same key and effect.

        A NoExecute taint takes no pod off its node here. Answers say whom it evicts, and `evictions` says when.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").taint("cpu-a1", "team=ml:NoSchedule").changes.commands
        ['kubectl taint nodes cpu-a1 team=ml:NoSchedule']
        """
        return with_changes(self, *tainting.taint(self._snapshot, nodes, taint))

    def untaint(self, nodes: NodeChoice, taint: str | Iterable[str]) -> "Cluster":
        """Lift the taints that match `key`, `key:effect` or `key=value:effect` from nodes.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").untaint("cpu-c2", "example.com/dedicated").changes.commands
        ['kubectl taint nodes cpu-c2 example.com/dedicated=ci:NoSchedule-']
        """
        return with_changes(self, *tainting.untaint(self._snapshot, nodes, taint))

    def taint_devices(
        self,
        devices: NodeChoice | None = None,
        taint: str | None = None,
        *,
        driver: str | None = None,
        pool: str | None = None,
        device: str | None = None,
        name: str | None = None,
    ) -> "Cluster":
        """Taint devices by adding DeviceTaintRules, called `name` if you give one.

        `devices` is one or more of `driver/pool/name`, `pool/name`, `driver/pool`, or nodes for all of their
        devices. `driver`, `pool` and `device` narrow that choice. Without `devices`, they are the rule's selector.

        >>> import podfit as pf
        >>> cluster = pf.example("gpu-cluster")
        >>> cluster.taint_devices("h100-a1/gpu-0", "repair:NoSchedule").changes[0].sentence
        'Taint the device gpu.example.com/h100-a1/gpu-0 with repair:NoSchedule.'
        """
        narrow = api.TaintSelector(driver, pool, device)
        return with_changes(self, *device_taints.taint_devices(self._snapshot, devices, taint, narrow, name))

    def untaint_devices(
        self,
        devices: NodeChoice | None = None,
        taint: str | Iterable[str] | None = None,
        *,
        driver: str | None = None,
        pool: str | None = None,
        device: str | None = None,
        rule: str | Iterable[str] | None = None,
        keep_rules: bool = False,
    ) -> "Cluster":
        """Lift a taint, or every taint, from devices chosen as in `taint_devices`; or delete a `rule`.

        A rule that also covers other devices is replaced by narrower ones, so that those stay tainted.
        `keep_rules` lifts only the taints that the driver put in the devices' slices.

        >>> import podfit as pf
        >>> cluster = pf.example("gpu-cluster")
        >>> cluster.taints.height, cluster.untaint_devices(rule="repair-h100-a1-gpu-7").taints.height
        (6, 5)
        """
        narrow = api.TaintSelector(driver, pool, device)
        return with_changes(
            self, *device_taints.untaint_devices(self._snapshot, devices, taint, narrow, rule, keep_rules)
        )

    def tolerate(
        self,
        pods: PodChoice,
        taint: tolerating.Tolerations,
        *,
        devices: bool | None = None,
        seconds: int | None = None,
    ) -> "Cluster":
        """Let pods, or a workload's template and waiting pods, tolerate `key[=value][:effect]`.

        A dictionary is taken as a toleration's fields. The toleration goes on the pods where a node has that
        taint, and on their unallocated claims where a device has it. Pass `devices=True` or `False` to decide
        that yourself. `seconds` limits a toleration of NoExecute.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").tolerate("ml/train", "example.com/repair").changes[0].sentence
        'Let StatefulSet ml/train tolerate example.com/repair on devices.'
        """
        return with_changes(self, *tolerating.tolerate(self._snapshot, pods, taint, devices, seconds))

    def set_alternatives(
        self, workload: str, alternatives: str | Iterable[str], *, request: str | None = None
    ) -> "Cluster":
        """Put a request's `firstAvailable` alternatives in this order, and drop those that are left out.

        `workload` may also be a pod, a claim or a claim template. Name an alternative as `hopper` or
        `gpu/hopper`. Allocated claims keep their devices.

        >>> import podfit as pf
        >>> pf.example("alternatives").set_alternatives("ml/embed", ["ampere", "ada"]).changes[0].sentence
        'Let the request gpu of Deployment ml/embed try ampere, then ada.'
        """
        return with_changes(self, *set_alternatives(self._snapshot, workload, alternatives, request))

    def cordon(self, nodes: NodeChoice) -> "Cluster":
        """Mark nodes unschedulable. Their pods stay.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").cordon(["cpu-a1", "cpu-b1"]).changes.commands
        ['kubectl cordon cpu-a1 cpu-b1']
        """
        return with_changes(self, *tainting.cordon(self._snapshot, nodes))

    def uncordon(self, nodes: NodeChoice) -> "Cluster":
        """Make nodes schedulable again.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").uncordon("cpu-c1").taints.filter(origin="cordon").height
        0
        """
        return with_changes(self, *tainting.uncordon(self._snapshot, nodes))

    def drain(self, nodes: NodeChoice) -> "Cluster":
        """Cordon nodes and evict all but their DaemonSet and mirror pods.

        Pods with a controller become pending under the same name. Ownerless pods, emptyDir data, exceeded
        disruption budgets and `do-not-disrupt` annotations become caveats.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").drain("l4-a1").changes[0].sentence
        'Drain l4-a1: 1 pod becomes pending.'
        """
        return with_changes(self, *draining.drain(self._snapshot, nodes))

    def remove_nodes(self, nodes: NodeChoice) -> "Cluster":
        """Drain nodes and take them away, with their devices and their DaemonSet and mirror pods.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").remove_nodes("l4-a1").nodes.height
        9
        """
        return with_changes(self, *draining.remove_nodes(self._snapshot, nodes))

    def disrupt(
        self,
        nodes: NodeChoice,
        stage: lifecycle.Stage | None = "candidate",
        *,
        effect: str | None = "default",
    ) -> "Cluster":
        """Put nodes at a stage of an autoscaler's disruption, or with None take them out of it.

        "candidate" taints them PreferNoSchedule, "disrupting" NoSchedule, and "terminating" NoExecute and
        evicts their pods. `effect` gives the stage another effect, or with None no taint.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").disrupt("l4-a1", "disrupting").changes[0].sentence
        'Mark l4-a1 as disrupting, with karpenter.sh/disruption=disrupting:NoSchedule.'
        """
        return with_changes(self, *lifecycle.disrupt(self._snapshot, nodes, stage, effect))

    def add_nodes(
        self, like: NodeChoice, count: int = 1, *, labels: Mapping[str, str] | None = None
    ) -> "Cluster":
        """Add empty copies of a node, with its devices and without its cordon and lifecycle taints.

        Of the nodes that a selector matches, the first by name is copied. `labels` are set on the copies, for
        example to put them in another zone.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").add_nodes("h100-a1", 2).nodes.height
        12
        """
        return with_changes(self, *growing.add_nodes(self._snapshot, like, count, labels))

    def scale(self, workload: str, replicas: int) -> "Cluster":
        """Set a workload's replicas, or a Job's parallelism. Surplus pods go at once, pending ones first.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").scale("ml/train", 2).changes.commands
        ['kubectl scale statefulset train -n ml --replicas=2']
        """
        return with_changes(self, *scaling.scale(self._snapshot, workload, replicas))

    def apply(self, *manifests: applying.Manifests, namespace: str | None = None) -> "Cluster":
        """Add or update objects from files, folders, YAML text or dictionaries, as `kubectl apply` would.

        Where a workload's pod template changes, all of its replicas become pending with the new one, as at the
        end of its rollout. `namespace` is for the objects that name none.

        >>> import podfit as pf
        >>> pod = {"kind": "Pod", "metadata": {"name": "shell"}, "spec": {"containers": [{"name": "main"}]}}
        >>> pf.example("gpu-cluster").apply(pod).pods.filter(pod="default/shell")["state"].item()
        'pending'
        """
        return with_changes(self, *applying.apply(self._snapshot, manifests, namespace))

    def delete(self, *names: str | Iterable[str]) -> "Cluster":
        """Delete objects and what they own. Name a cluster-wide object as `kind/name`.

        A pod with a controller comes back as pending.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").delete("ml/train-0").pods.filter(pod="ml/train-0")["state"].item()
        'pending'
        """
        return with_changes(self, *deleting.delete(self._snapshot, names))

    def nominate(self, pod: str, node: str | None) -> "Cluster":
        """Set a waiting pod's nominated node, or clear it with None.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").nominate("ml/train-2", "h100-a1").changes[0].sentence
        'Nominate ml/train-2 to h100-a1.'
        """
        return with_changes(self, *nominating.nominate(self._snapshot, pod, node))

    def bind(self, answer: Answer | binding.Nodes, *, devices: binding.Devices | None = None) -> "Cluster":
        """Run an answer's pods where it put them, with their devices, after any change that it proposes.

        A dictionary from pods to nodes does as well. A pod in it that runs is evicted first, and stays pending
        if its node is None. `devices` gives pods triples of a claim, a request and `driver/pool/name`.

        >>> import podfit as pf
        >>> cluster = pf.example("alternatives")
        >>> cluster.bind(pf.check(cluster)).pods.filter(state="pending").height
        0
        """
        if not isinstance(answer, Answer):
            return with_changes(self, *binding.bind(self._snapshot, answer, devices))
        proposed = getattr(answer, "cluster", None)
        is_on_the_way = isinstance(proposed, Cluster) and (
            proposed._baseline is self._baseline and proposed.changes[: len(self.changes)] == self.changes
        )
        start = proposed if proposed and is_on_the_way else self
        nodes, picks = binding.placement_in(answer, start._snapshot, is_proposed=is_on_the_way)
        return start.bind(nodes, devices=picks) if nodes else start

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the cluster, with its edits, to a file that `load` reads. It holds only what scheduling reads.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").save("cluster.json")
        >>> pf.load("cluster.json").nodes.height
        10
        """
        save_store(self._snapshot.store, path)

    def chart(
        self,
        title: str | None = None,
        *,
        group: str | None = None,
        find: str | None = None,
        width: int | None = None,
    ) -> AnyChart:
        """Return the map of the cluster with its pending pods, as an Altair chart. The arguments are an answer's.

        >>> import podfit as pf
        >>> pf.example("gpu-cluster").chart(find="ml/train-0").title["subtitle"]
        ['ml/train-0 is on h100-a1']
        """
        if not (pictures := overview.cluster_pictures(self._snapshot)):
            raise InputError("The cluster has no nodes to draw.")
        return chart_called(pictures, title, group, find, width)

    def __repr__(self) -> str:
        edits = f"\n{self.changes!r}" if self.changes else ""
        return f"{overview.cluster_summary(self._snapshot)}{edits}"

    def _repr_html_(self) -> str:
        return overview.cluster_html(self._snapshot, [change.sentence for change in self.changes])


# The rest of podfit reaches a cluster's insides through these functions, since a method would be public.


def from_store(store: Store) -> Cluster:
    """Returns an unedited cluster of these objects."""
    snapshot = resolve(store)
    return Cluster(snapshot, snapshot)


def snapshot_of(cluster: Cluster) -> Snapshot:
    """Returns the cluster's snapshot, with its edits. Anything but a cluster is refused as bad input."""
    if not isinstance(cluster, Cluster):
        raise InputError(f"Give a cluster, as from load('dump.yaml'), not a {type(cluster).__name__}.")
    return cluster._snapshot


def baseline_of(cluster: Cluster) -> Snapshot:
    """Returns the cluster's snapshot from before any edit."""
    return cluster._baseline


def with_changes(cluster: Cluster, store: Store, *changes: Change) -> Cluster:
    """Returns the cluster after an edit that leaves the objects in `store`.

    Every edit comes through here, so this is where its commands get their context and their order.
    """
    changes = tuple(replace(each, commands=tuple(runnable(store, each.commands))) for each in changes)
    caveats = (caveat for change in changes for caveat in change.caveats)
    store = replace(store, gaps=(*store.gaps, *caveats))
    changed = resolve(store, snapshot_of(cluster))
    if (settled := kept_up(snapshot_of(cluster), changed)) is not store:
        changed = resolve(settled, changed)
    return Cluster(changed, baseline_of(cluster), Changes((*cluster.changes, *changes)))


def without_taints(cluster: Cluster, taints: Iterable[Taint]) -> Cluster:
    """Returns the cluster with these taints lifted, and with one change for each."""
    store, changes = snapshot_of(cluster).store, []
    for taint in dict.fromkeys(taints):
        store, change = tainting.lift_one(store, taint)
        changes.append(change)
    return with_changes(cluster, store, *changes) if changes else cluster


def replay_edit(cluster: Cluster, method: str, args: Sequence[Any], options: Mapping[str, Any]) -> Cluster:
    """Returns the cluster after the edit that a saved `Change.call` describes."""
    if method not in EDITS:
        raise InputError(f"There is no edit {method!r}.{suggestion(str(method), EDITS)}")
    edit: Callable[..., Cluster] = getattr(cluster, method)
    try:
        inspect.signature(edit).bind(*args, **options)
    except TypeError as error:
        raise InputError(f"The arguments do not fit {method}: {error}.") from error
    return edit(*args, **options)
