"""Clusters from files, from dictionaries and from the bundled examples."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from podfit.cluster.cluster import Cluster, from_store, snapshot_of
from podfit.cluster.collector import collecting_once
from podfit.model.errors import InputError, suggestion
from podfit.model.store import Store
from podfit.read.files import read_paths
from podfit.read.objects import read_objects
from podfit.read.shipped import shipped_folder
from podfit.rules.census import Census
from podfit.workloads.caveats.partial_dump import missing_pods
from podfit.workloads.family import pods_by_owner

_EXAMPLES = shipped_folder("data")

FilePath = str | os.PathLike[str]


def load(*paths: FilePath | Iterable[FilePath]) -> Cluster:
    """Reads a cluster from YAML or JSON files, folders of them, support bundles or must-gather folders.

    Later files are applied over earlier ones, so give the dump first and your own manifests after it.

    >>> import podfit as pf
    >>> pf.example("gpu-cluster").save("cluster.json")
    >>> "l4-a1" in pf.load("cluster.json").nodes["node"]
    True
    """
    flat = [one for each in paths for one in _several(each)]
    if not flat:
        raise InputError("Give at least one file or folder, as in load('dump.yaml').")
    return loaded(flat)


def loaded(paths: Iterable[FilePath], source_name: Callable[[str], str] = str) -> Cluster:
    """Returns the cluster in these files. `source_name` gives the name under which each is recorded."""
    with collecting_once():
        store = read_paths(*paths)
        gaps = tuple(dict.fromkeys([*store.gaps, *missing_pods(store)]))
        return indexed(replace(store, gaps=gaps, sources=tuple(map(source_name, store.sources))))


def indexed(store: Store) -> Cluster:
    """Returns the cluster with its pods indexed, which is a hundredth of loading and half of a first `fit`."""
    cluster = from_store(store)
    for index in (Census, pods_by_owner):
        snapshot_of(cluster).derive(index)
    return cluster


def _several(paths: FilePath | Iterable[FilePath]) -> list[FilePath]:
    given = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
    for path in given:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"load takes paths, not a {type(path).__name__}. from_objects takes dictionaries."
            )
    return given


def from_objects(objects: Iterable[Mapping[str, Any]] | Mapping[str, Any]) -> Cluster:
    """Makes a cluster from Kubernetes manifests given as dictionaries.

    >>> import podfit as pf
    >>> node = {"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"cpu": 8, "pods": 110}}}
    >>> pf.from_objects([node]).nodes["node"].to_list()
    ['a']
    """
    with collecting_once():
        return indexed(read_objects(objects))


def example_names() -> list[str]:
    return sorted(path.stem for path in _EXAMPLES.glob("*.yaml"))


def example(name: str = "gpu-cluster") -> Cluster:
    """Returns a bundled synthetic cluster: `gpu-cluster`, `alternatives`, `packed`, `nominations`, `training` or
    `fragmented`.

    >>> import podfit as pf
    >>> "pending" in pf.example("gpu-cluster").pods["state"]
    True
    """
    names = example_names()
    if name not in names:
        raise InputError(f"There is no example {name!r}.{suggestion('', names)}")
    store = read_paths(_EXAMPLES / f"{name}.yaml")
    return from_store(replace(store, sources=(f"the synthetic example {name}",)))
