"""Files that are written so that a failure leaves the old one as it was."""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from podfit.model.errors import InputError


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Writes all of `data` or nothing. A replaced file keeps its permissions, and a link keeps its target."""
    target = Path(path).expanduser().resolve()
    if os.path.lexists(target) and not target.is_file():
        raise InputError("cannot be written: it is a folder or a device, not a file.", file=str(path))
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
        with suppress(OSError):
            partial.unlink()
