"""Files to and from the browser, which may be on another machine than the kernel."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import traitlets

from podfit.model.errors import InputError
from podfit.read import limits
from podfit.widgets.controls import Scripted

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


class Upload(Scripted):
    """A button that sends files in pieces: Jupyter's server drops a connection that carries over 10 MB at once."""

    description = traitlets.Unicode().tag(sync=True)

    def __init__(
        self, description: str, take: Callable[[Received], None], fail: Callable[[str], None]
    ) -> None:
        super().__init__("upload", description=description)
        self._take, self._fail = take, fail
        self._received: Received | None = None

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        if message["isFirst"]:
            self.drop()
            self._received = Received()
        if received := self._received:
            try:
                received.add(message["file"], message["name"], buffers[0] if buffers else b"")
            except (OSError, InputError) as error:
                self.drop()
                self._fail(f"{message['name']} cannot be uploaded: {getattr(error, 'strerror', error)}")
            if self._received and message["isLast"]:
                self._received = None
                self._take(received)
        self.send({"goOn": self._received is not None})

    def drop(self) -> None:
        if self._received:
            self._received.drop()
        self._received = None


Deliver = Callable[[str, bytes], None]
"""Takes a file's name and its content."""


class Download(Scripted):
    """A download button. A click calls `make` with a callback, to which it passes the file once that is ready."""

    description = traitlets.Unicode().tag(sync=True)

    def __init__(self, description: str, make: Callable[[Deliver], None]) -> None:
        super().__init__("download", description=description)
        self._make = make

    def receive(self, message: Any, buffers: Sequence[memoryview] = ()) -> None:
        # The notebook may be open in several windows, and only the one that asked is to get the file.
        self._make(lambda name, data: self.send({"asker": message["asker"], "name": name}, [data]))
