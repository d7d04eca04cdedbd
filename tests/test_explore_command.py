"""`podfit explore` serves the explorer alone, to whoever has its token, and cleans up after itself."""

import io
import os
import re
import signal
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

import podfit as pf
from podfit import cli
from podfit.cli.window import server
from tests.support import pages
from tests.support.jupyter import PATIENCE_MS, watch
from tests.support.needs import ROOT
from tests.support.processes import free_ports, has_ended, started, wait_for
from tests.widgets.pages import App

SCENARIOS = str(ROOT / "tests/widgets/scenarios-v1.json")


@pytest.fixture
def explore(monkeypatch, tmp_path):
    """Runs the command up to its server. Returns the exit status, and what would have been served."""
    monkeypatch.chdir(tmp_path)
    pf.example("gpu-cluster").save("dump.json")
    Path("broken.yaml").write_text("items: [")

    def run(*words):
        served = []
        monkeypatch.setattr(server, "serve", lambda *given, **_: served.extend(given))
        monkeypatch.setattr(sys, "argv", ["podfit", "explore", *words])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("dump.json").read_bytes())))
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, served

    return run


@pytest.mark.parametrize("line", ["dump.json", "-", "dump.json dump.json", "--example gpu-cluster"])
def test_it_reads_what_the_other_commands_read_and_a_drain_is_an_edit_to_take_back(explore, line):
    status, (study, scope) = explore(*line.split(), "--drain", "l4-a1", "--pods", "ml", "--timeout", "3")
    assert status == 0
    assert study.what_if.baseline.nodes.equals(pf.example("gpu-cluster").nodes)
    assert [call.method for call in study.what_if.calls] == ["drain"]
    assert (list(scope.pods), scope.timeout) == (["ml"], 3)


def test_it_opens_saved_scenarios_on_their_own_cluster_or_on_a_dump_and_needs_no_input(explore):
    _, (own, _) = explore(SCENARIOS)
    own.what_if.baseline.add_nodes(like=own.what_if.baseline.nodes["node"][0], count=1).save("newer.json")
    _, (newer, _) = explore("newer.json", SCENARIOS)
    assert list(newer.scenarios) == list(own.scenarios) != []
    assert len(newer.what_if.baseline.nodes) == len(own.what_if.baseline.nodes) + 1
    assert explore()[1][0] is None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.json"], "absent.json"),
        (["broken.yaml"], "broken.yaml"),
        (["dump.json", "--pods", "ml/nothing"], "ml/nothing"),
        (["dump.json", "--drain", "nowhere"], "nowhere"),
        (["dump.json", "--timeout", "-1"], "timeout"),
        (["--drain", "l4-a1"], "Give a file"),
        ([SCENARIOS, SCENARIOS], "one file of scenarios"),
    ],
)
def test_bad_input_is_reported_before_any_server_starts(explore, capsys, words, message):
    assert explore(*words) == (2, [])
    assert message in capsys.readouterr().err


def test_from_a_dump_to_a_full_window_and_back_to_nothing(tmp_path):
    work, temporary = tmp_path / "work", tmp_path / "tmp"
    work.mkdir()
    temporary.mkdir()
    name = """it's "a" {{ dump }} <b>$(x).json"""
    pf.example("gpu-cluster").save(work / name)
    # Files that happen to lie beside the dump are neither run nor served.
    for module in ("voila.py", "podfit.py", "polars.py"):
        (work / module).write_text("open('ran', 'w')")
    [port] = free_ports(1)
    command = [sys.executable, "-P", "-m", "podfit", "explore", name, f"--port={port}"]
    opener = f'{sys.executable} -c \'import sys; open("opened", "w").write(sys.argv[1])\' %s'
    environment = os.environ | {"TMPDIR": str(temporary), "HOME": str(tmp_path), "BROWSER": opener}
    with started(command, tmp_path / "log", cwd=work, env=environment) as process, pages.browser() as browser:
        [address] = process.wait_for(lambda: re.findall(r"http\S+\n", process.log.read_text()), "the address")
        base, token = address.strip().split("?token=")
        assert urlsplit(base).netloc == f"127.0.0.1:{port}"
        page = browser.new_page(viewport={"width": 1280, "height": 720}, color_scheme="dark")
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        problems = watch(page)
        for path in ("", "?token=wrong", f"api/kernels/{'0-' * 4}0", "voila/files/explorer.ipynb"):
            assert page.request.get(base + path).status == 403

        opened = wait_for(lambda: (work / "opened").exists() and (work / "opened").read_text(), "the browser")
        assert token not in opened
        page.goto(opened)
        explorer = page.locator(".pf-explorer")
        expect(explorer).to_contain_text("ml/train")
        expect(explorer).to_contain_text(name)
        explorer.locator("svg:visible, canvas:visible").first.wait_for()
        box = explorer.bounding_box()
        assert (box["x"], box["y"]) == (0, 0)
        assert 1260 <= box["width"] <= 1280
        app = App(page)
        app.field("Nodes").fill("zone-a")
        app.click("Drain")
        expect(app.summary).to_contain_text("zone-a are drained")
        app.expect_in_sight(app.edits, app.summary, app.chart, app.details)
        assert page.locator("body").get_attribute("data-jp-theme-light") == "false"
        assert "import explorer" not in page.locator("body").text_content()
        assert page.request.get(f"{base}voila/files/explorer.ipynb").status == 403
        assert not problems

        descendants = psutil.Process(process.popen.pid).children(recursive=True)
        assert descendants
        process.popen.send_signal(signal.SIGINT)
        assert process.popen.wait(60) == 0
        wait_for(lambda: all(map(has_ended, descendants)), "the kernel to end")
    assert list(temporary.iterdir()) == []
    assert not (work / "ran").exists()
    assert process.log.read_text() == f"The explorer is at this address. Ctrl-C stops it.\n{address}"
