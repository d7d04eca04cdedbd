"""Signs that a dump of a live cluster leaves out pods, whose room would then count as free."""

from collections.abc import Iterator

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.workloads.kinds import workloads_of

_ADVICE = "Their room counts as free. Add the output of `kubectl get namespaces,pods -A -o json`."


def missing_pods(store: Store) -> Iterator[Caveat]:
    """Yields the caveat for an input as it was read. After an edit, an empty namespace means nothing.

    A live read has asked for every pod, and says so itself where it was refused.
    """
    if store.origin or not any(node.metadata.uid for node in store.of(api.Node).values()):
        return
    dumped = {pod.metadata.namespace for pod in store.of(api.Pod).values() if pod.metadata.uid}
    workloads = [
        each
        for each in workloads_of(store)
        if each.metadata.uid
        and each.has_scale
        and each.size
        and not each.forms_groups  # A job may have ended.
    ]
    if workloads and api.Pod not in store.tables:
        return  # The workloads' own caveat says it.
    if bare := sorted({workload.metadata.namespace for workload in workloads} - dumped):
        text = f"The dump has workloads in {listed(bare)}, but no pods there. It may lack them. {_ADVICE}"
        yield Caveat("partial-dump", text) if dumped else Caveat("missing-pods", text)
    elif not dumped:
        text = f"The dump has nodes, but none of their pods. The cluster may have more. {_ADVICE}"
        yield Caveat("missing-pods", text)
    elif not store.of(api.Namespace) and len(dumped - {"kube-system"}) <= 1:
        text = f"The dump has pods of {listed(sorted(dumped))} only. The cluster may have more. {_ADVICE}"
        yield Caveat("partial-dump", text)
