"""From the pods of a store to the groups that each is in."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.groups import Group
from podfit.model.snapshot import Pod
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.workloads.add_ons import AddOn
from podfit.workloads.groups import upstream
from podfit.workloads.groups.nesting import Forest
from podfit.workloads.groups.source import Doubt, Source

GROUP_KINDS: tuple[type[AddOn], ...] = (upstream.PodGroup, upstream.CompositePodGroup, upstream.Workload)
_SOURCES: tuple[Source, ...] = (upstream.groups,)


def may_be_grouped(pod: api.Pod) -> bool:
    """A quick test, so that only the pods that pass it are shown to the sources."""
    return bool(pod.spec.scheduling_group or pod.spec.workload_ref)


def find_groups(store: Store, pods: Sequence[Pod]) -> tuple[Forest, list[Caveat]]:
    found = [each for source in _SOURCES for each in source(store, pods)]
    forest = Forest(each for each in found if isinstance(each, Group))
    return forest, _caveats((*(each for each in found if isinstance(each, Doubt)), *forest.doubts))


def _caveats(doubts: Iterable[Doubt]) -> list[Caveat]:
    groups: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for code, text, group in doubts:
        groups[code, text][group] = None
    return [Caveat(code, text.format(listed(names, most=3))) for (code, text), names in groups.items()]
