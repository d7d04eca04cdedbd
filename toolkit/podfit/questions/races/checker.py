"""Bounded model checking of one pod's scheduling against one node's removal.

A run is encoded by its events, not step by step: each happens or not, at a place in the order and at a time.
The design, the situation and the cache lag are left open, so one solver answers every variant.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from podfit.model.clock import OutOfTimeError
from podfit.questions.races.terms import Action, Design, Move, Race, Run, Situation, Timing
from podfit.rules import smt
from podfit.rules.smt import Bool, Int, all_of, any_of, at_most, implies, negate
from podfit.solve.backends.prover import Prover


class _Event(NamedTuple):
    action: Action
    happens: str
    place: str
    time: str


class _Attempt(NamedTuple):
    """One binding cycle. It ends in the bind, or in a restart."""

    choose: _Event
    publish: _Event
    prebind: _Event
    bind: _Event
    restart: _Event


class _Facts(NamedTuple):
    """The Boolean parameters of the formula, which a design and a situation determine."""

    taints: Bool
    taints_first: Bool
    publishes: Bool
    heeds: Bool
    taint_bars: Bool
    taint_deters: Bool
    taint_evicts: Bool
    prebinds: Bool
    waits_in_prebind: Bool
    is_nominated: Bool
    node_has_nominee: Bool


def _facts_of(design: Design, situation: Situation) -> _Facts:
    felt = None if design.effect in situation.tolerated else design.effect
    return _Facts(
        taints=design.effect is not None,
        taints_first=design.effect is not None and design.taints_first,
        publishes=design.publishes,
        heeds=design.heeds,
        taint_bars=felt in ("NoSchedule", "NoExecute"),
        taint_deters=felt == "PreferNoSchedule" and situation.has_fallback,
        taint_evicts=felt == "NoExecute",
        prebinds=bool(situation.prebind),
        waits_in_prebind=situation.waits_in_prebind,
        is_nominated=situation.nominee == "this pod",
        node_has_nominee=bool(situation.nominee),
    )


class RaceChecker:
    """The checker searches runs of at most `bound` steps, and raises OutOfTimeError when time runs out."""

    def __init__(self, timing: Timing, bound: int) -> None:
        self._timing, self._script = timing, smt.Script()
        self._events: list[_Event] = []
        self._facts = _Facts(*map(self._script.boolean, _Facts._fields))
        self._lag = self._script.integer("the cache lag")
        self._end = self._script.integer("the time of the last step")
        self._observe, self._taint = self._event("observe"), self._event("taint")
        self._validate, self._drain = self._event("validate"), self._event("drain")
        self._delete, self._evict = self._event("delete"), self._event("evict")
        actions: tuple[Action, ...] = ("choose", "publish", "pre-bind", "bind", "restart")
        self._attempts = [_Attempt(*map(self._event, actions)) for _ in range(timing.restarts + 1)]
        self._length = smt.total(smt.choose(event.happens, 1) for event in self._events)
        for rule in (self._one_order, self._controller, self._scheduler, self._caches, self._harm):
            for term in rule():
                self._script.require(term)
        self._script.require(at_most(self._length, bound))
        self._prover = Prover(self._script)
        self._shortest: dict[tuple[_Facts, Race], Run | None] = {}

    def shortest(self, design: Design, situation: Situation, race: Race) -> Run | None:
        key = _facts_of(design, situation), race
        if key not in self._shortest:
            posed, run = self._posed(design, [situation], race), None
            while self._holds(
                *posed, self._assumed_lag(), run is None or at_most(self._length, len(run) - 1)
            ):
                run = self._run()
            self._shortest[key] = run
        return self._shortest[key]

    def clearest(self, design: Design, situation: Situation, race: Race, length: int) -> Run:
        """Returns a racing run of this length that is easy to follow, with every step as early as possible."""
        held = [*self._posed(design, [situation], race), self._assumed_lag(), at_most(self._length, length)]
        first = self._attempts[0]
        preferences = [
            first.bind.happens if race == "late choice" else negate(first.bind.happens),
            _before(self._validate, first.bind),
            _before(self._taint, first.choose),
            _before(self._validate, first.choose),
            *(_before(event, self._drain) for event in first[:4]),
            *(_before(event, self._observe) for event in first[:3]),
        ]
        for preference in preferences:
            held += [preference] * self._holds(*held, preference)
        self._holds(*held)
        for event in self._in_order():
            self._holds(*held)

            def is_in_time(time: int, event: _Event = event) -> bool:
                return self._holds(*held, at_most(event.time, time))

            held.append(at_most(event.time, self._least(is_in_time, self._prover.value(event.time))))
        self._holds(*held)
        return self._run()

    def least_racing_lag(self, design: Design, situations: Iterable[Situation], race: Race) -> int | None:
        """Returns the least cache lag that allows this race, or None if no lag does."""
        posed = self._posed(design, situations, race)
        if not self._holds(*posed):
            return None
        return self._least(
            lambda lag: self._holds(*posed, at_most(self._lag, lag)), self._prover.value(self._lag)
        )

    def _least(self, holds: Callable[[int], bool], known: int) -> int:
        """Finds by bisection the least duration for which `holds` is true, given a `known` one for which it is."""
        durations = (1000, *(duration for duration in self._timing[:4] if duration))
        # Halves, because two caches can each take half of a wait.
        grain = max(1, math.gcd(*durations) // 2)
        low, high = 0, -(-known // grain)
        guesses = iter((0, high - 1))
        while low < high:
            middle = next(guesses, (low + high) // 2)
            low, high = (low, middle) if holds(middle * grain) else (middle + 1, high)
        return high * grain

    def _holds(self, *terms: Bool) -> bool:
        verdict = self._prover.check(*terms)
        if verdict == "unknown":
            raise OutOfTimeError
        return verdict == "feasible"

    def _posed(self, design: Design, situations: Iterable[Situation], race: Race) -> list[Bool]:
        cases = [
            [name if value else negate(name) for name, value in zip(self._facts, facts, strict=True)]
            for facts in sorted({_facts_of(design, situation) for situation in situations})
        ]
        early = self._was_headed_there()
        which = cases[0] if len(cases) == 1 else [any_of(map(all_of, cases))]
        return [*which, early if race == "slow binding" else negate(early)]

    def _assumed_lag(self) -> Bool:
        return self._timing.cache_lag is None or at_most(self._lag, self._timing.cache_lag)

    def _in_order(self) -> list[_Event]:
        value = self._prover.value
        return sorted((e for e in self._events if value(e.happens)), key=lambda event: value(event.place))

    def _run(self) -> Run:
        return tuple(Move(event.action, self._prover.value(event.time)) for event in self._in_order())

    def _event(self, action: Action) -> _Event:
        script = self._script
        names = (
            script.boolean(action),
            script.integer(f"{action}'s place"),
            script.integer(f"{action}'s time"),
        )
        self._events.append(_Event(action, *names))
        return self._events[-1]

    def _one_order(self) -> Iterable[Bool]:
        yield at_most(0, self._lag)
        for event in self._events:
            yield all_of([at_most(0, event.time), at_most(event.time, self._end)])
        for one, other in itertools.combinations(self._events, 2):
            both = all_of([one.happens, other.happens])
            yield implies(both, any_of([_before(one, other), _before(other, one)]))

    def _controller(self) -> Iterable[Bool]:
        facts, observe, taint, validate = self._facts, self._observe, self._taint, self._validate
        delay = self._timing.validation_delay
        yield observe.happens
        yield implies(taint.happens, facts.taints)
        yield implies(taint.happens, _before(observe, taint))
        yield implies(all_of([taint.happens, negate(facts.taints_first)]), _before(validate, taint))
        for start, applies in ((observe, True), (taint, facts.taints_first)):
            waited = all_of([_before(start, validate), at_most(_after(start, delay), validate.time)])
            yield implies(all_of([validate.happens, applies]), waited)
        yield implies(self._drain.happens, _before(validate, self._drain))
        yield implies(all_of([self._drain.happens, facts.taints]), _before(taint, self._drain))
        yield implies(self._delete.happens, _before(self._drain, self._delete))
        yield implies(self._evict.happens, all_of([facts.taint_evicts, _before(taint, self._evict)]))

    def _scheduler(self) -> Iterable[Bool]:
        facts, write, slow = self._facts, self._timing.write_time, self._timing.prebind_time
        yield negate(self._attempts[-1].restart.happens)
        for earlier, later in itertools.pairwise(self._attempts):
            yield implies(later.choose.happens, _before(earlier.restart, later.choose))
        for number, attempt in enumerate(self._attempts):
            choose, publish, prebind, bind, restart = attempt
            nominated = any_of([facts.is_nominated, *(a.publish.happens for a in self._attempts[:number])])
            announces = all_of([facts.prebinds, facts.publishes, negate(nominated)])
            yield implies(publish.happens, announces)
            yield implies(prebind.happens, facts.prebinds)
            yield negate(all_of([bind.happens, restart.happens]))
            yield implies(restart.happens, _before(choose, restart))
            for event in (publish, prebind):
                yield implies(all_of([event.happens, restart.happens]), _before(event, restart))
            links = (
                (choose, publish, announces, write),
                (publish, prebind, announces, write),
                (choose, prebind, all_of([facts.prebinds, negate(announces)]), write),
                (choose, bind, negate(facts.prebinds), write),
                (prebind, bind, all_of([facts.prebinds, negate(facts.waits_in_prebind)]), write),
                (prebind, bind, facts.waits_in_prebind, slow),
            )
            for step, following, applies, limit in links:
                yield implies(all_of([applies, following.happens]), _before(step, following))
                if limit is not None:
                    over = smt.choose(
                        following.happens,
                        following.time,
                        smt.choose(restart.happens, restart.time, self._end),
                    )
                    yield implies(all_of([applies, step.happens]), at_most(over, _after(step, limit)))

    def _caches(self) -> Iterable[Bool]:
        """Constrains what the caches show. Seeing more never causes a race, so each misses all that the lag allows."""
        facts = self._facts
        for number, attempt in enumerate(self._attempts):
            deterred = all_of([facts.taint_deters, negate(self._is_tied(self._attempts[:number]))])
            minds = all_of([attempt.choose.happens, any_of([facts.taint_bars, deterred])])
            yield implies(minds, self._may_miss(attempt.choose, self._taint))
        yield negate(all_of([facts.heeds, facts.node_has_nominee]))
        for look, attempt in itertools.product((self._observe, self._validate), self._attempts):
            yield implies(look.happens, self._may_miss(look, attempt.bind))
            yield implies(all_of([look.happens, facts.heeds]), self._may_miss(look, attempt.publish))

    def _harm(self) -> Iterable[Bool]:
        """Requires that the last step takes the node from under the pod."""
        bound = any_of(attempt.bind.happens for attempt in self._attempts)
        on_its_way = any_of([self._facts.is_nominated, *map(_leaves_a_mark, self._attempts)])
        yield any_of(
            all_of(
                [
                    last.happens,
                    hurts,
                    *(implies(e.happens, _before(e, last)) for e in self._events if e != last),
                ]
            )
            for last, hurts in ((self._drain, bound), (self._evict, bound), (self._delete, on_its_way))
        )

    def _may_miss(self, look: _Event, write: _Event) -> Bool:
        return implies(write.happens, at_most(look.time, _after(write, self._lag)))

    def _is_tied(self, attempts: Sequence[_Attempt]) -> Bool:
        """Returns whether a nomination, a volume or devices bring the scheduler back to the node without scoring."""
        marks = (event.happens for attempt in attempts for event in (attempt.publish, attempt.prebind))
        return any_of([self._facts.is_nominated, *marks])

    def _was_headed_there(self) -> Bool:
        early = (all_of([_before(a.choose, self._observe), _leaves_a_mark(a)]) for a in self._attempts)
        return any_of([self._facts.is_nominated, *early])


def _leaves_a_mark(attempt: _Attempt) -> Bool:
    """Returns whether the attempt still ties the pod to the node. A restart forgets a choice, but not its writes."""
    remembered = all_of([attempt.choose.happens, negate(attempt.restart.happens)])
    return any_of([remembered, attempt.publish.happens, attempt.prebind.happens])


def _before(one: _Event, other: _Event) -> Bool:
    in_place = at_most(smt.total([one.place, 1]), other.place)
    return all_of([one.happens, other.happens, in_place, at_most(one.time, other.time)])


def _after(event: _Event, duration: Int) -> Int:
    return smt.total([event.time, duration])
