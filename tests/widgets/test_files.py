import gzip
import json
import tempfile
from pathlib import Path

import pytest
import yaml

import podfit as pf
from podfit.widgets.edits import PLAIN
from tests.support import build

VERSION_1 = Path(__file__).with_name("scenarios-v1.json")
EVERY_EDIT = Path(__file__).with_name("scenarios-v1-every-edit.json")
OBJECTS = [build.node("n1"), build.node("n2"), build.workload("web", 3, cpu=3)]
DUMP = yaml.safe_dump_all(OBJECTS)
ONTO = "Try saved scenarios on the cluster that is open"
SERVER_PATH = "Or a path on the server"


def two_scenarios(app):
    app.edit("Add nodes", "n1", 1, "")
    app.keep("grow")
    app.click("Undo")
    app.edit("Remove nodes", "n2")
    app.keep("shrink")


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
    assert app.text("title").startswith(f"podfit {' and '.join(files)}2 nodes")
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


def test_a_dump_that_is_opened_has_the_caveats_of_one_that_is_loaded(explore, tmp_path):
    workload = build.workload("web", 3) | {"status": {"replicas": 3, "readyReplicas": 3}}
    workload["metadata"]["uid"] = "1"
    (tmp_path / "dump.yaml").write_text(yaml.safe_dump_all([build.node("n"), workload]))
    app = explore()
    app.upload({"dump.yaml": (tmp_path / "dump.yaml").read_bytes()})
    assert app.explorer.cluster.caveats == pf.load(tmp_path / "dump.yaml").caveats != ()


def test_an_edit_of_a_dump_that_is_opened_reuses_what_loading_worked_out(explore):
    app = explore()
    app.upload({"dump.yaml": yaml.safe_dump_all([*OBJECTS, build.pod("p", on="n1")]).encode()})
    cluster = app.explorer.cluster
    assert cluster.cordon("n2")._snapshot.pods["default/p"] is cluster._snapshot.pods["default/p"]


def test_scenarios_stand_side_by_side_and_outlive_undo(explore):
    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.click("Undo")
    rows = app.rows()
    assert rows[""] == ["Baseline", "grow", "shrink"]
    assert rows["Supposes"][2] == "If n2 is removed"
    assert rows["Verdict"] == ["infeasible", "feasible", "infeasible"]
    assert (rows["Pods placed"], rows["Pods with no place"]) == (["2", "3", "1"], ["1", "0", "2"])
    app.click("Open")
    assert app.explorer.cluster is app.explorer.scenarios["grow"]
    app.click("Delete")
    assert app.rows()[""] == ["Baseline", "shrink", "This what-if"]


@pytest.mark.parametrize("within", [".pf-notice", "header"])
def test_a_delete_can_be_undone(explore, within):
    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.click("Delete")
    assert list(app.explorer.scenarios) == ["shrink"]
    app.click("Undo", within)
    assert (list(app.explorer.scenarios), app.chips) == (["grow", "shrink"], ["n2 is removed"])


@pytest.mark.parametrize("button", ["Keep", "Save over"])
def test_a_scenario_can_be_saved_over_itself_and_that_undone(explore, button):
    def sizes():
        return [(name, len(each.nodes)) for name, each in app.explorer.scenarios.items()]

    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.click("Open")
    app.edit("Add nodes", "n1", 2)
    app.click(button)
    assert sizes() == [("grow", 5), ("shrink", 1)]
    app.click("Undo", "header")
    assert sizes() == [("grow", 3), ("shrink", 1)]
    assert "Undid the change to the scenario grow" in app.text("notice")


def test_opening_a_dump_keeps_the_scenarios_and_the_edits_and_marks_what_does_not_apply(explore):
    app = explore(pf.from_objects(OBJECTS))
    two_scenarios(app)
    app.edit("Scale a workload", "web", 1)
    app.click("Open…")
    app.upload({"newer.yaml": yaml.safe_dump_all([build.node("n1"), build.node("n3"), OBJECTS[2]]).encode()})
    assert "keeps your scenarios and the edits that were open" in app.text("notice")
    assert "shrink and Unnamed what-if do not apply" in app.text("notice")
    assert app.rows()["Verdict"] == ["infeasible", "feasible", "Does not apply", "Does not apply"]
    assert "“remove nodes n2” fails. There is no node 'n2'" in app.rows()["Supposes"][2]
    assert app.explorer.scenarios["grow"].nodes["node"].to_list() == ["n1", "n1-new-1", "n3"]
    assert list(app.explorer.scenarios) == ["grow"]

    # What does not apply is saved whole, and works again where it does.
    other = explore(pf.from_objects(OBJECTS))
    other.click("Open…")
    other.tick(ONTO)
    other.upload(dict([app.download()]))
    assert len(other.explorer.scenarios["Unnamed what-if"].changes) == 2

    app.click("Open what applies", "td:last-child")
    assert app.explorer.cluster.changes.commands == ["kubectl scale deployment web -n default --replicas=1"]


def test_no_undo_and_no_later_edit_loses_a_scenario_that_was_kept(explore):
    app = explore(pf.from_objects(OBJECTS))
    app.click("Open…")
    app.upload({"newer.yaml": yaml.safe_dump_all([*OBJECTS, build.node("n3")]).encode()})
    app.edit("Remove nodes", "n1")
    app.keep("late")
    app.click("Undo")
    app.click("Undo")
    app.edit("Cordon nodes", "n2")
    assert app.explorer.scenarios["late"].nodes["node"].to_list() == ["n2"]


def test_the_page_knows_what_is_unsaved_and_can_save_it_with_no_kernel(explore):
    app = explore(pf.from_objects(OBJECTS))
    assert not app.all("[data-unsaved], [data-rescue]")
    two_scenarios(app)
    assert app.all("[data-unsaved]")
    app.download()
    assert not app.all("[data-unsaved]")
    rescued, other = {"saved.json": app.all("[data-rescue]")[0]["data-rescue"].encode()}, explore()
    other.upload(rescued)
    assert "Open the cluster first" in other.error
    other.upload({"dump.yaml": DUMP.encode()})
    other.click("Open…")
    other.upload(rescued)
    assert (list(other.explorer.scenarios), other.chips) == (["grow", "shrink"], ["n2 is removed"])


def test_the_pods_to_place_are_saved_with_each_scenario(explore):
    app, other = explore(pf.example().uncordon("cpu-c1")), explore(tab="Scenarios")
    app.edit("Cordon nodes", "l4-a1")
    app.keep("all")
    assert json.loads(app.download()[1])["version"] == 1
    app.fill("Pods to place", "serving")
    app.keep("serving alone")
    name, data = app.download()
    other.upload({name: data})
    assert json.loads(data)["version"] == 2
    assert (other.verdict, other.value("Pods to place")) == ("feasible", "serving")
    assert other.rows()["Pods to place"][1:] == ["all pending", "serving"]
    assert other.rows()["Verdict"][1:] == ["infeasible", "feasible"]
    other.click("Open")
    assert (other.verdict, other.value("Pods to place")) == ("infeasible", "")


def test_downloaded_scenarios_come_back_with_their_baseline(explore):
    app, other = explore("gpu-cluster", "Taints"), explore()
    app.edit("Drain nodes", "l4-a1")
    app.edit("Add a toleration", "serving/gateway", "example.com/dedicated")
    app.click(next(name for name in app.switches(".pf-body") if "firmware" in name))
    app.keep("fixed ✓")
    app.edit("Add nodes", "h100-a1", 1, "zone-d")
    other.upload(dict([app.download()]))
    assert other.text("verdict") == app.text("verdict")
    assert other.text("title") == app.text("title")
    assert other.explorer.cluster.changes.commands == app.explorer.cluster.changes.commands
    assert other.explorer.scenarios["fixed ✓"].devices.equals(app.explorer.scenarios["fixed ✓"].devices)


def test_saved_scenarios_can_be_tried_on_a_newer_dump(explore):
    app = explore(pf.from_objects([*OBJECTS, build.node("n3"), build.node("n4")]))
    app.keep("grow")
    app.click("Open…")
    app.tick(ONTO)
    app.upload({"saved.json": VERSION_1.read_bytes()})
    sizes = {name: len(each.nodes) for name, each in app.explorer.scenarios.items()}
    assert sizes == {"grow": 4, "grow-2": 5, "shrink": 3}


def test_version_1_opens(explore):
    app = explore()
    app.explorer.load(VERSION_1)
    verdicts = {name: pf.check(each).verdict for name, each in app.explorer.scenarios.items()}
    assert verdicts == {"grow": "feasible", "shrink": "infeasible"}
    assert app.explorer.cluster.changes.python == "cluster = cluster.remove_nodes('n2')"


def test_a_scenario_from_a_file_may_have_any_name(explore):
    app, file = explore(), json.loads(VERSION_1.read_text())
    file["scenarios"] = dict(zip(["Baseline", "This what-if"], file["scenarios"].values(), strict=True))
    app.upload({"saved.json": json.dumps(file).encode()})
    app.click("Scenarios")
    assert app.rows()["Verdict"] == ["infeasible", "feasible", "infeasible"]


def test_version_1_opens_with_every_kind_of_edit_and_is_saved_as_it_was(explore, tmp_path):
    """The release that has version 1 wrote the file, and these figures are its own."""
    app = explore(timeout=0)
    app.explorer.load(EVERY_EDIT)
    cluster = app.explorer.cluster
    assert {change.call.method for change in cluster.changes} == set(PLAIN) - {"bind"}
    assert list(app.explorer.scenarios) == ["lifted", "every edit ✓"]
    assert (cluster.nodes["zone"].to_list(), cluster.pods.height) == (list("accab"), 3)
    assert cluster.taints["target"].to_list() == ["n1", "n1-new-1", "n1-new-2", "n2", "n3", "slow-n1-gpu-1"]
    app.explorer.save(tmp_path / "again.json")
    given, again = (json.loads(each.read_text()) for each in (EVERY_EDIT, tmp_path / "again.json"))
    assert again | {"baseline": None} == given | {"baseline": None}


def test_on_a_newer_dump_the_rest_load_and_the_one_that_does_not_apply_is_marked(explore):
    app = explore(pf.from_objects([build.node("n1"), OBJECTS[2]]), "Scenarios")
    app.click("Open…")
    app.tick(ONTO)
    app.upload({"saved.json": VERSION_1.read_bytes()})
    assert (list(app.explorer.scenarios), app.chips) == (["grow"], [])
    assert app.rows()[""] == ["Baseline", "grow", "shrink"]
    assert app.rows()["Verdict"][2] == "Does not apply"
    assert "shrink does not apply" in app.text("notice")


@pytest.mark.parametrize(
    "fields",
    [
        {"edits": [{"method": "drain"}]},
        {"edits": [{"method": "move_pods", "options": {"nodes": 7}}]},
        {"edits": [{"method": "apply_manifests", "options": {"objects": "dump.yaml"}}]},
        {"pods": "gone", "edits": []},
    ],
)
def test_a_what_if_that_cannot_be_made_costs_no_scenario(explore, fields):
    app = explore(tab="Scenarios")
    app.upload({"saved.json": changed(**fields).encode()})
    assert (list(app.explorer.scenarios), app.chips, app.error) == (["grow", "shrink"], [], "")
    assert app.rows()["Verdict"][3] == "Does not apply"


def changed(**fields):
    return json.dumps(json.loads(VERSION_1.read_text()) | fields)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: changed(version=3, edits="of another shape"), "format 3, and this podfit reads 2. Upgrade"),
        (lambda: VERSION_1.read_text()[:400], "is damaged"),
        (lambda: changed(version="1"), "is damaged"),
        (lambda: changed(scenarios=[]), "is damaged"),
        (lambda: changed(baseline=7), "saved.json"),
        (lambda: changed(edits=[{"method": "apply", "args": ["dump.yaml"]}]), "is damaged"),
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
    app.fill("Format", "JSON")
    assert b"hunter2" not in scenarios + app.download()[1]


def test_saving_on_the_server_replaces_only_when_asked_and_whole(explore, tmp_path, monkeypatch):
    path = tmp_path / "mine.json"
    path.write_text("old")
    app = explore(pf.from_objects(OBJECTS), "Scenarios")
    app.fill("Or save on the server as", str(path))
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
    code = app.python()
    names = {"pf": pf, "cluster": pf.example()}
    exec(code, names)
    assert names["cluster"].changes == app.explorer.cluster.changes
    assert code.endswith("pf.check(cluster, pods='ml')")


def test_the_report_has_the_verdict_what_moved_and_the_fix(explore, tmp_path):
    app = explore("gpu-cluster", "Export")
    app.edit("Drain nodes", "l4-a1")
    app.fill("Format", "Markdown")
    app.fill("Title", "Before the <upgrade>")
    name, data = app.download()
    assert name == "podfit-report.md"
    assert data.decode().startswith("# Before the")
    assert "uncordon l4-a1" not in data.decode()
    assert all(words in data.decode() for words in ("Drain", "Pods that change", "kubectl"))
    app.fill("Or save on the server as", str(tmp_path / "report.json"))
    app.click("Save")
    assert "format_version" in json.loads((tmp_path / "report.json").read_text())
