"""Which options close each race, and under what assumption."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import polars as pl

from podfit.questions.races.counterexample import seconds
from podfit.questions.races.terms import RACES, Design, Race, Timing
from podfit.views.blocks import Block, Table, Text

RaceVerdict = Literal["safe", "race", "unknown"]
Lags = Mapping[tuple[Design, Race], int | None]
"""The least cache lag that allows each race, or None if no lag does. An entry is absent if time ran out."""

_TIMES = {1: "once", 2: "twice", 3: "three times"}
_SCHEMA = pl.Schema(
    {
        "race": pl.String,
        "taint_effect": pl.String,
        "taint_when": pl.String,
        "publish_nominations": pl.Boolean,
        "heed_nominations": pl.Boolean,
        "verdict": pl.String,
        "safe_below_lag": pl.Float64,
        "assumption": pl.String,
    }
)


class Remedies(NamedTuple):
    designs: tuple[Design, ...]
    """The designs that are compared. The first is the one that the user asked about."""
    lags: Lags
    timing: Timing

    def verdict(self, design: Design, race: Race) -> RaceVerdict:
        if (design, race) not in self.lags:
            return "unknown"
        opens, assumed = self.lags[design, race], self.timing.cache_lag
        return "safe" if opens is None or (assumed is not None and assumed < opens) else "race"

    def frame(self) -> pl.DataFrame:
        rows = [
            (
                race,
                design.effect,
                design.effect and ("before" if design.taints_first else "after"),
                design.publishes,
                design.heeds,
                self.verdict(design, race),
                (self.lags.get((design, race)) or 0) / 1000 or None,
                self._assumption(design, race),
            )
            for race in RACES
            for design in self.designs
        ]
        return pl.DataFrame(rows, schema=_SCHEMA, orient="row")

    def blocks(self) -> list[Block]:
        table = pl.DataFrame(
            {
                "taint": [_taint(design) for design in self.designs],
                "nominations": [_nominations(design) for design in self.designs],
                **{str(race): [self._assumption(design, race) for design in self.designs] for race in RACES},
                "note": ["as asked", *[""] * len(self.designs[1:])],
            }
        )
        return [Table("Which options close each race", table), Text(_assumed(self.timing), "Assumed.")]

    def advice(self) -> str:
        """Names the fewest changes of options that close both races."""
        asked = self.designs[0]
        verdicts = {design: {self.verdict(design, race) for race in RACES} for design in self.designs}
        closing = [design for design in self.designs if verdicts[design] == {"safe"}]
        if not closing:
            is_settled = all("race" in each for each in verdicts.values())
            return "None of the options closes every race under these assumptions." * is_settled
        best = min(closing, key=lambda design: sum(a != b for a, b in zip(design, asked, strict=True)))
        changes = [_taint(best, noun=True)] if best[:2] != asked[:2] else []
        changes += [f"nominations {_nominations(best)}"] if best[2:] != asked[2:] else []
        return f"There is no race with {', and with '.join(changes)}{self.proviso(best)}."

    def proviso(self, design: Design) -> str:
        """Returns the clause that says under which cache lag a safe design stays safe."""
        if any((design, race) not in self.lags for race in RACES):
            return ""
        limits = [lag for race in RACES if (lag := self.lags[design, race]) is not None]
        return f", if caches lag under {seconds(min(limits))}" if limits else ", whatever the cache lag"

    def _assumption(self, design: Design, race: Race) -> str:
        if (design, race) not in self.lags:
            return "unknown: the time ran out"
        opens = self.lags[design, race]
        if opens is None:
            return "closed whatever the lag"
        if not opens:
            return "open even with no lag"
        return (
            f"closed {'only ' * (self.verdict(design, race) == 'race')}if caches lag under {seconds(opens)}"
        )


def _taint(design: Design, *, noun: bool = False) -> str:
    when = "before" if design.taints_first else "after"
    if noun:
        return f"a {design.effect} taint {when} validation" if design.effect else "no taint"
    return f"{design.effect} {when} validation" if design.effect else "none"


def _nominations(design: Design) -> str:
    if design.publishes:
        return "published and heeded" if design.heeds else "published, not heeded"
    return "heeded, not published" if design.heeds else "neither published nor heeded"


def _assumed(timing: Timing) -> str:
    def limit(duration: int | None) -> str:
        return "any time" if duration is None else f"at most {seconds(duration)}"

    restarts = f"restarts at most {_TIMES[timing.restarts]}" if timing.restarts else "does not restart"
    return (
        f"A write takes {limit(timing.cache_lag)} to reach a cache. The controller waits at least "
        f"{seconds(timing.validation_delay)} before it validates. Each of the scheduler's writes takes "
        f"{limit(timing.write_time)}, a wait for volumes, devices or a gang takes {limit(timing.prebind_time)}, "
        f"and the scheduler {restarts}."
    )
