"""The timestamps of a cluster."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.snapshot import Snapshot


@lru_cache(maxsize=4096)
def moment(given: str | datetime, what: str = "A timestamp in the input") -> datetime:
    """Returns the time in UTC. A time with no zone is taken to be in UTC."""
    try:
        found = given if isinstance(given, datetime) else datetime.fromisoformat(given.strip().upper())
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise InputError(f"{what}, {given!r}, is not a time like 2026-03-01T12:00:00Z.") from None


def newest_moment(snapshot: Snapshot) -> datetime | None:
    """Returns the input's latest timestamp, apart from a `deletionTimestamp`, which lies in the future."""
    return max(map(moment, filter(None, set(_timestamps(snapshot)))), default=None)


def _timestamps(snapshot: Snapshot) -> Iterator[str | None]:
    for obj in snapshot.store:
        yield obj.metadata.creation_timestamp
        for condition in getattr(getattr(obj, "status", None), "conditions", ()):
            yield condition.last_transition_time
        if isinstance(obj, api.Pod):
            yield obj.status.start_time
        elif isinstance(obj, api.Node):
            yield from (taint.time_added for taint in obj.spec.taints)
        elif isinstance(obj, api.ResourceSlice):
            yield from (taint.time_added for device in obj.spec.devices for taint in device.taints)
        elif isinstance(obj, api.DeviceTaintRule):
            yield obj.spec.taint.time_added
