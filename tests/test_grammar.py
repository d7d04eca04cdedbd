"""Answers count in good English, on clusters that have one and two of everything."""

import os
import re
from contextlib import suppress

import polars as pl
import pytest

import podfit as pf
from podfit.views.answer import blocks_of
from podfit.views.blocks import Table, Text
from tests.support import build
from tests.support.running_clusters import grouped_cluster, running_cluster

NOUNS = (
    "pod|node|taint|GPU|device|replica|wave|zone|rule|round|step|job|set|toleration|workload|part|claim|slice"
)
ADJECTIVES = r"(?:(?:more|other|pending|running|new|held|spare|whole|protected|free|matching) )*"
NAMES = r"(?: \([^)]*\))?(?: (?:still|also|that|which|then))*"
PLURAL_VERBS = (
    "are|have|were|do|fit|hold|stay|keep|go|need|run|wait|lose|take|use|match|move|start|land|arrive"
)
SINGULAR_VERBS = "is|has|was|does|fits|holds|stays|keeps|goes|needs|waits|loses|matches|lands|arrives"
ONE, MANY = r"(?<![\w.,/-])1", r"(?<![\w.,/-])(?:[02-9]|\d[\d,]+)"
# Where a count follows one of these words, a verb after it belongs to an earlier subject.
SUBJECT = r"(?:^|(?<=[.;:,] )|(?<=and )|(?<=but )|(?<=while ))"
FAULTS = {
    "a plural after 1": rf"{ONE} {ADJECTIVES}(?:{NOUNS})s\b",
    "a singular after many": rf"{MANY} {ADJECTIVES}(?:{NOUNS})\b(?! (?:slots|affinity|selector))",
    "a plural verb after 1": rf"{SUBJECT}{ONE}(?: {ADJECTIVES}(?:{NOUNS}))?{NAMES} (?:{PLURAL_VERBS})\b",
    "a singular verb after many": rf"{SUBJECT}{MANY}(?: {ADJECTIVES}(?:{NOUNS})s)?{NAMES} (?:{SINGULAR_VERBS})\b",
    "all of one or two": r"\b[Aa]ll (?:of )?(?:the |its )?[12](?![\w.,])",
    "a share of one": r"\b\d+ of (?:the |its )?1(?![\w.,]| free)",
    "a whole, told as a share": r"\b(\d+) of (?:the|its) \1(?![\w.,])",
    "any of one or two": r"\b(?:[Aa]ny|[Nn]one|[Ee]ach) of (?:the|its) [12](?![\w.,])",
    "zero as a subject": r"(?:^|(?<=\. ))0 ",
    "these 1, the 1": r"\b(?:[Tt]hese|[Tt]he|[Oo]ther) 1(?![\w.,])",
    "a plural in brackets": r"\w\(s\)",
    "a GPU that is stranded": r"GPUs? (?:is |are )?stranded|stranded GPU",
}


def faults_in(text):
    plain = re.sub(r"`[^`]*`", "X", text)
    return [f"{name}: {text}" for name, pattern in FAULTS.items() if re.search(pattern, plain)]


@pytest.mark.parametrize(
    "text",
    [
        *("All 2 pods fit.", "1 pod still hold room.", "It frees 1 nodes.", "0 of 1 pods are placed."),
        *("2 pods (`a` and `b`) has no place.", "It moves 2 running pod.", "It needs 2 of the 2 here."),
        "3 of 8 GPUs stranded",
    ],
)
def test_the_lint_finds_each_kind_of_fault(text):
    assert faults_in(text)


def texts_of(answer):
    yield from (answer.summary, *answer.caveats)
    for block in blocks_of(answer):
        if isinstance(block, Text):
            yield f"{block.lead} {block.body}".strip()
        elif isinstance(block, Table):
            yield from filter(
                None, (cell for column in block.frame.select(pl.col(pl.String)) for cell in column)
            )


def answers_about(cluster):
    node, pod = cluster.nodes["node"][0], cluster.pods["pod"][-1]
    calls = [
        *(
            (pf.check,),
            (pf.place,),
            (pf.simulate,),
            (pf.taints_to_lift,),
            (pf.taints_to_keep,),
            (pf.make_room,),
        ),
        *((pf.nodes_to_add,), (pf.consolidate,), (pf.drain_plan,), (pf.taints_to_break,), (pf.evictions,)),
        *((pf.fit, pod), (pf.headroom, pod), (pf.taints_to_reserve, pod), (pf.diff, cluster.drain(node))),
    ]
    for question, *arguments in calls:
        # Not every pod can be copied or reserved for.
        with suppress(pf.InputError):
            yield question(cluster, *arguments)
    yield pf.check(cluster.drain(node))
    for question in (pf.check, pf.evictions):
        yield question(cluster.taint(node, "repair:NoExecute"))
    yield pf.rollout(cluster, build.workload("more", len(cluster.nodes), cpu=3))


def so_many_of_everything(count, *, is_tainted, cpu):
    names = [f"n{number}" for number in range(count)]
    objects = [
        *(build.node(name, zone=name, taints=["team:NoSchedule"] * is_tainted) for name in names),
        *(build.resource_slice(name, count) for name in names),
        build.device_class(),
        build.claim_template("gpus", build.exactly(count=count)),
        build.workload("web", count, templates=["gpus"]),
    ]
    cluster = pf.from_objects(objects)
    return cluster.bind(pf.place(cluster)).apply(
        build.workload("job", count, cpu=cpu, templates=["gpus"] * (cpu > 1))
    )


CLUSTERS = {
    f"{count} {name}": lambda count=count, options=options: so_many_of_everything(count, **options)
    for count in (1, 2)
    for name, options in {
        "with room": {"is_tainted": False, "cpu": 1},
        "full": {"is_tainted": False, "cpu": 4},
        "tainted": {"is_tainted": True, "cpu": 1},
    }.items()
}
for seed in range(int(os.environ.get("PODFIT_SEEDS", "4"))):
    CLUSTERS[f"seed {seed}"] = lambda seed=seed: (running_cluster, grouped_cluster)[seed // 2 % 2](
        seed, (2, 2)
    )


@pytest.mark.parametrize("name", CLUSTERS)
def test_answers_count_in_good_english(name):
    answers = list(answers_about(CLUSTERS[name]()))
    assert len(answers) >= 15
    assert (
        sorted({fault for answer in answers for text in texts_of(answer) for fault in faults_in(text)}) == []
    )


def test_a_preview_leads_with_its_evictions_and_undoes_no_edit():
    answer = pf.evictions(pf.example("gpu-cluster").taint_devices("l4-b1", "repair:None"))
    assert answer.summary == (
        "If the rules of effect None were switched to NoExecute, they would evict 1 pod at once. "
        "It cannot be placed again. Until then, no pod is evicted."
    )


def test_the_explanation_of_a_loss_does_not_advise_lifting_the_loss():
    text = repr(pf.taints_to_break(pf.example("gpu-cluster")))
    assert "Uncordoning `cpu-c1` would let it in." in text
    assert "Lifting `podfit/lost" not in text


def test_resources_that_are_short_on_the_same_nodes_share_a_clause():
    text = repr(pf.fit(pf.example("fragmented"), "ml/pretrain"))
    assert "On 5 nodes in the pool `h100`, too little nvidia.com/gpu and cpu is free." in text
