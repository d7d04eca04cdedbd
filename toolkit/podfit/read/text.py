"""A file's content as UTF-8."""

import gzip
import io
import json
import mmap
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from podfit.model.errors import InputError, suggestion
from podfit.read import limits

STANDARD_INPUT = "-"
_CHUNK = 2**22
_MAPPED_FROM = 2**26
_KUBECTL_FAILURE = re.compile(
    rb"(error: \w+ |Error from server|Unable to connect to the server|The connection to the server).{0,200}"
)

Text = bytes | mmap.mmap


class MalformedError(InputError):
    """The text breaks the syntax of JSON or of YAML."""


def label(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


@contextmanager
def blaming(file: str | None) -> Iterator[None]:
    """Turns whatever goes wrong with the input inside this block into an InputError that names the file."""
    try:
        yield
    except InputError as error:
        error.file = error.file or file
        raise
    except UnicodeError:
        raise InputError("is not UTF-8 or UTF-16 text. Save it as UTF-8.", file=file) from None
    except RecursionError:
        raise InputError(limits.too_deep().problem, file=file) from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("the gzip data is cut off or damaged. Copy the file again.", file=file) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}.", file=file) from None


def read_utf8(path: str | os.PathLike[str]) -> Text:
    """Returns the text of a file or of standard input, gzipped or not. Call it inside `blaming`."""
    data = _bounded(sys.stdin.buffer) if path == STANDARD_INPUT else _content(Path(path).expanduser())
    if data[:2] == b"\x1f\x8b":
        most = max(limits.GZIP_FREE_BYTES, limits.GZIP_GROWTH * len(data))
        data = _bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), most, "a gzip file of its size, unpacked")
    encoding = json.detect_encoding(data[:4])
    return data if encoding == "utf-8" else str(data, encoding).encode()


def read_dump(path: str | os.PathLike[str]) -> Text:
    """Returns the text of a file that should hold objects, and refuses what is often saved in their place."""
    data = read_utf8(path)
    if failure := _KUBECTL_FAILURE.match(data):
        raise InputError(
            f"holds an error message from kubectl: {failure[0].decode(errors='replace').strip()}"
        )
    if data[257:263] in (b"ustar\0", b"ustar ") and b"\0" in data[:257]:
        raise InputError("is a tar archive. Unpack it, and give its folder.")
    return data


def is_blank(data: Text) -> bool:
    return not re.search(rb"\S", data)


def _content(path: Path) -> Text:
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a name that is too long.
        hint = suggestion(path.name, (each.name for each in path.parent.glob("*")))
        raise InputError(f"no such file or folder.{hint if hint.endswith('?') else ''}")
    size = path.stat().st_size
    limits.check_bytes(size, limits.FILE_BYTES, "a file")
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > _MAPPED_FROM else _bounded(file)


def release(data: Text) -> None:
    """Lets the system take back the pages of a mapped file. They come again from its cache if needed."""
    if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        data.madvise(mmap.MADV_DONTNEED)


def _bounded(file: BinaryIO | gzip.GzipFile, most: int | None = None, what: str = "a file") -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        limits.check_bytes(content.tell(), min(most or limits.FILE_BYTES, limits.FILE_BYTES), what)
    return content.getvalue()
