"""A workload kind is read from its adapter alone, even where Kubernetes has a kind of the same name."""

import json

import pytest
import yaml

import podfit as pf
from podfit.model import api
from podfit.read.objects import read_objects, read_text
from podfit.read.save import snapshot_json
from podfit.workloads.adapter import PodSet, Section, Workload
from podfit.workloads.kinds import KINDS
from tests.support import build
from tests.support.workloads import job


class Spec(Section, frozen=True):
    template: api.PodTemplate
    workers: int | None = None

    allowed = {"workers": range(1, 9)}  # noqa: RUF012
    unread = "colour"
    unmodelled = "queue"


class Job(Workload, frozen=True, kw_only=True):
    spec: Spec

    default_api_version = "toys.test/v2"
    plural = "jobs"
    shares_name = True
    server_defaults = ("workers",)

    def pod_sets(self, store):
        return [PodSet(self.spec.template, self.spec.workers)]


@pytest.fixture(autouse=True)
def known():
    assert list(read_objects(toy())) == []
    KINDS.append(Job)
    yield
    KINDS.remove(Job)


def toy(**spec):
    return build.manifest("Job", "j", "toys.test/v2", spec={"template": {"spec": build.pod_spec()}, **spec})


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_it_is_read_checked_and_saved(dump):
    store = read_text(dump([job("j"), toy(workers=2, colour="red"), job("k")]))
    assert ([len(table) for table in store.tables.values()], store.gaps) == ([2, 1], ())
    assert list(read_text(snapshot_json(store).decode())) == list(store)
    assert "does not model the field spec.queue" in read_text(dump(toy(queue="a"))).gaps[0]
    with pytest.raises(pf.InputError, match=r"spec\.workers: must be at most 8"):
        read_text(dump(toy(workers=9)))


def test_its_manifest_keeps_what_the_server_had_set():
    stored = toy(workers=3) | {"metadata": {"name": "j", "uid": "1"}}
    assert read_objects([stored, toy()]).of(Job)["default/j"].spec.workers == 3
