"""The explorer without a browser: it reads the HTML that the page would show, and sends what the page would."""

import json
import threading
import time

from bs4 import BeautifulSoup

from podfit.model.clock import tick

PATIENCE = 120


def words_of(*elements):
    return " ".join(" ".join(each.get_text() for each in elements).split())


class Driver:
    def __init__(self, explorer):
        self.explorer, self.session = explorer, explorer._session
        self.is_patient = True
        self._parsed, self._files = (None, None), []
        explorer.send = lambda message, buffers=(): self._files.extend((message["name"], b) for b in buffers)
        self.settle()

    def settle(self):
        assert not self.is_patient or self.session.wait(PATIENCE)

    def all(self, selector):
        with self.session.lock:
            html = self.explorer._html
        if html is not self._parsed[0]:
            self._parsed = html, BeautifulSoup(html, "html.parser")
        return self._parsed[1].select(selector)

    def text(self, style="app"):
        return words_of(*self.all(f".pf-{style}"))

    @property
    def verdict(self):
        return words_of(*self.all(".pf-answer > .pf-summary .podfit-verdict"))

    @property
    def error(self):
        return words_of(*self.all("[role=alert]"))

    @property
    def chips(self):
        return [words_of(each) for each in self.all(".pf-chip span")]

    @property
    def marks(self):
        return [
            row
            for layer in json.loads(self.explorer._chart["spec"])["layer"]
            for row in layer["data"]["values"]
        ]

    @property
    def tabs(self):
        return [words_of(each) for each in self.all("[role=tab]")]

    def send(self, buffers=(), **message):
        self.explorer._receive({"id": 1, "window": 1, **message}, buffers)
        self.settle()

    def buttons(self, within=""):
        found = reversed(self.all(f"{within} [data-act]:not([disabled])"))
        return {each.get("aria-label") or words_of(each): each["data-act"] for each in found}

    def click(self, name, within=""):
        self.send(act=self.buttons(within)[name])

    def take_out(self, words):
        [chip] = [each for each in self.all(".pf-chip") if words in words_of(each)]
        self.send(act=chip.button["data-act"])

    def _field(self, label):
        return next(each for each in self.all("[name]") if label in (each.get("aria-label"), each["name"]))

    def value(self, label):
        field = self._field(label)
        return field.get("value", words_of(*field.select("[selected]") or [field]))

    def options(self, label):
        return [words_of(each) for each in self._field(label).select("option")]

    def choices(self, label):
        return self.explorer._choices[self._field(label)["name"]]

    def fill(self, label, value):
        self.send(field=self._field(label)["name"], value=str(value))

    def tick(self, label):
        self.fill(label, "on")

    def edit(self, action, *values):
        """Fills the form's first fields, and submits it."""
        self.fill("What if I", action)
        for field, value in zip(self.all(".pf-editing .pf-form [name]")[1:], values, strict=False):
            self.fill(field["name"], value)
        self.send(act=self.all(".pf-editing .pf-primary")[0]["data-act"])

    def switches(self, within):
        return {
            each["aria-label"]: each.has_attr("checked") for each in self.all(f"{within} input[data-act]")
        }

    def rows(self, within=".pf-body"):
        """The cells of each row, by its first."""
        rows = ([words_of(cell) for cell in row.find_all(["td", "th"])] for row in self.all(f"{within} tr"))
        return {first: rest for first, *rest in reversed(list(rows))}

    def keep(self, name):
        self.click("Scenarios")
        self.fill("Name this what-if", name)
        self.click("Keep")

    def click_mark(self, **mark):
        self.send(act=self.all(".pf-chart")[0]["data-click"], mark=mark)

    def upload(self, files, piece=5000):
        pieces = [
            (index, name, data[at : at + piece])
            for index, (name, data) in enumerate(files.items())
            for at in range(0, len(data) or 1, piece)
        ]
        [button] = self.all("[data-upload]")
        for at, (index, name, data) in enumerate(pieces):
            place = {"isFirst": at == 0, "isLast": at == len(pieces) - 1, "share": (at + 1) / len(pieces)}
            self.send([memoryview(data)], act=button["data-act"], file=index, name=name, **place)

    def download(self):
        self.click(next(name for name in self.buttons() if name.startswith("Download")))
        return self._files.pop()

    def python(self):
        return self.all(".pf-python pre")[0].get_text()


def assert_same(one, other):
    for frame in ("nodes", "pods", "devices", "taints"):
        assert getattr(one, frame).equals(getattr(other, frame)), frame


class Gate:
    """Holds the first call of a function until it is opened or, if `heeds_cancel`, until it is cancelled."""

    def __init__(self, function, heeds_cancel=True):
        self._function, self._heeds_cancel = function, heeds_cancel
        self._entered, self.opened = threading.Event(), threading.Event()

    def __call__(self, *args, **options):
        if not self._entered.is_set():
            result = self._function(*args, **options)
            self._entered.set()
            deadline = time.monotonic() + PATIENCE
            while not self.opened.wait(0.005):
                assert time.monotonic() < deadline, "the gate was never opened"
                if self._heeds_cancel:
                    tick()
            return result
        return self._function(*args, **options)

    def wait_until_entered(self):
        assert self._entered.wait(PATIENCE)
