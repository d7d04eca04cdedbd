"""A changed manifest, and whether it rolls out."""

from markupsafe import Markup

from podfit.model.errors import InputError
from podfit.model.store import Store
from podfit.questions.rollout.question import rollout
from podfit.read.files import read_paths
from podfit.read.objects import read_text
from podfit.widgets import edits
from podfit.widgets.page import Page, hint, tag
from podfit.widgets.panels.panel import Panel
from podfit.widgets.session import Session
from podfit.widgets.transfer import Received, Upload

_MANIFEST, _NAMESPACE = "Manifest", "Namespace"
_PLACEHOLDER = "Paste the changed YAML or JSON, such as what helm template prints."


class Rolling(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._upload = Upload(session, page, self._uploaded)

    def draw(self) -> Markup:
        page = self.page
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
        return tag("div.split", form, tag("div.main.scroll", self._answer()))

    def close(self) -> None:
        self._upload.drop()

    def _answer(self) -> list[object]:
        session = self.session
        if session.outcome is None:
            return [self.awaited()]
        asked = self.ask("Following the rollouts", rollout)
        if (shown := asked.result) is None:
            return [self.awaited(asked)]
        calls = list(edits.relaxing(shown.answer))
        relax = self.page.button(
            "Apply that setting", lambda: session.edit(session.what_if.after(calls)), ".primary"
        )
        is_applied = any(change.call.method == "apply" for change in session.cluster.changes)
        about = hint("Until you apply a manifest, this is about the rollouts that are under way.")
        return [not is_applied and about, shown.headline, calls and tag("p", relax), shown.whole]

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
