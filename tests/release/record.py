"""Records what programs and saved files rely on. Run it with a release's `toolkit` first on PYTHONPATH.

It uses the public API alone, so that any release can run it. `test_promises.py` compares the result with today's.
"""

import dataclasses
import gzip
import inspect
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import typer

import podfit as pf
from podfit.cli import app

RECORD = Path(__file__).with_name("recorded.json.gz")
EXAMPLES = ("gpu-cluster", "alternatives", "packed", "nominations")


def results():
    """Returns a result of each type, on a cluster for which it has something to show."""
    gpus, small, packed, racing = map(pf.example, EXAMPLES)
    edited = gpus.cordon("l4-a1")
    return {
        "cluster": edited,
        "change": edited.changes[0],
        "error": pf.InputError("wrong"),
        "fit": pf.fit(gpus, "ml/train"),
        "check": pf.check(gpus),
        "place": pf.place(small),
        "formula": pf.formula(small),
        "taints_to_lift": pf.taints_to_lift(gpus),
        "taints_to_keep": pf.taints_to_keep(gpus),
        "taints_to_reserve": pf.taints_to_reserve(gpus, "serving/gateway"),
        "taints_to_break": pf.taints_to_break(packed),
        "headroom": pf.headroom(gpus, "serving/gateway"),
        "evictions": pf.evictions(gpus.taint("l4-a1", "repair:NoExecute")),
        "consolidate": pf.consolidate(packed),
        "simulate": pf.simulate(gpus),
        "taint_study": pf.taint_study(packed, candidates=packed.nodes["node"][0], new_pods=2, trials=1),
        "races": pf.races(racing),
        "diff": pf.diff(gpus, edited),
        "sweep": pf.sweep(small, lose="node", workers=0, progress=False),
    }


def facts(found) -> Iterator[str]:
    """Yields a line for each argument, flag, field, column and JSON key."""
    for name in pf.__all__:
        yield from _of_value(name, getattr(pf, name))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            yield from (f"podfit {name} {flag} = {option.default!r}" for flag in option.opts)
    for name, value in found.items():
        yield from _of_value(name, value)
        if hasattr(value, "to_dict") and not isinstance(value, pl.DataFrame):
            yield from _of_json(f"{name} JSON", value.to_dict())
    yield from _of_json("report JSON", json.loads(pf.report([found["check"]], format="json")))


def _of_value(path, value, depth=0):
    if isinstance(value, pl.DataFrame):
        yield from (f"{path}[{column}]: {dtype}" for column, dtype in value.schema.items())
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield f"{path}()"
        for position, each in enumerate(inspect.signature(value).parameters.values()):
            where = "keyword" if each.kind == each.KEYWORD_ONLY else position
            default = (
                ""
                if each.default is each.empty
                else f" = {getattr(each.default, '__name__', each.default)!r}"
            )
            yield f"{path}({where}: {each.name}{default})"
    elif kinds := [each for each in (bool, int, float, str, list, tuple, dict) if isinstance(value, each)]:
        yield f"{path}: {kinds[0].__name__}"
    elif depth < 2 and type(value).__module__.startswith("podfit"):
        names = [name for name in dir(value) if not name.startswith("_")]
        for name in names:
            yield f"{path}.{name}"
            if name != "cluster" or not dataclasses.is_dataclass(value):
                yield from _of_value(f"{path}.{name}", getattr(value, name), depth + 1)


def _of_json(path, value):
    yield path if value is None else f"{path}: {type(value).__name__}"
    yield path
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _of_json(f"{path}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _of_json(f"{path}[]", each)


def _saved(name):
    """Returns an example's snapshot, with what the release read from it and answered."""
    with tempfile.TemporaryDirectory() as folder:
        pf.example(name).save(path := Path(folder, "cluster.json"))
        cluster, text = pf.load(path), path.read_text()
    pods = cluster.pods.select("pod", "state", "node").rows()
    answer = pf.check(cluster)
    return name, {"text": text, "pods": pods, "verdict": answer.verdict, "unplaced": answer.unplaced}


if __name__ == "__main__":
    record = {"facts": sorted(set(facts(results()))), "snapshots": dict(map(_saved, EXAMPLES))}
    RECORD.write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))
