"""The paths that a user names, read into one store."""

import os
from pathlib import Path

from podfit.model import api
from podfit.model.caveats import Caveat
from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.read.folders import add_folder
from podfit.read.reader import Reader
from podfit.read.text import STANDARD_INPUT, blaming, is_blank, label, read_dump


def read_paths(*paths: str | os.PathLike[str], applied_in: str | None = None) -> Store:
    """Reads files, folders, or standard input for `-`. Later objects are applied over earlier ones."""
    reader = Reader(applied_in=applied_in)
    of_folders: list[Caveat] = []
    has_dump_of_pods = False
    for path in paths:
        objects, gaps = len(reader.objects), len(reader.gaps)
        if not os.fspath(path):
            raise InputError("A path is empty. Give a file, a folder, or - for standard input.")
        with blaming(label(path)):
            if path != STANDARD_INPUT and Path(path).expanduser().is_dir():
                add_folder(reader, Path(path).expanduser(), may_skip=not applied_in)
                of_folders += reader.gaps[gaps:]
            elif is_blank(data := read_dump(path)):
                # Helm renders a chart with no objects as one empty line, and prints nothing if it fails.
                if not (applied_in and len(data)):
                    raise InputError("is empty. Did the command that wrote it fail?")
            else:
                reader.add_text(data)
                has_dump_of_pods |= any(
                    type(o) is api.Pod and o.metadata.uid for o in reader.objects[objects:]
                )
    if has_dump_of_pods:
        # It was given to make up for the pods that a bundle lacks.
        doubted = [gap for gap in of_folders if gap.code == "missing-pods"]
        reader.gaps = [Caveat("partial-dump", gap) if gap in doubted else gap for gap in reader.gaps]
    store = reader.store(map(label, paths))
    if not (reader.objects or reader.lists or store.gaps or applied_in):
        raise InputError(
            "has no node, pod or other object that scheduling reads.", file=listed(store.sources)
        )
    return store
