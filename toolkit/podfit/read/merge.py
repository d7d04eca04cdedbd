"""A later manifest over an earlier object."""

from collections.abc import Iterable

from podfit.model import api
from podfit.model.store import Store


def applied(store: Store, later: Iterable[api.Object]) -> Store:
    return store.put(later)
