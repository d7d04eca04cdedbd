"""A folder of files, not all of which need be Kubernetes objects.

A file that cannot be read is skipped, with a caveat, only where it shows no sign of objects that podfit reads.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from podfit.model import api
from podfit.model.caveats import Caveat, Weight
from podfit.model.errors import InputError
from podfit.model.words import listed, verb
from podfit.read import kinds
from podfit.read.bundles import Bundle, bundle_at
from podfit.read.json_text import looks_like_json
from podfit.read.reader import KindlessError, Reader
from podfit.read.text import MalformedError, Text, blaming, is_blank, read_dump
from podfit.read.yaml_text import RENDER_FIRST

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml")
_KIND = re.compile(rb"""\bkind["']?\s*:\s*["']?(\w+)""")
_POD_OR_NODE = re.compile(rb"""\bcontainers["']?\s*:\s*[\[-]|\ballocatable["']?\s*:""")
_LIST = re.compile(rb"""\bitems["']?\s*:\s*[\[-]""")
_NAME_OF_A_DUMP = re.compile(r"(?<![a-z])(pods?|nodes?|dump|snapshot)(?![a-z])")
_NAME_OF_PODS = re.compile(r"(?<![a-z])(pods|dump|snapshot)(?![a-z])[^/]*(/[^/]*)?$", re.IGNORECASE)
"""A file, or the folder that it is in, that is named as if it held pods."""
_NO_ERRORS = re.compile(rb"\s*(null|\[\s*\]|\{\s*\})?\s*")
_MASK = b"***HIDDEN***"
"""What troubleshoot.sh writes over secrets and addresses. YAML takes a value that begins so for an alias."""
_PLAIN_MASK = b"___HIDDEN___"
_ANY_MASK = re.compile(rb"[*_]{3}HIDDEN")

_EMPTY = Caveat(
    "missing-objects",
    "{files} {is_are} empty. If the command that writes such a file failed, objects are missing.",
)
_NO_OBJECTS = Caveat(
    "missing-objects",
    "podfit found no Kubernetes object in {files}, so the objects that belong there are missing.",
)
_OTHER_FORMAT = Caveat(
    "missing-objects",
    "podfit skipped {files}, which may hold pods or nodes. It reads only .json and .yaml files.",
)
_NOT_COLLECTED = Caveat(
    "missing-objects",
    "The collector reports errors in {files}, so objects of the kinds named there are missing.",
)
_REDACTED = Caveat(
    "redacted-names", "Names or labels in {files} are redacted, so different objects may be taken for one."
)
_KINDLESS = Caveat(
    "skipped-files",
    "podfit skipped {files}, where the objects do not say which kind they are.",
    Weight.DETAIL,
)
_MALFORMED = Caveat(
    "skipped-files",
    "podfit skipped {files}, which {is_are} not valid YAML or JSON and seem{s} to hold other kinds.",
    Weight.DETAIL,
)
_UNUSABLE = Caveat(
    "skipped-files",
    "podfit could not read {files}, where the bundle keeps kinds that podfit does not use.",
    Weight.DETAIL,
)
_OUTSIDE = Caveat(
    "skipped-files",
    "podfit skipped {files}, which {is_are} outside the bundle's folders of cluster objects.",
    Weight.DETAIL,
)
_WEIGHTIEST_FIRST = (
    *(_NOT_COLLECTED, _EMPTY, _NO_OBJECTS, _OTHER_FORMAT, _REDACTED),
    *(_KINDLESS, _MALFORMED, _UNUSABLE, _OUTSIDE),
)


def add_folder(reader: Reader, folder: Path, *, may_skip: bool) -> None:
    """Adds every file below the folder, and one caveat for each cause that left something out."""
    found = list(_files_below(folder, None, set()))
    if not any(_is_readable(file) for file, _ in found):
        raise InputError(f"has no file that ends in {listed(_SUFFIXES, joiner='or')}.")
    by_cause, by_bundle = defaultdict(list), defaultdict(list)
    for file, bundle in found:
        by_bundle[bundle].append(file)
        with blaming(str(file)):
            cause = _add_bundled(reader, file, bundle) if bundle else _add_loose(reader, file, may_skip)
        by_cause[cause].append(file.relative_to(bundle.root if bundle else folder).as_posix())
    namespaces = {obj.key for obj in reader.objects if isinstance(obj, api.Namespace)}
    for bundle, files in by_bundle.items():
        reader.gaps += bundle.omissions(files, namespaces) if bundle else ()
    for cause in _WEIGHTIEST_FIRST:
        if names := by_cause[cause]:
            forms = {"is_are": verb(len(names), "is", "are"), "s": verb(len(names), "s", "")}
            caveat = cause.format(files=listed(names), **forms)
            lacks_pods = caveat.code == "missing-objects" and any(map(_NAME_OF_PODS.search, names))
            reader.gaps.append(Caveat("missing-pods", caveat) if lacks_pods else caveat)


def _files_below(
    folder: Path, bundle: Bundle | None, seen: set[Path]
) -> Iterator[tuple[Path, Bundle | None]]:
    """Yields files in order of name, but no hidden ones, such as Jupyter's old copies in .ipynb_checkpoints."""
    seen.add(folder.resolve())
    bundle = bundle_at(folder) or bundle
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            if _is_readable(entry) or (
                not bundle and entry.name.lower().partition(".")[0] in ("pods", "nodes")
            ):
                yield entry, bundle
        elif entry.resolve() not in seen:
            yield from _files_below(entry, bundle, seen)


def _is_readable(file: Path) -> bool:
    return file.name.lower().removesuffix(".gz").endswith(_SUFFIXES)


def _add_bundled(reader: Reader, file: Path, bundle: Bundle) -> str | None:
    """Adds a file of a bundle, and returns the cause of what it leaves out, if anything."""
    place = bundle.place_of(file)
    if place is None:
        # The other folders hold logs and copies of files, such as the manifests of static pods.
        return _add_loose(reader, file, may_skip=True) if file.parent == bundle.root else _OUTSIDE
    if place.is_bulky:
        return None
    if place.is_error_report:
        return _NOT_COLLECTED if place.kind and not _NO_ERRORS.fullmatch(read_dump(file)) else None
    if place.kind:
        return _add_expected(reader, read_dump(file), place.kind)
    try:
        reader.add_text(read_dump(file), among_others=True)
    except InputError as error:
        return {KindlessError: _KINDLESS, MalformedError: _MALFORMED}.get(type(error), _UNUSABLE)
    return None


def _add_loose(reader: Reader, file: Path, may_skip: bool) -> str | None:
    """Adds a file that is in no bundle's layout, and returns the cause of what it leaves out, if anything."""
    if not _is_readable(file):
        return _OTHER_FORMAT
    data, stem = read_dump(file), file.name.lower().partition(".")[0]
    kind = kinds.kind_of_resource(stem) or kinds.kind_of_resource(file.parent.name.lower())
    if kind or is_blank(data) or _NAME_OF_A_DUMP.search(stem) or _shows_known_objects(data):
        return _add_expected(reader, data, kind)
    try:
        reader.add_text(data, among_others=True)
    except KindlessError:
        if not may_skip:
            raise
        return _KINDLESS
    except MalformedError as error:
        # A list may be cut off before its pods, and a template may stand for anything.
        if not may_skip or not _KIND.search(data) or _LIST.search(data) or RENDER_FIRST in error.problem:
            raise
        return _MALFORMED
    return None


def _shows_known_objects(data: Text) -> bool:
    known = {f"{kind.__name__}{ending}".encode() for kind in kinds.plurals() for ending in ("", "List")}
    named = (found[1] for found in _KIND.finditer(data))
    return any(name in known for name in named) or bool(_POD_OR_NODE.search(data))


def _add_expected(reader: Reader, data: Text, kind: type[api.Object] | None) -> str | None:
    """Adds a file that should hold objects which podfit reads, so that any fault in it is an error."""
    if is_blank(data):
        return _EMPTY
    before, ignored = len(reader.objects), reader.ignored
    redacted = data.find(_MASK) >= 0
    if redacted and not looks_like_json(data):
        data = bytes(data).replace(_MASK, _PLAIN_MASK)
    reader.add_text(data, among_others=True, implied=kind)
    if redacted and any(_ANY_MASK.search(msgspec.json.encode(obj)) for obj in reader.objects[before:]):
        return _REDACTED
    return _NO_OBJECTS if reader.ignored > ignored and len(reader.objects) == before else None
