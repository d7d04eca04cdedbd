"""Seeded properties of the readers and of the quantity parser."""

import json
import string
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from random import Random

import pytest
import yaml

import podfit as pf
from podfit.model import api
from podfit.model.quantity import millis, parse_quantity
from podfit.read import fields, reader
from podfit.read.files import read_paths
from podfit.read.kinds import ADD_ONS, plurals
from podfit.read.objects import read_objects, read_text
from podfit.read.save import save_store
from podfit.read.yaml_text import yaml_documents
from podfit.workloads.kinds import KINDS
from tests.support.random_clusters import random_cluster

SCALES = {"": 1, "n": Fraction(1, 10**9), "u": Fraction(1, 10**6), "m": Fraction(1, 1000), "k": 10**3}
SCALES |= {"M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18, "e3": 1000, "E-2": Fraction(1, 100)}
SCALES |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
JUNK = [
    None,
    True,
    -1,
    0,
    10**30,
    1.5,
    "",
    "x",
    "1Gi",
    [],
    [None],
    [[]],
    ["x"],
    [{}],
    {},
    {"x": None},
    {"x": {}},
]
KEYED_BY_USERS = {
    "labels",
    "annotations",
    "matchLabels",
    "nodeSelector",
    "attributes",
    "counters",
    "parameters",
}
KEYED_BY_USERS |= {
    "requests",
    "limits",
    "capacity",
    "allocatable",
    "overhead",
    "podFixed",
    "consumedCapacity",
}


def as_yaml(objects):
    return yaml.dump_all(objects, Dumper=yaml.CSafeDumper)


def places(value, name=None):
    """Each container with one of its keys, and the name of the field that holds the container."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key, name
            yield from places(value[key], key)


def outcome(read, source):
    try:
        store = read(source)
    except pf.InputError as error:
        return error.field, error.problem
    return list(store), store.gaps


def test_quantities_are_exact():
    random = Random(0)
    for _ in range(5000):
        whole, part = random.randrange(10 ** random.randint(1, 6)), random.randrange(1000)
        number = random.choice([f"{whole}", f"{whole}.{part}", f".{part}", f"{whole}.", f"+{whole}"])
        suffix = random.choice(list(SCALES))
        expected = min(Fraction(Decimal(number)) * SCALES[suffix], 2**63 - 1)
        assert parse_quantity(number + suffix) == expected
        assert 0 <= millis(number + suffix) - expected * 1000 < 1


def test_any_text_is_a_quantity_of_the_grammar_or_bad_input():
    random, accepted = Random(1), 0
    for _ in range(10_000):
        text = "".join(random.choices("0123456789" * 2 + ".+-eEkKMGim,_B٣", k=random.randint(0, 6)))
        with suppress(pf.InputError):
            value, accepted = parse_quantity(text), accepted + 1
            number = text.rstrip(string.ascii_letters)
            assert text.isascii()
            assert not {"_", ","} & set(text)
            assert value == min(Fraction(Decimal(number)) * SCALES[text[len(number) :]], 2**63 - 1)
    assert 1000 < accepted < 9000


@pytest.mark.parametrize("seed", range(40))
def test_every_way_in_gives_the_same_objects(tmp_path, seed):
    objects = random_cluster(seed, release="newest")
    store = read_objects(objects)
    assert (len(list(store)), store.gaps) == (len(objects), ())
    save_store(store, tmp_path / "saved.json")
    for other in (read_text(json.dumps(objects)), read_text(as_yaml(objects)), read_paths(tmp_path)):
        assert (list(other), other.gaps) == (list(store), ())


@pytest.mark.parametrize("seed", range(20))
def test_the_quick_way_agrees_with_the_careful_one_on_damaged_objects(monkeypatch, seed):
    random, texts = Random(seed), []
    for manifest in random_cluster(seed) * 3:
        damaged = json.loads(json.dumps(manifest))
        holder, key, _ = random.choice(list(places(damaged)))
        holder[key] = random.choice(JUNK)
        texts.append(json.dumps(damaged))
    from_json = [outcome(read_text, text) for text in texts]
    from_dictionaries = [outcome(read_objects, json.loads(text)) for text in texts]
    monkeypatch.setattr(reader, "decode_strictly", lambda *_: None)
    assert from_json == [outcome(read_text, text) for text in texts]
    assert from_dictionaries == [outcome(read_objects, json.loads(text)) for text in texts]


def test_a_damaged_cluster_loads_or_is_bad_input():
    random, loaded = Random(3), 0
    for seed in range(400):
        objects = random_cluster(seed)
        holder, key, _ = random.choice(list(places(objects)))
        holder[key] = random.choice(JUNK)
        with suppress(pf.InputError):
            cluster = pf.from_objects(objects)
            loaded += all(frame.width for frame in (cluster.pods, cluster.devices, cluster.taints))
    assert 40 < loaded < 360


@pytest.mark.parametrize("seed", range(20))
def test_a_misspelt_field_is_never_dropped_in_silence(seed):
    random = Random(seed)
    for manifest in random_cluster(seed):
        clean = outcome(read_objects, manifest)
        holder, key = random.choice(
            [(h, k) for h, k, name in places(manifest) if isinstance(k, str) and name not in KEYED_BY_USERS]
        )
        at = random.randrange(len(key))
        holder[key[:at] + random.choice(["", key[at] * 2, key[at].swapcase()]) + key[at + 1 :]] = holder.pop(
            key
        )
        found = outcome(read_objects, manifest)
        assert found == clean or found[1], (key, manifest)


@pytest.mark.parametrize("seed", range(10))
def test_a_cut_off_dump_is_always_refused(seed):
    random = Random(seed)
    dump = {"apiVersion": "v1", "items": random_cluster(seed)[:6], "kind": "List"}
    for text in (json.dumps(dump, indent=4), as_yaml([dump])):
        for _ in range(15):
            with pytest.raises(pf.InputError):
                read_text(text[: random.randrange(1, len(text) - 1)])


def test_yaml_agrees_with_pyyaml():
    random = Random(2)

    def value(depth):
        if depth == 0 or random.random() < 0.3:
            return random.choice(
                [*JUNK, "true", "1", "1.0", "0x1f", "null", "2025-01-01", "a: b", "é\n", "<<"]
            )
        items = [value(depth - 1) for _ in range(random.randrange(4))]
        return random.choice([items * 2, {f"k{i}": item for i, item in enumerate(items)}])

    for _ in range(200):
        text = yaml.dump([value(4)], Dumper=yaml.CSafeDumper, default_flow_style=random.random() < 0.5)
        assert [document for _, document in yaml_documents(text.encode())] == [
            yaml.load(text, yaml.CSafeLoader)
        ]


def test_annotations_that_the_code_reads_are_kept():
    from podfit.workloads.autoscalers import _ON_NODES, _ON_PODS
    from podfit.workloads.claims import _DEFAULT_CLASS, POD_CLAIM_NAME
    from podfit.workloads.pod_states import PLANNED_MARK

    wanted = dict.fromkeys([*_ON_NODES, *_ON_PODS, *_DEFAULT_CLASS, POD_CLAIM_NAME, PLANNED_MARK], "")
    assert fields.read_annotations(wanted | {"example.com/note": ""}) == wanted


def test_every_kind_of_the_model_is_read():
    kinds = {kind for kind in vars(api).values() if fields.is_part(kind) and hasattr(kind, "key")}
    whole = {kind for kind in kinds if issubclass(kind, api.Object) and not kind.__subclasses__()}
    assert whole | {*KINDS, *ADD_ONS} == set(plurals())
