"""The explorer as Playwright sees it."""

from playwright.sync_api import expect

from tests.support.processes import wait_for

# All of it shows inside the notebook's pane, or else the window, with nothing on top of its middle.
_IS_IN_SIGHT = """part => {
    const own = part.getBoundingClientRect();
    const pane = part.closest(".jp-WindowedPanel-outer")?.getBoundingClientRect()
        ?? new DOMRect(0, 0, innerWidth, innerHeight);
    const top = document.elementFromPoint(own.x + own.width / 2, own.y + own.height / 2);
    const isInside = own.top >= pane.top && own.bottom <= pane.bottom && own.right <= pane.right;
    return isInside && (part.ownerSVGElement ?? part).contains(top);
}"""


class App:
    def __init__(self, page):
        self.page = page
        self.root = page.locator(".pf-explorer")
        self.verdict = self.root.locator(".pf-summary .podfit-verdict")
        self.summary = self.root.locator(".pf-summary")
        self.details, self.chart = self.root.locator(".pf-details"), self.root.locator(".pf-chart")
        self.body, self.edits = self.root.locator(".pf-body"), self.root.locator(".pf-chip span")
        self.notice = self.root.locator(".pf-app > .pf-notice")

    def button(self, name, within=None):
        return (within or self.root).get_by_role("button", name=name, exact=True).first

    def click(self, name, within=None):
        self.button(name, within).click()
        self.heard()

    def tab(self, name):
        self.root.get_by_role("tab", name=name, exact=True).click()
        self.heard()

    def field(self, label):
        return self.root.locator(f':is(input, select, textarea)[aria-label="{label}"]')

    def choose(self, action):
        self.field("What if I").select_option(action)
        self.heard()

    def open_example(self, name):
        self.click(name)
        expect(self.root.locator(".pf-title")).to_contain_text(name)

    def upload(self, button, files):
        with self.page.expect_file_chooser() as chooser:
            self.click(button)
        chooser.value.set_files(files)

    def download(self, button):
        with self.page.expect_download() as download:
            self.button(button).click()
        return download.value

    def mark(self, **target):
        """A mark of the chart, such as `pod="ml/train-2", node="a100-c1"`."""
        wanted = "".join(f'[data-{key}="{value}"]' for key, value in target.items())
        return self.chart.locator(f".mark-rect > {wanted}").first

    def click_mark(self, **target):
        """With the mouse, so whatever lies on top gets the click."""
        self.settle()
        self.mark(**target).click(force=True)

    def heard(self):
        expect(self.root.locator("[data-waiting]")).to_have_count(0)

    def settle(self):
        busy = "[data-waiting], .pf-stale, .pf-progress, .pf-waiting, .pf-chart:empty, [aria-busy=true]"
        expect(self.root.locator(busy)).to_have_count(0)

    def expect_in_sight(self, *parts):
        for part in parts:
            wait_for(lambda part=part: part.evaluate(_IS_IN_SIGHT), f"{part} to be in sight")
