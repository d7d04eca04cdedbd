"""DynamicResources: the best-ranked `firstAvailable` alternatives (KEP-4816)."""

from collections.abc import Iterable

from podfit.devices.ledger import Pick
from podfit.devices.needs import DeviceMatcher
from podfit.model.snapshot import Pod
from podfit.rules.census import Ints
from podfit.rules.state import State
from podfit.scheduler.scoring.plugin import FeasibleNodes, Scorer, scaled

SCORES_RANKS = (1, 35)

_MOST_ALTERNATIVES = 8


class DynamicResourcesScore(Scorer):
    name, column = "DynamicResources", "devices"

    def scores(self, pod: Pod, feasible: FeasibleNodes, state: State) -> Ints | int:
        if not pod.claims or self.scoring.is_before(SCORES_RANKS):
            return 0
        return scaled(
            feasible.rank_scores + sum(self._allocated_score(pod, key, state) for key in set(pod.claims))
        )

    def _allocated_score(self, pod: Pod, key: str, state: State) -> int:
        """Scores an allocated claim. It adds the same to every node, which narrows the normalised gaps."""
        if key in state.ledger.allocations:
            return rank_score(pod, state.ledger.allocations[key][1])
        claim = self.snapshot.claims[key]
        allocation = claim.status.allocation
        taken = {result.request for result in allocation.devices.results} if allocation else set()
        alternatives = self.snapshot.derive(DeviceMatcher).need(claim.spec).alternatives if taken else []
        return sum(_MOST_ALTERNATIVES - a.rank for a in alternatives if "/" in a.name and a.name in taken)


def rank_score(pod: Pod, picks: Iterable[Pick]) -> int:
    """Returns 8 points for each request that gets its first choice, 7 for a second choice, and so on."""
    ranks = {
        (claim, alternative.name): alternative.rank
        for claim, alternative, _ in picks
        if claim in pod.claims and "/" in alternative.name
    }
    return sum(_MOST_ALTERNATIVES - rank for rank in ranks.values())
