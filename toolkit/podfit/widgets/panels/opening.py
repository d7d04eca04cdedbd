"""Where a cluster comes from: an upload, a path on the server, or an example."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from markupsafe import Markup

from podfit.cluster.cluster import Cluster
from podfit.cluster.loading import example, example_names, loaded
from podfit.model.errors import InputError
from podfit.widgets import saved
from podfit.widgets.history import Study
from podfit.widgets.page import Page, hint, tag
from podfit.widgets.panels.panel import Panel
from podfit.widgets.session import Session
from podfit.widgets.transfer import Received, Upload

OPENING = "Opening"
"""The panel takes the place of a tab, under this name."""
_PATH, _ONTO = "Or a path on the server", "Try saved scenarios on the cluster that is open"
_STORIES = {
    "gpu-cluster": "Two pods are pending, and taints are in their way.",
    "alternatives": "Everything fits, but only if one pod passes up its first choice of GPU.",
    "fragmented": "Enough GPUs are free, but not on one node.",
    "packed": "Half-empty nodes: see which can be drained.",
    "nominations": "Pods that are nominated to the wrong nodes.",
    "training": "Training jobs that start as groups, and wait in Kueue's queues.",
}


class Opening(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._back = page.tab
        self._upload = Upload(session, page, self._uploaded)

    def toggle(self) -> None:
        if self.page.tab == OPENING:
            self.page.tab = self._back
        else:
            self._back, self.page.tab = self.page.tab, OPENING

    def close(self) -> None:
        self._upload.drop()

    def draw(self) -> Markup:
        page, is_open = self.page, self.session.history.now is not None
        own = tag(
            "section.card.column",
            tag("b", "Your cluster"),
            hint("What kubectl get -o yaml or -o json wrote, gzipped or not, or a file of saved scenarios."),
            tag("div", self._upload.button("Upload files…", ".primary")),
            tag("div.form.row", page.text(_PATH, "dump.yaml"), page.button("Open", self._typed)),
            is_open and page.tick(_ONTO),
            is_open and hint("Your scenarios and edits are kept, and tried on the cluster that you open."),
        )
        examples = [
            tag("div.example", page.button(name, partial(self._example, name)), hint(_STORIES.get(name, "")))
            for name in sorted(example_names(), key=lambda name: name != "gpu-cluster")
        ]
        return tag("div.opening", own, tag("section.card.column", tag("b", "A synthetic example"), examples))

    def _example(self, name: str) -> None:
        self._open(lambda: Study.of(example(name)))

    def _typed(self) -> None:
        path, read = self.page.typed(_PATH), self._reader()
        if not path:
            raise InputError("Type the path of a file or a folder.")
        # Through Path, "-" is a file's name: a kernel has no standard input to read.
        self._open(lambda: read([Path(path)]))

    def _uploaded(self, received: Received) -> None:
        read = partial(self._reader(), plain=received.plain)
        self._open(lambda: received.read(read))

    def _reader(self) -> Callable[..., Study]:
        now = self.session.history.now
        present = now.what_if.baseline if now else None
        return partial(_read, onto=present if self.page.values[_ONTO] else None, present=present)

    def _open(self, read: Callable[[], Study]) -> None:
        session, earlier = self.session, self.session.history.now

        def work() -> tuple[Study, Study]:
            study = read()
            return study, earlier.carried_to(study).rebased() if earlier else study

        def opened(studies: tuple[Study, Study]) -> None:
            if self.page.tab == OPENING:
                self.toggle()
            session.adopt(studies[1])
            if studies[0].scenarios:
                session.saved = studies[0]

        session.file("Reading", work, opened)


def _read(
    paths: Sequence[Path], onto: Cluster | None, present: Cluster | None, plain: Callable[[str], str] = str
) -> Study:
    try:
        return Study.of(loaded(paths, plain))
    except InputError:
        if not any(map(saved.is_saved, paths)):
            raise
        if len(paths) > 1:
            raise InputError("A file of scenarios has its own cluster. Open it alone.") from None
        return saved.read_study(paths[0], onto, present)
