"""Named scenarios, side by side."""

from functools import partial

from markupsafe import Markup

from podfit.cluster.cluster import Cluster
from podfit.edits.changes import supposition
from podfit.model.errors import InputError
from podfit.views.answer import badge_of, clusters_of
from podfit.views.rewording import without_python
from podfit.widgets import saved
from podfit.widgets.history import Scenario, WhatIf
from podfit.widgets.page import Page, hint, prose, table, tag
from podfit.widgets.panels.panel import Panel, badge
from podfit.widgets.panels.saving import Content, saving
from podfit.widgets.session import Session
from podfit.widgets.solving import Scope, Solver, known_part, pods_in_words

_NAME, _BASELINE, _CURRENT = "Name this what-if", "Baseline", "This what-if"
_MOST_EDITS, _MOST_PROBLEMS = 6, 3
_UNSAVED = "The scenarios are not in a file yet, and would go with the kernel."
_ABOUT_FILE = "The file holds the scenarios, this what-if and the baseline. Open… at the top loads it."


class Scenarios(Panel):
    def __init__(self, session: Session, page: Page) -> None:
        super().__init__(session, page)
        self._solved: dict[tuple[Cluster, Scope], dict[str, object]] = {}

    def draw(self) -> Markup:
        session, page, study = self.session, self.page, self.session.study
        baseline = WhatIf((study.what_if.baseline,), pods=study.what_if.pods)
        shown = [(_BASELINE, Scenario.of(baseline)), *study.scenarios.items()]
        if not any(each.is_like(study.what_if) for _, each in shown):
            shown.append((_CURRENT, Scenario.of(study.what_if)))
        keys = {self._key(each) for _, each in shown}
        self._solved = {key: figures for key, figures in self._solved.items() if key in keys}
        columns = [
            self._column(f"Solving column {at} of {len(shown)}", each)
            for at, (_, each) in enumerate(shown, 1)
        ]
        titles = dict.fromkeys(["Verdict", *(title for column in columns for title in column)])
        rows = [[title, *(column.get(title, "") for column in columns)] for title in titles]
        buttons = [each is study.scenarios.get(name) and self._buttons(name, each) for name, each in shown]
        return tag(
            "div.column",
            tag(
                "div.form.row",
                page.text(_NAME, "such as: lose zone-a"),
                page.button("Keep", self._keep, ".primary"),
            ),
            tag("div.comparison", table(["", *(name for name, _ in shown)], [["", *buttons], *rows])),
            saving(session, page, "scenarios", "podfit-scenarios.json", self._content),
            hint(f"{_UNSAVED} " * session.has_unsaved_scenarios + _ABOUT_FILE),
        )

    def _key(self, scenario: Scenario) -> tuple[Cluster, Scope]:
        return scenario.what_if.cluster, Scope(scenario.pods, self.session.timeout)

    def _column(self, label: str, scenario: Scenario) -> dict[str, object]:
        session, key = self.session, self._key(scenario)
        if scenario.problems:
            problems = [tag("p", prose(each)) for each in scenario.problems[:_MOST_PROBLEMS]]
            more = len(scenario.problems) - len(problems)
            problems += [tag("p", f"And {more:,} more.")] * bool(more)
            return {"Supposes": problems, "Verdict": tag("b.lapsed", "Does not apply")}
        column: dict[str, object] = {
            "Supposes": supposition(scenario.what_if.edits, most=_MOST_EDITS) or "No edit",
            "Pods to place": pods_in_words(scenario.pods) or "all pending",
        }
        if key not in self._solved:
            if session.outcome is None:
                return column | {"Verdict": self.awaited()}
            asked = session.asked(label, partial(_figures, session.solver, scenario.what_if, key[1]), key)
            if asked.result is None:
                return column | {"Verdict": self.awaited(asked)}
            self._solved[key] = asked.result
        return column | self._solved[key]

    def _buttons(self, name: str, scenario: Scenario) -> Markup:
        session, page = self.session, self.page
        opening = "Open what applies" if scenario.problems else "Open"
        is_open = scenario.is_like(session.what_if)
        return tag(
            "div.row",
            page.button(opening, None if is_open else partial(self._open, name), key=f"Open {name}"),
            page.button(
                "Save over", None if is_open else partial(session.keep, name), key=f"Save over {name}"
            ),
            page.button("Delete", partial(session.delete, name), key=f"Delete {name}"),
        )

    def _open(self, name: str) -> None:
        self.session.go(self.session.study.scenarios[name].what_if)
        self.page.values[_NAME] = name

    def _keep(self) -> None:
        name = " ".join(self.page.values[_NAME].split())
        if not name:
            raise InputError("Give the scenario a name.")
        if name in (_BASELINE, _CURRENT):
            raise InputError(f"The name {name!r} is taken. Choose another.")
        self.session.keep(name)
        self.page.values[_NAME] = ""

    def _content(self, _name: str) -> Content:
        study = self.session.study
        return Content(partial(saved.encoded, study), partial(setattr, self.session, "saved", study))


def _figures(solver: Solver, what_if: WhatIf, scope: Scope) -> dict[str, object]:
    if not what_if.calls:
        scope = known_part(scope, solver.own(what_if.baseline))
        if scope.pods == []:
            return {"Verdict": "It has none of these pods"}
    answer, moves = solver.outcome(what_if.cluster, what_if.baseline, scope)
    nodes = clusters_of(answer)[0].nodes
    usable = nodes.filter(cordoned=False)
    is_proved = len(answer.placements) == answer.upper_bound
    return {
        "Verdict": tag(
            "span", badge(badge_of(answer)), title=without_python(answer.summary).replace("`", "")
        ),
        "Pods to place": pods_in_words(scope.pods) or "all pending",
        "Pods placed": f"{'' if is_proved else 'at least '}{len(answer.placements):,}",
        "Pods with no place": f"{'' if is_proved else 'at most '}{len(answer.unplaced):,}",
        "Newly stranded": "" if moves is None else f"{len(moves.stranded):,}",
        "Pods that move": "" if moves is None else f"{len(moves.moved):,}",
        "Nodes not cordoned": f"{len(usable):,} of {len(nodes):,}",
        "GPUs on them": f"{usable['gpus'].sum():,}",
        "Caveats": f"{len(answer.caveats):,}",
    }
