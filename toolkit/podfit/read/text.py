"""A file's content as UTF-8."""

import gzip
import io
import json
import os
import sys
import zlib
from pathlib import Path
from typing import BinaryIO

from podfit.model.errors import InputError, suggestion
from podfit.read import limits

STANDARD_INPUT = "-"
_CHUNK = 2**22


def label(path: str | os.PathLike[str]) -> str:
    return "standard input" if path == STANDARD_INPUT else os.fspath(path)


def read_utf8(path: str | os.PathLike[str]) -> bytes:
    """The text of a file or of standard input, gzipped or not."""
    try:
        if path == STANDARD_INPUT:
            return _utf8(_unpacked(sys.stdin.buffer))
        with Path(path).expanduser().open("rb") as file:
            return _utf8(_unpacked(file))
    except FileNotFoundError:
        problem = f"no such file or folder.{_similar(Path(path).expanduser())}"
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problem = "the gzip data is cut off or damaged. Copy the file again."
    except OSError as error:
        problem = f"cannot be read: {error.strerror}."
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        problem = f"line {line} is not UTF-8 or UTF-16 text. Save the file as UTF-8."
    except InputError as error:
        problem = error.problem
    raise InputError(problem, file=label(path))


def _unpacked(file: BinaryIO) -> bytes:
    data = _bounded(file)
    return _bounded(gzip.GzipFile(fileobj=io.BytesIO(data))) if data.startswith(b"\x1f\x8b") else data


def _bounded(file: BinaryIO | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    while chunk := file.read(_CHUNK):
        content.write(chunk)
        limits.check_bytes(content.tell(), limits.FILE_BYTES, "a file")
    return content.getvalue()


def _utf8(data: bytes) -> bytes:
    return data.decode(json.detect_encoding(data)).encode()


def _similar(path: Path) -> str:
    hint = suggestion(path.name, (each.name for each in path.parent.glob("*")))
    return hint if hint.endswith("?") else ""
