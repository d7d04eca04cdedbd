"""Uploads, which come in pieces: Jupyter's server drops a connection that carries over 10 MB at once."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.read import limits
from podfit.widgets.page import Page
from podfit.widgets.session import Notice, Session

Result = TypeVar("Result")


class Received:
    """The files of one upload, in a private folder that goes when they have been read or are dropped."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="podfit-upload-")
        self.paths: dict[int, Path] = {}

    def add(self, index: int, name: str, data: bytes | memoryview) -> None:
        own = Path(self._folder.name, str(int(index)))
        own.mkdir(exist_ok=True)
        path = self.paths.setdefault(index, own / Path(name).name)
        with path.open("ab") as file:
            file.write(data)
            limits.check_bytes(file.tell(), limits.FILE_BYTES, "a file")

    def read(self, reader: Callable[[list[Path]], Result]) -> Result:
        """Reads the uploaded files. Errors give the files' names as the user knows them."""
        try:
            return reader(list(self.paths.values()))
        except InputError as error:
            error.file = error.file and self.plain(error.file)
            raise
        finally:
            self.drop()

    def plain(self, text: str) -> str:
        return re.sub(rf"{re.escape(self._folder.name)}[/\\]\d+[/\\]", "", text)

    def drop(self) -> None:
        self._folder.cleanup()


class Upload:
    """A button that uploads files. `take` gets them when the last piece has come."""

    def __init__(self, session: Session, page: Page, take: Callable[[Received], None]) -> None:
        self._session, self._page, self._take = session, page, take
        self._received: Received | None = None

    def button(self, text: str, style: str = "") -> Markup:
        return self._page.button(text, self._piece, style, data_upload=True)

    def _piece(self) -> None:
        piece = self._page.message
        if piece["isFirst"]:
            self.drop()
            self._received = Received()
        if (received := self._received) is None:
            return
        try:
            received.add(piece["file"], piece["name"], piece["buffers"][0] if piece["buffers"] else b"")
        except (OSError, InputError) as error:
            self.drop()
            raise InputError(
                f"{piece['name']} cannot be uploaded: {getattr(error, 'strerror', error)}"
            ) from None
        if piece["isLast"]:
            self._received = None
            self._take(received)
        else:
            self._session.notice = Notice("done", f"Uploading… {piece['share']:.0%}")

    def drop(self) -> None:
        if self._received:
            self._received.drop()
        self._received = None
