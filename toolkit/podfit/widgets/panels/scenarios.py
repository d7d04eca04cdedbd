"""Named scenarios, side by side."""

from functools import partial

from podfit.model.clock import CancelledError
from podfit.model.errors import InputError
from podfit.model.words import counted
from podfit.views.answer import badge_of
from podfit.widgets import saved
from podfit.widgets.controls import Action, Row, Rows, box, hint, html, labelled, text_box
from podfit.widgets.history import Study, WhatIf
from podfit.widgets.panels.comparison import Column, comparison_html, figures_of
from podfit.widgets.panels.panel import Panel
from podfit.widgets.panels.saving import Saving
from podfit.widgets.session import Session, notice_of
from podfit.widgets.solving import Scope

_BASELINE, _CURRENT = "Baseline", "This what-if"


class Scenarios(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._name = text_box("such as: lose zone-a")
        self._rows = Rows("lines", session.handler(self._act))
        self._table = html("comparison")
        self._columns: dict[tuple[object, Scope], Column] = {}
        self.saving = Saving(session, "scenarios", lambda: "podfit-scenarios.json", self._content)
        self.widget = box(
            "column",
            box(
                "row",
                labelled("Name this what-if", self._name, "wide"),
                self.button("Keep", self._keep, primary=True),
            ),
            self._table,
            self._rows,
            self.saving.widget,
            hint("The file holds the scenarios, this what-if and the baseline. Open… at the top loads it."),
        )

    def refresh(self) -> None:
        study, scope = self.session.study, self.session.scope
        actions = [Action("Go on from this scenario", "Edit"), Action("Delete this scenario", "Delete")]
        self._rows.show(
            Row(name, [name, counted(len(each.edits), "edit")], actions)
            for name, each in study.scenarios.items()
        )
        shown = [(_BASELINE, study.what_if.before(0)), *study.scenarios.items()]
        if all(each.calls != study.what_if.calls for _, each in shown):
            shown.append((_CURRENT, study.what_if))
        keys = [(each.cluster, scope) for _, each in shown]
        self._columns = {key: self._columns[key] for key in keys if key in self._columns}
        missing = [(name, each) for name, each in shown if (each.cluster, scope) not in self._columns]
        if missing and not (self.session.solving.current or self.session.is_cancelled):
            name, what_if = missing[0]
            work = partial(self._column, what_if, scope)
            self.session.ask(
                f"Solving {name}", work, partial(self._columns.__setitem__, (what_if.cluster, scope))
            )
        waiting = Column(note="Solving…" if self.session.solving.current else "Not solved.")
        columns = [self._columns.get(key, waiting) for key in keys]
        self._table.value = comparison_html(
            [(name, each.edits, column) for (name, each), column in zip(shown, columns, strict=True)]
        )

    def _column(self, what_if: WhatIf, scope: Scope) -> Column:
        try:
            outcome = self.session.solver.outcome(what_if.cluster, what_if.baseline, scope)
        except CancelledError:
            raise
        except Exception as error:  # noqa: BLE001 - It costs this column only.
            return Column(note=notice_of(error).text)
        return Column(badge_of(outcome.check), figures_of(outcome))

    def _keep(self) -> None:
        name, study = " ".join(self._name.value.split()), self.session.study
        if not name:
            raise InputError("Give the scenario a name.")
        if name in (_BASELINE, _CURRENT, *study.scenarios):
            raise InputError(f"The name {name!r} is taken. Choose another, or delete that scenario first.")
        study.scenarios[name] = study.what_if
        self._name.value = ""

    def _act(self, action: str, name: str) -> None:
        scenarios = self.session.study.scenarios
        if action == "Delete this scenario":
            del scenarios[name]
        else:
            self.session.go(scenarios[name])

    def _content(self, _name: str) -> "partial[bytes]":
        study = self.session.study
        return partial(saved.encoded, Study(study.what_if, dict(study.scenarios)))
