"""Files and folders."""

import os
from pathlib import Path

from podfit.model.store import Store
from podfit.read.merge import applied
from podfit.read.objects import read_text


def read_paths(*paths: str | os.PathLike[str], strict_kinds: bool = False) -> Store:
    store = Store(sources=tuple(map(str, paths)))
    for path in map(Path, paths):
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.suffix in (".json", ".yaml", ".yml"):
                store = applied(store, read_text(file.read_text()))
    return store
