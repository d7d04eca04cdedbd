"""The pods that workloads lack: how they are counted, and the names that they get."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from fractions import Fraction
from itertools import count, islice
from typing import Any, NamedTuple

from podfit.model import api
from podfit.model.errors import InputError
from podfit.model.naming import title, unused
from podfit.model.snapshot import Node, Pod

MOST_REPLICAS = 150_000
"""The most pods that Kubernetes supports in one cluster."""


class Batch(NamedTuple):
    """Replicas that differ in nothing but their names."""

    owner: api.Object
    template: api.PodTemplate
    names: Sequence[str]


def is_active(pod: Pod) -> bool:
    """Says whether a controller counts the pod as one of its replicas."""
    return pod.state not in ("ended", "terminating")


def has_succeeded(pod: Pod) -> bool:
    return pod.source.status.phase == "Succeeded"


def in_order(pods: Iterable[Pod]) -> list[Pod]:
    """Returns the pods by name, with the numbers in their names compared as numbers."""
    return sorted(pods, key=lambda pod: re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), pod.name))


def named_once(entries: Sequence[Any]) -> None:
    for name, times in Counter(entry.name for entry in entries).items():
        if times > 1:
            raise InputError(f"has {times} entries named {name!r}.")


def check_share(amount: int | str) -> None:
    if not re.fullmatch(r"[0-9]{1,9}" if isinstance(amount, int) else r"[0-9]{1,9}%", str(amount)):
        raise InputError(f"{amount!r} is neither a number of pods nor a percentage such as 25%.")


def share_of(amount: int | str, total: int) -> int:
    """Returns a number as it is, and a percentage of `total` rounded up."""
    return amount if isinstance(amount, int) else math.ceil(Fraction(int(amount[:-1]) * total, 100))


def share_rounded_down(amount: int | str, total: int) -> int:
    """Returns a number as it is, and a percentage of `total` rounded down, as most limits on unavailable pods are."""
    return amount if isinstance(amount, int) else int(amount[:-1]) * total // 100


class Planner:
    """Names new pods, and limits their number. `taken` has the keys of the pods, and grows as they are made."""

    def __init__(self, nodes: Sequence[Node], taken: Container[str]) -> None:
        self.nodes = nodes
        self._taken = taken
        self._room = MOST_REPLICAS

    def reserve(self, workload: api.Object, pods: int, field: str) -> None:
        self._room -= pods
        if self._room < 0:
            raise InputError(
                f"It lacks {pods:,} pods, and podfit makes at most {MOST_REPLICAS:,} for all workloads "
                "together, which is the most that Kubernetes supports in a cluster.",
                obj=title(workload),
                field=field,
            )

    def names(self, workload: api.Object, number: int) -> list[str]:
        keys = (f"{workload.key}-new-{n}" for n in count(1))
        return list(islice((key.partition("/")[2] for key in keys if key not in self._taken), number))

    def name(self, workload: api.Object, suffix: str) -> str:
        return unused(f"{workload.key}-{suffix}", self._taken).partition("/")[2]
