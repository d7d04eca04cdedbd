"""Caveats about the parts of a scheduler's configuration that podfit cannot follow."""

from collections.abc import Iterable, Iterator, Sequence

from podfit.model.api.scheduler import Extender, KubeSchedulerConfiguration
from podfit.model.caveats import Caveat, Weight
from podfit.model.keys import by_key
from podfit.model.profile import Profile
from podfit.model.scheduler_profile import SchedulerProfile, profiles_in
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import listed, quoted
from podfit.workloads.schedulers import Schedulers


def filter_caveats(snapshot: Snapshot, pods: Iterable[Pod]) -> Iterator[Caveat]:
    for scheduler, own in _by_scheduler(pods).items():
        yield from _rival_definitions(snapshot, scheduler)
        yield from _foreign_filters(scheduler, own)
        yield from _disabled_filters(snapshot, scheduler, own)
        if snapshot.derive(Schedulers).may_lack_services(scheduler, own):
            yield Caveat(
                "missing-services",
                f"The profile `{scheduler.name}` spreads the pods of each Service, and the input has no Service. "
                "Add the output of `kubectl get services -A -o json`.",
            )


def score_caveats(pods: Iterable[Pod]) -> Iterator[Caveat]:
    for scheduler, own in _by_scheduler(pods).items():
        others = [f"`{name}`" for name in scheduler.out_of_tree(scheduler.source.plugins.score)]
        if any(e.prioritize_verb and _is_asked(e, pod) for e in scheduler.extenders for pod in own):
            others.append("an extender")
        if others:
            text = (
                f"The profile `{scheduler.name}` may also score nodes with {listed(others)}. podfit does not."
            )
            yield Caveat("out-of-tree-score", text, Weight.DETAIL)


def _named(pods: Iterable[Pod]) -> str:
    return quoted(dict.fromkeys(pod.workload or pod.name for pod in pods), most=3)


def _by_scheduler(pods: Iterable[Pod]) -> dict[SchedulerProfile, list[Pod]]:
    configured = (pod for pod in pods if pod.profile.scheduler.configuration)
    return by_key(configured, lambda pod: pod.profile.scheduler)


def _rival_definitions(snapshot: Snapshot, scheduler: SchedulerProfile) -> Iterator[Caveat]:
    configurations = snapshot.store.of(KubeSchedulerConfiguration).items()
    rivals = {key: p for key, each in configurations for p in profiles_in(each) if p.name == scheduler.name}
    if any((p.source, p.extenders) != (scheduler.source, scheduler.extenders) for p in rivals.values()):
        yield Caveat(
            "ambiguous-scheduler-profile",
            f"The configurations {quoted(rivals)} differ on the profile "
            f"`{scheduler.name}`. podfit follows the last.",
        )


def _foreign_filters(scheduler: SchedulerProfile, pods: Sequence[Pod]) -> Iterator[Caveat]:
    plugins = scheduler.source.plugins
    vetoing = (plugins.pre_enqueue, plugins.pre_filter, plugins.filter, plugins.reserve, plugins.permit)
    if unknown := scheduler.out_of_tree(*vetoing):
        yield Caveat(
            "out-of-tree-plugin",
            f"The profile `{scheduler.name}` runs {quoted(unknown)}, which podfit does "
            f"not know, and which may refuse {_named(pods)}.",
        )
    if asked := [p for p in pods if any(e.filter_verb and _is_asked(e, p) for e in scheduler.extenders)]:
        yield Caveat(
            "scheduler-extender",
            f"The profile `{scheduler.name}` lets an extender refuse nodes for {_named(asked)}. "
            "podfit does not ask it.",
        )


def _is_asked(extender: Extender, pod: Pod) -> bool:
    managed = extender.managed_resources
    return not managed or any(each.name in pod.profile.requests for each in managed)


def _disabled_filters(
    snapshot: Snapshot, scheduler: SchedulerProfile, pods: Sequence[Pod]
) -> Iterator[Caveat]:
    name, off = scheduler.name, scheduler.disabled_filters
    if scheduler.unprepared:
        yield Caveat(
            "broken-scheduler-profile",
            f"The profile `{name}` runs {listed(scheduler.unprepared)} without its preFilter or preScore, "
            f"so kube-scheduler may fail with an error on {_named(pods)}.",
        )
    if skipped := sorted(_left_to_the_kubelet(snapshot, scheduler, {pod.profile for pod in pods})):
        yield Caveat(
            "kubelet-admission",
            f"The profile `{name}` does not test {listed(skipped)}. A kubelet has tests of its own, "
            f"and may still reject {_named(pods)}.",
        )
    kept = off & {"VolumeBinding", "VolumeZone"} if any(pod.volumes for pod in pods) else frozenset()
    kept |= off & {"DynamicResources"} if any(pod.claims for pod in pods) else frozenset()
    if kept:
        yield Caveat(
            "disabled-filter-applied",
            f"The profile `{name}` turns off {listed(sorted(kept))}. podfit applies the filter anyway, "
            "because a pod cannot start without its volumes and devices.",
            Weight.REFUSAL,
        )


def _left_to_the_kubelet(snapshot: Snapshot, scheduler: SchedulerProfile, profiles: set[Profile]) -> set[str]:
    """Returns the filters and resources that the scheduler skips, and that a kubelet tests for these pods."""
    nodes, off = snapshot.nodes, scheduler.disabled_filters
    matters = {
        "NodeAffinity": any(p.node_selector or p.spec.affinity.node_affinity.required for p in profiles),
        "NodePorts": any(p.host_ports for p in profiles),
        "NodeResourcesFit": True,
        "TaintToleration": any(taint.effect == "NoExecute" for node in nodes for taint in node.taints),
    }
    asked = set() if "NodeResourcesFit" in off else {name for p in profiles for name in p.requests}
    # A kubelet drops a request for an extended resource that its node does not report.
    reported = {r for r in filter(scheduler.ignores, asked) if any(r in node.allocatable for node in nodes)}
    return reported.union(filter(matters.get, off))
