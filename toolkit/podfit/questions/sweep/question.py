"""The entry point of `sweep`."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import polars as pl
from tqdm.auto import tqdm

from podfit.cluster.cluster import Cluster, snapshot_of
from podfit.edits.arguments import whole_number
from podfit.model.clock import DEFAULT_TIMEOUT, tick, time_limit
from podfit.model.errors import InputError, suggestion
from podfit.model.keys import by_key
from podfit.questions.check import check
from podfit.questions.sweep import rows, scenarios
from podfit.questions.sweep.job import Job
from podfit.questions.sweep.local import Local
from podfit.questions.sweep.rows import Result
from podfit.questions.sweep.scenarios import Family, Scenario, WhatIfs
from podfit.questions.sweep.sharing import Sharing
from podfit.views.answer import Answer
from podfit.workloads.lookup import NodeChoice

if TYPE_CHECKING:
    from distributed import Client

    from podfit.questions.sweep.remote import Remote

_MOST_WORKERS = 1024


def sweep(
    cluster: Cluster,
    question: Callable[..., object] = check,
    *,
    lose: str | None = None,
    drain: str | None = None,
    among: NodeChoice | None = None,
    replicas: Mapping[str, Iterable[int] | int] | None = None,
    what_ifs: WhatIfs | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = None,
    client: "Client | None" = None,
    reuse: bool = True,
    progress: bool = True,
    **options: Any,
) -> pl.DataFrame:
    """Ask one question of many what-ifs, and return a row for each. Further `options` go to the question.

    `lose` removes, and `drain` drains, each "node", "zone", "pool" or value of a label in turn; `among` keeps
    those with one of these nodes. `replicas` gives sizes by workload. `what_ifs` names edited clusters, or
    functions that edit one. Several of these give every combination.

    `timeout` is for each scenario. One that fails has an `error`, and the others go on. They run in `workers`
    local processes (0 for this one), or on a Dask `client`. `reuse=False` solves equivalent ones separately.

    >>> import podfit as pf
    >>> cluster = pf.generate(seed=1, nodes=8, pending=0)
    >>> pf.sweep(cluster, lose="zone", workers=0, progress=False).select("zone", "verdict").rows()
    [('zone-a', 'infeasible'), ('zone-b', 'feasible'), ('zone-c', 'infeasible')]
    """
    options = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    with time_limit(timeout):
        job = Job(cluster, question, options, timeout)
    answer, families = _answer_type(job), _families(cluster, lose, drain, among, replicas, what_ifs)
    every = scenarios.combined(families)
    with (
        closing(_runner(job, workers, client)) as runner,
        tqdm(total=len(every), unit=" scenarios", leave=False, disable=not progress) as bar,
    ):
        results: list[Result] = [""] * len(every)
        same_as: list[int | None] = [None] * len(every)
        for index, result, source in _solved(
            runner, every, Sharing(job, every) if reuse and job.builtin else None
        ):
            results[index], same_as[index] = result, source
            bar.update()
            tick()
    return rows.frame(families, every, results, same_as, answer)


def _families(
    cluster: Cluster,
    lose: str | None,
    drain: str | None,
    among: NodeChoice | None,
    replicas: Mapping[str, Iterable[int] | int] | None,
    what_ifs: WhatIfs | None,
) -> list[Family]:
    snapshot, families = snapshot_of(cluster), []
    if what_ifs is not None:
        families.append(scenarios.own(cluster, what_ifs))
    if replicas is not None:
        families += scenarios.sizes(replicas)
        if what_ifs is None:
            scenarios.check_workloads(snapshot, replicas)
    if lose is not None and drain is not None:
        raise InputError("Give `lose` or `drain`, not both.")
    if (by := drain if lose is None else lose) is not None:
        families.append(scenarios.losses(snapshot, "drain" if lose is None else "remove_nodes", by, among))
    elif among is not None:
        raise InputError("`among` narrows `lose` or `drain`. Give one of them too, like lose='node'.")
    if not families:
        raise InputError(
            "Say what to vary: lose='node', drain='zone', replicas={'ml/train': [2, 4]} or what_ifs={...}."
        )
    return families


def _answer_type(job: Job) -> type[Answer] | None:
    """Returns the type of answer that the question declares, if any, and refuses options that do not fit it."""
    try:
        signature = inspect.signature(job.question)
    except (TypeError, ValueError):
        raise InputError(
            f"The question must be a function of a cluster, such as pf.check, not a {type(job.question).__name__}. "
            "Give your own scenarios as what_ifs=."
        ) from None
    name = getattr(job.question, "__name__", "The question")
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        known = {*list(signature.parameters)[1:], *list(inspect.signature(sweep).parameters)[1:-1]}
        for option in sorted(job.options.keys() - known):
            raise InputError(
                f"Neither sweep nor {name} has the option {option!r}.{suggestion(option, known)}"
            )
    clusters, options = job.arguments(job.cluster)
    try:
        signature.bind(*clusters, **options)
    except TypeError as error:
        raise InputError(f"The options do not fit {name}: {error}.") from None
    declared = signature.return_annotation
    return declared if isinstance(declared, type) and issubclass(declared, Answer) else None


def _runner(job: Job, workers: int | None, client: "Client | None") -> "Local | Remote":
    if client is None:
        return Local(job, None if workers is None else whole_number(workers, "workers", _MOST_WORKERS))
    if workers is not None:
        raise InputError("Give `workers` for local processes or `client` for Dask, not both.")
    if not hasattr(client, "register_plugin"):
        raise InputError(f"client must be a dask.distributed.Client, not a {type(client).__name__}.")
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}.")
    from podfit.questions.sweep.remote import Remote

    return Remote(job, client)


def _solved(
    runner: "Local | Remote", every: Sequence[Scenario], sharing: Sharing | None
) -> Iterator[tuple[int, Result, int | None]]:
    """Yields each scenario's index and result, and the scenario that was solved in its place, if any.

    A failure is never shared. The next equivalent scenario is tried, and if it fails too, all are solved singly.
    """
    left = list(range(len(every)))
    for shared in (sharing, sharing, None):
        classes = by_key(left, shared.keys.__getitem__).values() if shared else [[index] for index in left]
        followers, left = {first: rest for first, *rest in classes}, []
        for index, result in runner.run({first: every[first].steps for first in followers}):
            yield index, result, None
            for other in followers[index]:
                if shared and isinstance(result, dict) and (row := shared.carried(result, index, other)):
                    yield other, row, index
                else:
                    left.append(other)
        left.sort()
