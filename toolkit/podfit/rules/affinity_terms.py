"""The words and caveats for terms that select other pods, which several rules share."""

from collections.abc import Iterable, Iterator

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.profile import AffinityTerm, PodQuery
from podfit.model.selectors import format_selector, selects
from podfit.model.snapshot import Node
from podfit.model.words import listed
from podfit.rules.census import Census
from podfit.workloads.caveats.releases import minor_release, older_release

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_LAST_RELEASE_WITH_NEGATION_FAULT = 36


def describe(query: PodQuery) -> str:
    if query.selector is None:
        return "nothing (it has no labelSelector)"
    return f"`{format_selector(query.selector)}`" if query.selector else "any pod"


def place_name(key: str, node: Node) -> str:
    return "on the node" if key == "kubernetes.io/hostname" else f"in `{key}={node.labels.get(key)}`"


def namespace_caveats(census: Census, terms: Iterable[AffinityTerm]) -> Iterator[Caveat]:
    selectors = {term.pods.namespace_selector for term in terms if term.pods.namespace_selector}
    snapshot = census.snapshot
    if any(requirement.key != _NAMESPACE_NAME for selector in selectors for requirement in selector):
        lacking = {profile.namespace for profile in census.profiles} - snapshot.store.of(api.Namespace).keys()
        if lacking:
            yield Caveat(
                "missing-namespaces",
                "Pod affinity selects namespaces by label, but the input has no Namespace "
                f"{listed(sorted(lacking))}. Add the output of `kubectl get namespaces -o json`.",
            )
    release = minor_release(snapshot) if any(selects(selector, {}) for selector in selectors) else None
    if release is not None and release <= _LAST_RELEASE_WITH_NEGATION_FAULT:
        yield older_release(
            release, "may take a namespaceSelector with only NotIn or DoesNotExist for every namespace"
        )
