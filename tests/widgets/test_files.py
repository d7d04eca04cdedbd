import gzip
import json
import tempfile
from pathlib import Path

import pytest
import yaml

import podfit as pf
from tests.support import build

VERSION_1 = Path(__file__).with_name("scenarios-v1.json")
OBJECTS = [build.node("n1"), build.node("n2"), build.workload("web", 3, cpu=3)]
DUMP = yaml.safe_dump_all(OBJECTS)
SERVER_PATH = "Or a path on the Jupyter server"


def keep(app, name):
    app.click("Scenarios")
    app.fill("Name this what-if", name)
    app.click("Keep")


def two_scenarios(app):
    app.edit("Add nodes", "n1", 1, "")
    keep(app, "grow")
    app.click("Undo")
    app.edit("Remove nodes", "n2")
    keep(app, "shrink")


def test_it_starts_with_a_choice_of_cluster(explore):
    app = explore()
    with pytest.raises(pf.InputError, match="No cluster is open"):
        _ = app.explorer.cluster
    assert {"gpu-cluster", "alternatives", "packed", "nominations"} <= app.buttons().keys()
    app.click("alternatives")
    assert app.verdict == "feasible"
    assert "alternatives" not in app.buttons()


@pytest.mark.parametrize(
    "files",
    [
        {"dump.yaml": DUMP.encode()},
        {"dump.yaml": DUMP.replace("\n", "\r\n").encode("utf-16")},
        {"dump.json.gz": gzip.compress(json.dumps({"kind": "List", "items": OBJECTS}).encode())},
        {
            "nodes.yaml": yaml.safe_dump_all(OBJECTS[:2]).encode(),
            "my web.json": json.dumps(OBJECTS[2]).encode(),
        },
    ],
)
def test_an_upload_is_read_in_every_form_and_leaves_no_copy(explore, files, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    app = explore()
    app.upload(files, piece=100)
    assert app.explorer.cluster.pods.equals(pf.from_objects(OBJECTS).pods)
    assert app.text("title").startswith(f"podfit {' and '.join(files)} 2 nodes")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (DUMP.replace("cpu: '3'", "cpu: three").encode(), "Deployment default/web"),
        (b"\x89PNG\xff", ""),
    ],
)
def test_a_bad_upload_shows_its_message_and_keeps_what_is_open(explore, data, message):
    app = explore("gpu-cluster")
    app.click("Open…")
    app.upload({"dump.yaml": data})
    assert app.error.startswith(f"dump.yaml: {message}")
    assert len(app.explorer.cluster.nodes) == 10


def test_a_path_on_the_server_is_opened(explore, tmp_path):
    (tmp_path / "dump.yaml").write_text(DUMP)
    app = explore()
    app.fill(SERVER_PATH, str(tmp_path / "dump.yml"))
    app.click("Open")
    assert "Did you mean 'dump.yaml'?" in app.error
    app.fill(SERVER_PATH, f" {tmp_path} ")
    app.click("Open")
    assert len(app.explorer.cluster.nodes) == 2


def test_scenarios_stand_side_by_side_and_outlive_undo(explore):
    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.click("Undo")
    table = app.text("comparison")
    assert "Baselinegrowshrink" in table
    assert "VerdictinfeasiblefeasibleinfeasiblePods placed231Pods with no place102" in table
    keep(app, "grow")
    assert "is taken" in app.error
    app.act("lines", "grow", "Go on from this scenario")
    assert app.explorer.cluster is app.explorer.scenarios["grow"]
    app.act("lines", "grow", "Delete this scenario")
    assert "BaselineshrinkThis what-if" in app.text("comparison")


def test_undo_brings_back_a_cluster_with_its_scenarios(explore):
    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.click("Open…")
    app.click("packed")
    assert app.explorer.scenarios == {}
    app.click("Undo")
    assert list(app.explorer.scenarios) == ["grow", "shrink"]


def test_downloaded_scenarios_come_back_with_their_baseline(explore):
    app, other = explore("gpu-cluster"), explore()
    app.edit("Drain nodes", "l4-a1")
    app.edit("Add a toleration", "serving/gateway", "example.com/dedicated")
    app.click("Find the fewest taints to lift")
    app.click("Apply to the what-if")
    keep(app, "fixed ✓")
    app.edit("Add nodes", "h100-a1", 1, "zone-d")
    other.upload(dict([app.download()]))
    assert other.text("verdict") == app.text("verdict")
    assert other.text("title") == app.text("title")
    assert other.explorer.cluster.changes.commands == app.explorer.cluster.changes.commands
    assert other.explorer.scenarios["fixed ✓"].devices.equals(app.explorer.scenarios["fixed ✓"].devices)


def test_saved_scenarios_can_be_tried_on_a_newer_dump(explore):
    app = explore(pf.from_objects([*OBJECTS, build.node("n3"), build.node("n4")]))
    keep(app, "grow")
    app.click("Open…")
    app.tick("Try saved scenarios on the cluster that is open")
    app.upload({"saved.json": VERSION_1.read_bytes()})
    sizes = {name: len(each.nodes) for name, each in app.explorer.scenarios.items()}
    assert sizes == {"grow": 4, "grow-2": 5, "shrink": 3}


def test_version_1_opens(explore):
    app = explore()
    app.explorer.load(VERSION_1)
    verdicts = {name: pf.check(each).verdict for name, each in app.explorer.scenarios.items()}
    assert verdicts == {"grow": "feasible", "shrink": "infeasible"}
    assert app.explorer.cluster.changes.python == "cluster = cluster.remove_nodes('n2')"


def changed(**fields):
    return json.dumps(json.loads(VERSION_1.read_text()) | fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: changed(version=2, edits="of another shape"), "format 2, and this podfit reads 1. Upgrade"),
        (lambda: VERSION_1.read_text()[:400], "is damaged"),
        (lambda: changed(version="1"), "is damaged"),
        (lambda: changed(scenarios=[]), "is damaged"),
        (lambda: changed(baseline=7), "saved.json"),
        (lambda: changed(edits=[{"method": "apply", "args": ["dump.yaml"]}]), "is damaged"),
        (lambda: changed(edits=[{"method": "drain"}]), "the what-if: .*do not fit drain"),
        (
            lambda: changed(scenarios={"x": [{"method": "drain", "args": ["n9"]}]}),
            "scenario 'x'.*no node 'n9'",
        ),
        (lambda: json.dumps({"kind": "List", "items": OBJECTS}), "is not a file of scenarios"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(explore, tmp_path, text, message):
    (tmp_path / "saved.json").write_text(text())
    with pytest.raises(pf.InputError, match=message):
        explore().explorer.load(tmp_path / "saved.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_scenarios_that_an_editor_has_saved_again_opens(explore, encoding):
    app = explore()
    app.upload({"saved.json": json.dumps(json.loads(changed()), indent=2, sort_keys=True).encode(encoding)})
    assert list(app.explorer.scenarios) == ["grow", "shrink"]


def test_nothing_that_leaves_holds_an_environment_value(explore):
    secretive = build.workload("api", 1)
    secretive["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    app = explore(pf.from_objects(OBJECTS).apply(secretive), "Scenarios")
    assert b'"api"' in (scenarios := app.download()[1])
    app.click("Export")
    app.fill("Format", "json")
    assert b"hunter2" not in scenarios + app.download()[1]


def test_saving_on_the_server_replaces_only_when_asked_and_whole(explore, tmp_path, monkeypatch):
    path = tmp_path / "mine.json"
    path.write_text("old")
    app = explore(pf.from_objects(OBJECTS), "Scenarios")
    app.fill("Or save on the Jupyter server as", str(path))
    app.click("Save")
    assert "exists already" in app.error
    app.tick("Replace if it exists")
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
        app.click("Save")
    assert "No space left" in app.error
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
    app.click("Save")
    app.explorer.save(tmp_path / "by-code.json")
    assert path.read_bytes() == (tmp_path / "by-code.json").read_bytes()


def test_the_python_makes_the_what_if_and_the_commands_are_shown(explore):
    app = explore("gpu-cluster", "Export", pods="ml")
    app.edit("Drain nodes", "l4-a1")
    app.edit("Scale a workload", "ml/train", 2)
    assert all(command in app.text() for command in app.explorer.cluster.changes.commands)
    code = app.markup().rpartition('<pre class="podfit-commands">')[2].partition("</pre>")[0]
    names = {"pf": pf, "cluster": pf.example()}
    exec(code.replace("&#39;", "'"), names)
    assert names["cluster"].changes == app.explorer.cluster.changes
    assert code.endswith("pf.check(cluster, pods=&#39;ml&#39;)")


def test_the_report_has_the_verdict_what_moved_and_the_fix(explore, tmp_path):
    app = explore("gpu-cluster", "Export")
    app.edit("Drain nodes", "l4-a1")
    app.fill("Format", "md")
    name, data = app.download()
    assert name == "podfit-report.md"
    assert all(words in data.decode() for words in ("Drain", "Pods that change", "kubectl"))
    app.fill("Or save on the Jupyter server as", str(tmp_path / "report.json"))
    app.click("Save")
    assert "format_version" in json.loads((tmp_path / "report.json").read_text())
