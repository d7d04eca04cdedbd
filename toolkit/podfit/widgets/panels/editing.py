"""The form in which edits are made, and the chips of those made so far."""

from contextlib import suppress
from functools import partial

from markupsafe import Markup

from podfit.edits.changes import Changes, supposition
from podfit.model.errors import InputError
from podfit.widgets import switches
from podfit.widgets.forms import FIELDS, FORMS, Field, Form
from podfit.widgets.page import Action, tag
from podfit.widgets.panels.panel import Panel
from podfit.workloads.lookup import find_workload

_ACTION, _REPLICAS = "What if I", "Replicas"


class Editing(Panel):
    def draw(self) -> Markup:
        page, what_if = self.page, self.session.what_if
        action = page.select(_ACTION, list(FORMS), lambda: None)
        form = FORMS[page.values[_ACTION]]
        if form.tab:
            submit = page.link(form.tab, form.button, ".primary")
        else:
            submit = page.button(
                form.button, partial(self._edit, form), ".primary", f"Make the edit {form.button}"
            )
        fields = [self._field(form, FIELDS[name]) for name in form.fields]
        about = tag("p.hint", form.about, title=form.about)
        chips = [self._chip(what_if.edits, index) for index in range(len(what_if.calls))]
        return tag(
            "section.editing",
            tag("div.form.row", action, fields, form.button and submit, about),
            "ranked" in form.fields and tag("div.ranks.row", self._ranks()),
            tag("div.chips", chips),
        )

    def _field(self, form: Form, field: Field) -> Markup:
        page, label = self.page, field.label
        if field.options:
            return page.select(label, field.options)
        if field.offers is None:
            if label not in page.values:
                page.values[label] = field.placeholder
            return page.number(label, field.placeholder)
        offered = self.session.snapshot.derive(field.offers)
        placeholder = field.placeholder if offered or field.takes_new else "this cluster has none"
        changed: dict[Field, Action] = {
            FIELDS["scaled"]: self._suggest_replicas,
            FIELDS["ranked"]: self._rankings,
            FIELDS["taint"]: partial(self._split_effect, form),
        }
        return page.text(label, placeholder, offered, changed.get(field), data_new=field.takes_new)

    def _chip(self, edits: Changes, index: int) -> Markup:
        text, session = supposition(edits[index : index + 1]).removeprefix("If "), self.session
        take_out = self.page.button(
            "\N{MULTIPLICATION X}",
            lambda: session.go(session.what_if.without(index)),
            ".plain",
            f"Take out {index}: {text}",
            aria_label="Take this edit out",
        )
        return tag("div.chip", tag("span", text, title=edits[index].sentence), take_out)

    def _value(self, field: Field) -> object:
        text = self.page.typed(field.label)
        if not text and field.lack:
            raise InputError(field.lack)
        if field.offers is None:
            return text if field.options else self.page.count(field.label)
        return text and field.meant(text, self.session.snapshot)

    def _edit(self, form: Form) -> None:
        values = [self._value(FIELDS[name]) for name in form.fields]
        if form.edit:
            self.session.edit(self.session.what_if.then(form.edit(self.session.cluster, *values)))

    def _suggest_replicas(self) -> None:
        self.page.values[_REPLICAS] = ""
        if self.page.typed(FIELDS["scaled"].label):
            size = find_workload(self.session.snapshot, str(self._value(FIELDS["scaled"]))).size
            self.page.values[_REPLICAS] = "" if size is None else str(size)

    def _split_effect(self, form: Form) -> None:
        """A taint that is picked or typed with its effect sets the menu of effects."""
        taint, menu, values = FIELDS["taint"].label, FIELDS[form.fields[-1]], self.page.values
        pair, _, effect = self.page.typed(taint).rpartition(":")
        for option in menu.options:
            if pair and option.lower() == effect.lower():
                values[taint], values[menu.label] = pair, option

    def _rankings(self) -> tuple[str, list[switches.Ranking]]:
        name = str(self._value(FIELDS["ranked"]))
        rankings = switches.rankings(self.session.what_if, name) if name else []
        if name and not rankings:
            raise InputError(f"No request of {name} has firstAvailable alternatives.")
        return name, rankings

    def _ranks(self) -> list[Markup]:
        with suppress(InputError):
            name, rankings = self._rankings()
            return [self._rank(name, each, option) for each in rankings for option in (*each.on, *each.off)]
        return []

    def _rank(self, name: str, ranking: switches.Ranking, option: str) -> Markup:
        page, on, title = self.page, ranking.on, f"{ranking.request}/{option}"
        others = [each for each in on if each != option]

        def rank(order: list[str]) -> None:
            if not order:
                raise InputError(f"The request {ranking.request} needs at least one alternative.")
            self.session.go(switches.with_ranking(self.session.what_if, name, ranking.request, order))

        def arrow(text: str, label: str, step: int) -> Markup:
            at = on.index(option) + step if option in on else -1
            move = partial(rank, [*others[:at], option, *others[at:]]) if 0 <= at < len(on) else None
            return page.button(text, move, ".plain", f"{label} {title} {at}", aria_label=f"{label}: {title}")

        box = page.switch(
            title, option in on, partial(rank, others if option in on else [*on, option]), title
        )
        return tag(
            "div.rank", tag("label.tick", box, title), arrow("←", "Earlier", -1), arrow("→", "Later", 1)
        )
