import base64
import gzip
import json
import re

import pytest

import podfit as pf
from podfit.questions.check import ways_out_of
from tests.support import build, workloads
from tests.support.pages import MARKUP, cluster_named


@pytest.fixture(scope="module")
def answers():
    cluster = pf.example().scale("ml/loader", 5)
    return [pf.check(cluster), pf.taints_to_lift(cluster)]


def unpacked(html):
    """With the images and chart data that it holds in encoded form."""
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', html)
    charts = re.findall(r'data-specs="([^"]+)"', html)
    assert len(images) == len(charts) > 0
    parts = [*map(base64.b64decode, images), *(gzip.decompress(base64.b64decode(c)) for c in charts)]
    return html + b"".join(parts).decode()


def test_markdown_goes_from_the_verdict_to_the_input(answers):
    text = pf.report(answers, format="markdown", title="Capacity for Monday")
    landmarks = [
        "# Capacity for Monday",
        "**If Deployment ml/loader is scaled to 5 replicas:**",
        "**Infeasible.**",
        "**Why.** `",
        "**What to do.**",
        "```sh\nkubectl ",
        "ml/train cannot place",
        "- Input: the synthetic example gpu-cluster",
        "- Edit: ",
        "- Question: `check()`",
    ]
    places = list(map(text.index, landmarks))
    assert places == sorted(places)


def test_the_keys_of_the_json_format(answers):
    data = json.loads(pf.report(answers, format="json"))
    assert data.keys() == {
        *("format_version", "podfit_version", "title", "verdict", "summary", "answers", "caveats", "inputs"),
        *("alert", "caveat_codes", "made_on", "supposed"),
    }
    assert (data["format_version"], data["verdict"]) == (1, "infeasible")
    check, lift = data["answers"]
    assert check.keys() >= {"question", "summary", "verdict", "caveats", "placements", "unplaced", "conflict"}
    assert check["placements"] == answers[0].placements.to_dicts()
    assert check["conflict"]["taints"] == answers[0].conflict.taints.to_dicts()
    assert lift["cluster"] == {"changes": [change.sentence for change in answers[1].cluster.changes]}
    (given,) = data["inputs"]
    assert given.keys() == {
        *("sources", "contents", "changes", "questions"),
        *("context", "as_of", "contents_before_edits", "supposed", "commands"),
    }
    assert given["commands"] == ["kubectl scale deployment loader -n ml --replicas=5"]


def test_a_cluster_is_asked_for_a_fix_only_if_it_needs_one():
    def asked(cluster, **options):
        data = json.loads(pf.report(cluster, format="json", **options))
        return [(answer["question"].partition("(")[0], answer["verdict"]) for answer in data["answers"]]

    assert asked(pf.example("alternatives")) == [("check", "feasible")]
    assert asked(pf.example()) == [("check", "infeasible"), ("taints_to_lift", "feasible")]
    assert asked(pf.example(), pods=iter(["ml"]), protect="*")[1] == ("taints_to_lift", "infeasible")


def test_a_diff_names_both_of_its_inputs():
    cluster = pf.example()
    data = json.loads(pf.report(pf.diff(cluster, cluster.drain("l4-a1")), format="json"))
    assert [len(given["changes"]) for given in data["inputs"]] == [0, 1]


@pytest.mark.parametrize(("name", "start"), [("a.md", "# podfit"), ("a.JSON", "{"), ("a.htm", "<!doctype")])
def test_the_suffix_chooses_the_format(tmp_path, name, start):
    path = pf.report(pf.from_objects([]), path=tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text().startswith(start)


def test_the_same_answer_gives_the_same_file():
    cluster = pf.from_objects([build.node("a"), build.pod("p")])
    assert pf.report(cluster) == pf.report(cluster)


def test_bad_arguments_leave_the_old_file(answers, tmp_path):
    (path := tmp_path / "report.md").write_text("old")
    for arguments, options, message in [
        (([], path), {}, "at least one answer"),
        (("dump.yaml", path), {}, "not a str"),
        ((answers[0].placements, path), {}, "not a DataFrame"),
        (answers, {}, "Give answers in one list"),
        ((answers, path), {"format": "pdf"}, "no format 'pdf'"),
        ((answers, path), {"pods": "ml"}, "apply to a cluster"),
        ((answers, tmp_path / "report.txt"), {}, "does not end in"),
        ((answers, tmp_path / "none" / "report.md"), {}, "cannot be written"),
    ]:
        with pytest.raises(pf.InputError, match=message):
            pf.report(*arguments, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_no_format_holds_what_scheduling_does_not_read():
    def with_secrets(manifest):
        template = manifest["spec"].get("template", manifest)
        template["metadata"]["annotations"] = {"note": "hunter2"}
        template["spec"]["containers"][0] |= {
            "image": "registry.example.com/hunter2",
            "env": [{"name": "PASSWORD", "value": "hunter2"}],
            "command": ["login", "hunter2"],
            "args": ["--token=hunter2"],
        }
        return workloads.with_metadata(manifest, annotations={"last-applied": "hunter2"})

    secret = build.manifest("Secret", "s", namespace="default", stringData={"password": "hunter2"})
    objects = [build.node("a", taints=["t:NoSchedule"]), secret, with_secrets(build.pod("old", on="a"))]
    before = pf.from_objects([*objects, with_secrets(build.workload("web", 1))])
    after = before.apply(json.dumps(with_secrets(build.pod("new")))).tolerate("default/web", "t")
    subjects = [after, pf.diff(before, after)]
    texts = [unpacked(pf.report(subjects)), *(pf.report(subjects, format=f) for f in ("markdown", "json"))]
    for text in texts:
        assert "default/new" in text
        assert "hunter2" not in text


def test_a_name_stays_text_in_markdown():
    from markdown_it import MarkdownIt

    word = f"{MARKUP}|*[x](y)*&amp;"
    text = pf.report(pf.from_objects(cluster_named(word)), format="markdown", title=word)
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert not {token.type for token in (*tokens, *inline)} & {
        "html_block",
        "html_inline",
        "link_open",
        "em_open",
    }
    texts = ["".join(child.content for child in token.children) for token in tokens if token.children]
    assert {word, f"{word}node", f"default/{word}pending"} <= set(texts)


def first_screen(subject):
    return pf.report(subject, format="markdown").partition("\n## ")[0]


def test_the_first_screen_says_why():
    gang = first_screen(pf.check(pf.example("training"), pods="research/finetune"))
    assert "**Why.** `research/finetune` needs 2 whole nodes in one rack. `rack-2` has 1" in gang
    nodes = [build.node("a"), build.node("b", taints=["x:NoSchedule"]), build.node("c", 1)]
    crowded = first_screen(pf.place(pf.from_objects([*nodes, build.workload("web", 2, cpu=3)])))
    assert "`default/web` finds no node once the other pods are placed: on 1 node, " in crowded
    assert crowded.count("on 1 node, ") == 3
    assert "`x:NoSchedule` is not tolerated" in crowded
    assert "**Why.**" not in first_screen(pf.from_objects([*nodes, build.pod("p")]))


def test_a_dead_end_names_the_remedies_and_the_types_that_were_tried():
    text = first_screen(pf.from_objects([build.node("a"), build.pod("p", extra={"nvidia.com/gpu": "1"})]))
    assert "on every node, there is no nvidia.com/gpu" in text
    assert "adding nodes of the types that the cluster has are each not enough" in text
    assert "**What to do.** The input has pods but no nodes." in first_screen(
        pf.from_objects([build.pod("p")])
    )


def test_the_advice_suits_the_dead_end():
    emptied = pf.from_objects([build.node("a"), build.pod("p")]).remove_nodes("a")
    assert "**What to do.** No fix keeps the edit" in first_screen(emptied)
    assert "lacks quota needs more" in first_screen(pf.check(pf.example("training"), pods="research/llama"))


def test_an_answer_about_another_cluster_says_so():
    one, two = (pf.from_objects([*map(build.node, names), build.pod("p")]) for names in ("a", "ab"))
    clusters = [one.cordon("a"), one, two, pf.example("packed").cordon("small-1")]
    text = pf.report([pf.place(each) for each in clusters], format="markdown")
    assert re.findall(r"^\*\*(.*):\*\*$", text, re.MULTILINE) == [
        "If a is cordoned",
        "With no edits",
        "For another cluster",
        "For the synthetic example packed, if small-1 is cordoned",
    ]


def test_a_yes_about_none_of_the_waiting_pods_is_no_all_clear():
    answer = pf.check(pf.example("training"))
    assert "**Nothing to place.**" in first_screen(answer)
    assert json.loads(pf.report(answer, format="json"))["verdict"] == answer.verdict == "feasible"


def test_a_note_on_an_edit_without_commands_names_the_edit():
    cluster = pf.from_objects([build.node("a"), build.node("b"), build.pod("p")])
    text = first_screen(cluster.bind(pf.check(cluster)).cordon("b"))
    assert re.search(r"\*\*Bind .*\*\* No command does this", text)


def test_the_table_of_ways_out_agrees_with_the_fix_that_is_shown():
    answer = pf.check(pf.example("fragmented"))
    ways = ways_out_of(answer)
    # A short search may end on a dearer way than the whole answer has.
    ways._known["move pods"] = ways.way("move pods")._replace(cost="9 pods", is_proved=False)
    text = pf.report(answer, format="markdown")
    assert "Moving 3 pods (4 GPUs)" in text
    assert re.search(r"\| move pods \| 3 pods \(.*\) with 4 GPUs \| yes \|\n", text)
