"""Files and folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.model.words import listed
from podfit.read.reader import Reader
from podfit.read.text import STANDARD_INPUT, Text, blaming, label, read_utf8

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_KUBECTL_FAILURE = re.compile(
    rb"(error: \w+ |Error from server|Unable to connect to the server|The connection to the server).{0,200}"
)


def read_paths(*paths: str | os.PathLike[str], strict_kinds: bool = False) -> Store:
    """Files, folders of them, or `-` for standard input. Later objects are applied over earlier ones."""
    reader = Reader(strict_kinds=strict_kinds)
    for path in paths:
        if not os.fspath(path):
            raise InputError("A path is empty. Give a file, a folder, or - for standard input.")
        with blaming(label(path)):
            if path != STANDARD_INPUT and Path(path).expanduser().is_dir():
                _add_folder(reader, Path(path).expanduser())
            else:
                _add_file(reader, path)
    store = reader.store(map(label, paths))
    if not (reader.objects or reader.lists or store.gaps or strict_kinds):
        raise InputError(
            "has no node, pod or other object that scheduling reads.", file=listed(store.sources)
        )
    return store


def _text_of(path: str | os.PathLike[str]) -> Text:
    data = read_utf8(path)
    if failure := _KUBECTL_FAILURE.match(data):
        raise InputError(
            f"holds an error message from kubectl: {failure[0].decode(errors='replace').strip()}"
        )
    return data


def _add_file(reader: Reader, path: str | os.PathLike[str]) -> None:
    data = _text_of(path)
    if not re.search(rb"\S", data):
        raise InputError("is empty. Did the command that wrote it fail?")
    reader.add_text(data)


def _add_folder(reader: Reader, folder: Path) -> None:
    files = list(_manifests_in(folder, set()))
    if not files:
        raise InputError(f"has no file that ends in {listed(_SUFFIXES, joiner='or')}.")
    for file in files:
        with blaming(str(file)):
            if data := _text_of(file):
                reader.add_text(data, among_others=True)
            else:
                reader.gaps.append(f"{file.name} is empty. If its command failed, objects are missing.")


def _manifests_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """In order of name. Hidden entries are left out, such as Jupyter's old copies in .ipynb_checkpoints."""
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            if entry.name.lower().removesuffix(".gz").endswith(_SUFFIXES):
                yield entry
        elif entry.resolve() not in seen:
            yield from _manifests_in(entry, seen)
