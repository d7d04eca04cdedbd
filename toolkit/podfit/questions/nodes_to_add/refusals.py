"""What `nodes_to_add` says where no new nodes are enough: the cause, and the way out."""

from collections.abc import Iterator, Mapping, Sequence

from podfit.model.quantity import format_amount
from podfit.model.snapshot import Pod, Snapshot
from podfit.model.words import counted, listed, verb
from podfit.questions.nodes_to_add.offers import Offer, selected_labels, used_of_limits
from podfit.questions.nodes_to_add.scenarios import Scenario, Shop
from podfit.rules.filters import Filters
from podfit.rules.state import State
from podfit.solve.core.problem import Plan
from podfit.views.blocks import Block, Text
from podfit.views.explain.obstacles import needs_sentence, obstacles_of, why_not
from podfit.views.explain.queues import lacks_quota
from podfit.views.explain.stranded import explain_stranded, workloads_in_words
from podfit.workloads.templates import target_node

_MOST_EXPLAINED, _MOST_SHOWN = 3, 12

WITHIN_LIMITS = "within the NodePools' limits"


def no_help(scenario: Scenario | None, pods: Sequence[Pod], cause: str = "") -> str:
    return f"No new nodes are enough: {_left_over(scenario, pods)}{f', and {cause}' * bool(cause)}."


def _left_over(scenario: Scenario | None, pods: Sequence[Pod]) -> str:
    when = f" after the loss of `{scenario.lost}`" if scenario and scenario.lost else ""
    return f"{workloads_in_words(pods)} would still lack a place{when}" if pods else "not all pods would fit"


def what_offers_lack(offers: Sequence[Offer], pods: Sequence[Pod]) -> str:
    """Returns a clause on what these pods ask for and no type states, which is often a column left unmapped."""
    if not offers:
        return "no type of node is on offer. Give a catalog, with types that the NodePools allow"
    resources = {resource for pod in pods for resource, amount in pod.profile.requests.items() if amount}
    lacking = [f"`{each}`" for each in sorted(resources) if not any(each in o.allocatable for o in offers)]
    lacking += [
        f"the label `{key}`"
        for key in sorted(selected_labels(profile.spec for profile in {pod.profile for pod in pods}))
        if not any(key in o.labels for o in offers)
    ]
    if not lacking:
        return ""
    return f"no type states {listed(lacking, joiner='or')}. A catalog can give that in a column, mapped by `columns=`"


def over_limits(
    snapshot: Snapshot, scenario: Scenario, pods: Sequence[Pod], needed: Mapping[Offer, int]
) -> str:
    """Says how far to raise the NodePools' limits. `needed` is what would be bought without them, if it is known."""
    refusal = f"No new nodes {WITHIN_LIMITS} are enough: {_left_over(scenario, pods)}."
    rooms, raises = [], []
    for (pool, resource), (used, limit) in used_of_limits(snapshot).items():
        more = sum(o.use(resource) * n for o, n in needed.items() if o.pool and o.pool.key == pool)
        if more > (room := max(limit - used, 0)):
            before, left, after = (format_amount(resource, n) for n in (limit, room, used + more))
            rooms.append(f"`{pool}` has room for {left} more {resource}")
            raises.append(f"from {before} to {after}")
    if not raises:
        return refusal
    nodes, limits = counted(sum(needed.values()), "new node"), verb(len(raises), "that limit", "those limits")
    return f"{refusal} {listed(rooms)}. Raise {limits} {listed(raises)}, and {nodes} would be enough."


def why_no_offer(shop: Shop, scenario: Scenario, pods: Sequence[Pod]) -> Iterator[Block]:
    """Says what keeps these pods off an empty node of the largest offers."""
    sizes = {
        number: offer.node("") for number, offer in enumerate(shop.offers) if offer.zone != scenario.lost
    }
    if not sizes:
        return
    largest = sorted(sizes, key=lambda number: -number)[:_MOST_SHOWN]
    for pod in list({pod.workload or pod.name: pod for pod in pods}.values())[:_MOST_EXPLAINED]:
        roomiest = (
            max(sizes, key=lambda n: shop.offers[n].use(resource)) for resource in pod.profile.requests
        )
        after, daemons = shop.grown(scenario, dict.fromkeys([*largest, *roomiest], 1))
        filters, state, waiting, misfits = after.derive(Filters), State(after), after.pods[pod.name], {}
        for daemon in daemons:
            node = after.node_by_name[target_node(daemon.source.spec) or ""]
            if step := filters.admit(daemon, node, state):
                state.take(step)
            else:
                found = filters.obstacles(daemon, node, state)[0]
                misfits[node] = [
                    found._replace(cause=f"the DaemonSet `{daemon.workload}` cannot run, as {found.cause}")
                ]
        obstacles = obstacles_of(waiting, state).items()
        new = {
            node: found or misfits.get(node, [])
            for node, found in obstacles
            if node.name not in scenario.snapshot.node_by_name
        }
        reasons = (
            f"{needs_sentence(waiting, state, several=False)} {why_not(new) if any(new.values()) else ''}"
        )
        if quota := lacks_quota(waiting, state):
            reasons = f"Kueue would not admit it: {quota}."
        yield Text(reasons.strip(), f"No new node takes `{pod.name}`.")
    if len(pods) < len(scenario.pods) and not scenario.lost:
        yield Text("To add nodes for the other pods, name those in `pods=`.")


def why_stranded(scenario: Scenario, after: Snapshot, pods: Sequence[Pod], plan: Plan) -> Iterator[Block]:
    if added := len(after.nodes) - len(scenario.snapshot.nodes):
        yield Text(f"The figures below are those of one attempt, with {counted(added, 'new node')}.")
    yield from explain_stranded(State(after), pods, plan).words()
