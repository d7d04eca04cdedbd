"""A changed manifest, and whether it rolls out."""

from functools import partial

from markupsafe import Markup

from podfit.edits.changes import unpatched_by
from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.questions.rollout.question import Rollout, rollout
from podfit.read.files import read_paths
from podfit.read.objects import read_text
from podfit.widgets import edits
from podfit.widgets.page import Page, hint, tag
from podfit.widgets.panels.panel import Panel, Shown
from podfit.widgets.panels.viewer import Viewer
from podfit.widgets.session import Session
from podfit.widgets.transfer import Received, Upload

_MANIFEST, _NAMESPACE = "Manifest", "Namespace"
_PLACEHOLDER = "Paste the changed YAML or JSON, such as what helm template prints."
_UNAPPLIED = "This manifest is not applied yet, so no answer takes it into account."


class Rolling(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._upload = Upload(session, page, self._uploaded)
        self._viewer = Viewer(session, page, "rollout")
        self._opened: Shown | None = None

    def draw(self) -> Markup:
        page, shown = self.page, self._opened
        if shown and any(shown is each for each in self.session.results(Shown)):
            back = page.button("← The manifest", partial(setattr, self, "_opened", None))
            top = tag("div.row", back, tag("div.grow.headline", shown.headline))
            return tag("div.column.fill", top, self._viewer.of_answer(shown))
        # The browser drops the first line break of a text area.
        text = "\n" + page.values[_MANIFEST]
        form = tag(
            "div.column.manifest",
            tag("textarea", text, name=_MANIFEST, aria_label=_MANIFEST, placeholder=_PLACEHOLDER, wrap="off"),
            page.text(_NAMESPACE, "for objects that name none"),
            tag(
                "div.row",
                page.button("Apply the manifest", self._pasted, ".primary"),
                self._upload.button("Upload one…"),
            ),
        )
        return tag("div.split", form, tag("div.main.scroll", tag("p.unapplied", _UNAPPLIED), self._answer()))

    def close(self) -> None:
        self._upload.drop()

    def _answer(self) -> list[object]:
        session = self.session
        if session.outcome is None:
            return [self.awaited()]
        asked = self.ask("Following the rollouts", rollout)
        if (shown := asked.result) is None:
            return [self.awaited(asked)]
        is_applied = any(
            each.call.method == "apply" or unpatched_by(each) for each in session.cluster.changes
        )
        if not is_applied and is_idle(shown.answer):
            return [
                hint(
                    "No rollout is under way. Apply a changed manifest to see whether it rolls out or stalls."
                )
            ]
        calls = list(edits.relaxing(shown.answer))
        relax = self.page.button(
            "Apply that setting", lambda: session.edit(session.what_if.after(calls)), ".primary"
        )
        about = hint("Until you apply a manifest, this is about the rollouts that are under way.")
        charts = self.page.button("Show the charts", partial(setattr, self, "_opened", shown))
        buttons = tag("p.row", calls and relax, shown.pictures and charts)
        return [not is_applied and about, shown.headline, buttons, shown.whole]

    def _pasted(self) -> None:
        if not self.page.typed(_MANIFEST):
            raise InputError("Paste a manifest, or upload one.")
        if self._apply(
            read_text(self.page.values[_MANIFEST], applied_in=self.page.typed(_NAMESPACE) or "default")
        ):
            self.page.values[_MANIFEST] = ""

    def _uploaded(self, received: Received) -> None:
        namespace = self.page.typed(_NAMESPACE) or "default"
        self.session.file(
            "Reading",
            lambda: received.read(lambda paths: read_paths(*paths, applied_in=namespace)),
            self._apply,
        )

    def _apply(self, manifests: Store) -> bool:
        call = edits.applying(manifests, self.page.typed(_NAMESPACE) or None)
        return self.session.edit(self.session.what_if.after([call]))


def is_idle(answer: object) -> bool:
    """Returns whether this is an answer about rollouts that has none to follow, and so is no good news."""
    return isinstance(answer, Rollout) and answer.workloads.is_empty() and answer.verdict == "feasible"
