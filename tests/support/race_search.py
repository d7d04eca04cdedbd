"""The twin of `races`: a search of explicit states, with real caches and clocks that tick in whole seconds."""

from collections import deque
from functools import cache
from typing import NamedTuple


class World(NamedTuple):
    """The options, and the facts about one pod and one node."""

    taint_effect: str | None
    taint_when: str
    publish_nominations: bool
    heed_nominations: bool
    cache_lag: int | None
    validation_delay: int
    write_time: int
    prebind_time: int | None
    restarts: int
    prebind: str | None = None
    """`quick` or `slow`."""
    nominated: bool = False
    other_nominee: bool = False
    tolerates: bool = False
    room_elsewhere: bool = False


class Now(NamedTuple):
    """A write is None before it is made, then its age while a cache lacks it, and then SEEN."""

    controller: tuple
    """The steps that it has left."""
    controller_waited: int = 0
    scheduler: tuple = ()
    """The steps that are left of its binding cycle."""
    scheduler_waited: int = 0
    restarts: int = 0
    taint: object = None
    nomination: object = None
    binding: object = None
    storage_tied: bool = False
    headed_there_first: bool = False
    harmed: bool = False

    @property
    def on_its_way(self):
        return bool(self.scheduler) or self.storage_tied or self.nomination is not None

    @property
    def race(self):
        return "slow binding" if self.headed_there_first else "late choice"


SEEN = "seen"
WRITES = ("taint", "nomination", "binding")


def start(world):
    middle = ["taint", "validate"] if world.taint_when == "before" else ["validate", "taint"]
    plan = [step for step in ("observe", *middle, "drain", "delete") if step != "taint" or world.taint_effect]
    return Now(tuple(plan), nomination=SEEN if world.nominated else None)


def controller_steps(world, now):
    step, after = now.controller[0], now._replace(controller=now.controller[1:], controller_waited=0)
    is_bound = now.binding is not None
    sees_nominee = world.other_nominee or now.nomination == SEEN
    objects = now.binding == SEEN or (world.heed_nominations and sees_nominee)
    if step == "observe" and not objects:
        yield step, after._replace(headed_there_first=is_bound or now.on_its_way)
    if step == "validate" and not objects and now.controller_waited >= world.validation_delay:
        yield step, after
    if step == "taint":
        yield step, after._replace(taint=0)
    if step == "drain":
        yield step, after._replace(harmed=is_bound)
    if step == "delete" and (is_bound or now.on_its_way):
        yield step, after._replace(harmed=True)
    if world.taint_effect == "NoExecute" and not world.tolerates and now.taint is not None and is_bound:
        yield "evict", now._replace(harmed=True)


def scheduler_steps(world, now):
    if now.scheduler:
        step, after = now.scheduler[0], now._replace(scheduler=now.scheduler[1:], scheduler_waited=0)
        writes = {"publish": {"nomination": 0}, "pre-bind": {"storage_tied": True}, "bind": {"binding": 0}}
        yield step, after._replace(**writes[step])
        if now.restarts < world.restarts:
            after = now._replace(scheduler=(), scheduler_waited=0, restarts=now.restarts + 1)
            yield "restart", after._replace(headed_there_first=now.headed_there_first and after.on_its_way)
    elif now.binding is None and not turns_away(world, now):
        publishes = world.prebind and world.publish_nominations and now.nomination is None
        cycle = ["publish"] * bool(publishes) + ["pre-bind"] * bool(world.prebind) + ["bind"]
        yield "choose", now._replace(scheduler=tuple(cycle))


def turns_away(world, now):
    if now.taint != SEEN or world.tolerates:
        return False
    return world.taint_effect != "PreferNoSchedule" or (world.room_elsewhere and not now.on_its_way)


def deliveries(now):
    for name in WRITES:
        if isinstance(getattr(now, name), int):
            yield now._replace(**{name: SEEN})


def a_second_later(world, now):
    """None where something is due first."""
    changes = {}
    if now.controller[0] == "validate":
        changes["controller_waited"] = min(now.controller_waited + 1, world.validation_delay)
    if now.scheduler:
        is_slow = now.scheduler[0] == "bind" and world.prebind == "slow"
        limit = world.prebind_time if is_slow else world.write_time
        if limit == now.scheduler_waited:
            return None
        changes["scheduler_waited"] = 0 if limit is None else now.scheduler_waited + 1
    for name in WRITES:
        if isinstance(age := getattr(now, name), int) and world.cache_lag is not None:
            if age == world.cache_lag:
                return None
            changes[name] = age + 1
    return now._replace(**changes)


def steps(world, now):
    return [*controller_steps(world, now), *scheduler_steps(world, now)]


@cache
def shortest_races(world):
    """For each race that can happen, its fewest steps. Deliveries and the passing of time are no steps."""
    found, done, queue = {}, set(), deque([(0, start(world))])
    while queue:
        length, now = queue.popleft()
        if now in done:
            continue
        done.add(now)
        if now.harmed:
            found.setdefault(now.race, length)
            continue
        queue.extendleft((length, each) for each in (*deliveries(now), a_second_later(world, now)) if each)
        queue.extend((length + 1, after) for _, after in steps(world, now))
    return found


def replay(world, moves):
    """The races in which these actions, each at its second, can end."""
    states, clock = {start(world)}, 0
    for action, second in moves:
        assert second >= clock
        assert second == int(second)
        states = {now for now in states if not now.harmed}
        for _ in range(int(second - clock)):
            states = {a_second_later(world, now) for now in _with_deliveries(states)} - {None}
        states = {
            after for now in _with_deliveries(states) for step, after in steps(world, now) if step == action
        }
        clock = second
    return {now.race for now in states if now.harmed}


def _with_deliveries(states):
    for _ in WRITES:
        states = states | {after for now in states for after in deliveries(now)}
    return states
