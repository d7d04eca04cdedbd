"""The explorer without a browser: it finds visible widgets by their words, and does what the page would."""

import html
import re
import threading
import time

import ipywidgets

from podfit.model.clock import tick
from podfit.widgets.chart import Chart
from podfit.widgets.controls import Rows
from podfit.widgets.transfer import Download, Upload

PATIENCE = 120


def _visible(widget):
    if widget.layout.display != "none":
        yield widget
        for child in getattr(widget, "children", ()):
            yield from _visible(child)


def _plain(markup):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", markup)).split())


class Driver:
    def __init__(self, explorer):
        self.explorer, self.session = explorer, explorer._session
        self.is_patient = True
        self.settle()

    def settle(self):
        assert not self.is_patient or self.session.wait(PATIENCE)

    def all(self, kind=object, style=None, within=None):
        found = (each for each in _visible(within or self.explorer) if isinstance(each, kind))
        return [each for each in found if style is None or f"pf-{style}" in each._dom_classes]

    def markup(self, style=None):
        with self.session.lock:
            roots = self.all(style=style) if style else [self.explorer]
            return " ".join(each.value for root in roots for each in self.all(ipywidgets.HTML, within=root))

    def text(self, style=None):
        return _plain(self.markup(style))

    @property
    def verdict(self):
        return "".join(re.findall(r'podfit-verdict" data-verdict="(\w+)"', self.markup("summary")))

    @property
    def error(self):
        return "".join(
            _plain(w.value) for w in self.all(ipywidgets.HTML) if 'pf-notice" role="alert"' in w.value[:50]
        )

    @property
    def chart(self):
        return self.all(Chart)[0]

    def buttons(self):
        return {w.description: w for w in reversed(self.all(ipywidgets.Button)) if not w.disabled}

    def click(self, name):
        if tabs := [each for each in self.all(ipywidgets.ToggleButtons) if name in each.options]:
            tabs[0].value = name
        else:
            self.buttons()[name].click()
        self.settle()

    def field(self, label):
        return next(box.children[1] for box in self.all(style="field") if box.children[0].value == label)

    def fill(self, label, value):
        self.field(label).value = value
        self.settle()

    def tick(self, description):
        next(each for each in self.all(ipywidgets.Checkbox) if each.description == description).value = True

    def edit(self, action, *values):
        self.fill("What if I", action)
        [form] = [row for row in self.all(style="row") if self.field("What if I") in _visible(row)]
        _, *fields, submit = [each for each in form.children if each.layout.display != "none"]
        for field, value in zip(fields, values, strict=True):
            field.children[1].value = value
        submit.click()
        self.settle()

    def list_of(self, style):
        return next(rows for rows in self.all(Rows) if self.all(style=style, within=rows))

    def rows(self, style):
        return self.list_of(style).content["rows"]

    def act(self, style, words, action):
        rows = self.list_of(style)
        index = next(at for at, row in enumerate(rows.rows) if words in " ".join(row.cells))
        rows.receive({"edition": rows.content["edition"], "row": index, "action": action})
        self.settle()

    def click_mark(self, **mark):
        self.chart.receive(mark)
        self.settle()

    def upload(self, files, piece=5000):
        pieces = [
            (index, name, data[at : at + piece])
            for index, (name, data) in enumerate(files.items())
            for at in range(0, len(data) or 1, piece)
        ]
        [upload] = self.all(Upload)
        for at, (index, name, data) in enumerate(pieces):
            ends = {"isFirst": at == 0, "isLast": at == len(pieces) - 1}
            upload.receive({"file": index, "name": name, **ends}, [memoryview(data)])
        self.settle()

    def download(self):
        [download], sent = self.all(Download), []
        download.send = lambda message, buffers: sent.append((message["name"], buffers[0]))
        download.receive({"asker": 1})
        self.settle()
        return sent[0]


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
