"""Writing files so that a failure leaves the old one as it was."""

import os
import shutil
import uuid
from pathlib import Path

import msgspec

from podfit.model.errors import InputError
from podfit.model.store import Store


def save_store(store: Store, path: str | os.PathLike[str]) -> None:
    write_atomically(path, msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": list(store)}))


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Write all of `data` or nothing. A file that is replaced keeps its permissions, and a link its target."""
    target = Path(path).expanduser().resolve()
    partial = target.with_name(f".podfit-{uuid.uuid4().hex}.tmp")
    try:
        with partial.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, partial)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}.", file=str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
