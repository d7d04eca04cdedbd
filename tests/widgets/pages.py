"""The explorer as Playwright sees it."""

from playwright.sync_api import expect


class App:
    def __init__(self, page):
        self.page = page
        self.root = page.locator(".pf-explorer")
        self.verdict = self.root.locator(".pf-summary .podfit-verdict")
        self.summary, self.moves = self.root.locator(".pf-summary"), self.root.locator(".pf-moves")
        self.details = self.root.locator(".pf-details")
        self.chart = self.root.locator(".pf-chart")
        self.edits = self.root.locator(".pf-chips label")
        self.alert = self.root.get_by_role("alert")

    def click(self, name, within=None):
        (within or self.root).get_by_role("button", name=name, exact=True).first.click()

    def field(self, label):
        named = self.page.locator(".pf-label").get_by_text(label, exact=True)
        return self.root.locator(".pf-field:visible", has=named).locator("input, select")

    def pick(self, label, search, option=None):
        """Type into a picker, and click what it finds."""
        self.root.get_by_role("combobox", name=label, exact=True).fill(search)
        self.root.get_by_role("option").get_by_text(option or search, exact=True).click()

    def choose(self, action):
        self.field("What if I").select_option(action)

    def mark(self, **target):
        """A bar of the chart, such as `pod="ml/train-2", node="a100-c1"`."""
        wanted = "".join(f'[data-{key}="{value}"]' for key, value in target.items())
        return self.chart.locator(f".mark-rect > {wanted}").last

    def click_mark(self, **target):
        """With the mouse, so whatever lies on top gets the click."""
        self.settle()
        self.mark(**target).click(force=True)

    def click_label(self, text):
        self.settle()
        self.chart.locator("text[data-target]").get_by_text(text, exact=True).first.click()

    def settle(self):
        expect(self.root.locator(".pf-stale:visible, .pf-progress:visible")).to_have_count(0)
