"""Signs that a dump of a live cluster leaves out pods, whose room would then count as free."""

from collections.abc import Iterator

from podfit.model import api
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.workloads.kinds import workloads_of

_ADVICE = "Their room counts as free. Add the output of `kubectl get namespaces,pods -A -o json`."


def missing_pods(store: Store) -> Iterator[str]:
    """Yields the caveat for an input as it was read. After an edit, an empty namespace means nothing."""
    if not any(node.metadata.uid for node in store.of(api.Node).values()):
        return
    dumped = {pod.metadata.namespace for pod in store.of(api.Pod).values() if pod.metadata.uid}
    workloads = [each for each in workloads_of(store) if each.metadata.uid and each.has_scale and each.size]
    if workloads and api.Pod not in store.tables:
        return  # The workloads' own caveat says it.
    if bare := sorted({workload.metadata.namespace for workload in workloads} - dumped):
        yield f"The dump has workloads in {listed(bare)}, but no pods there. It may lack them. {_ADVICE}"
    elif not store.of(api.Namespace) and len(dumped - {"kube-system"}) <= 1:
        which = f"pods of {listed(sorted(dumped))} only" if dumped else "nodes, but none of their pods"
        yield f"The dump has {which}. The cluster may have more. {_ADVICE}"
