"""The fields that podfit passes over in silence are those of Kubernetes' OpenAPI."""

import json
import subprocess
import sys

import pytest

from podfit.read import fields, kinds, schema
from tests.read.make_schema import installed_schema


def test_the_file_is_what_the_clients_models_give():
    saved, installed = json.loads(schema.FILE.read_text()), installed_schema()
    assert saved["kinds"].keys() == installed["kinds"].keys(), "run `make schema`"
    if saved["client"].split(".")[0] == installed["client"].split(".")[0]:
        assert saved["models"] == installed["models"], "run `make schema`"


@pytest.mark.parametrize("kind", [*filter(kinds.is_built_in, kinds.plurals())])
def test_a_kinds_own_fields_are_in_the_schema(kind):
    assert set(fields.read_fields(kind)) <= schema.fields_in_schema(kind)


def test_loading_does_not_import_the_client():
    code = "import sys, podfit; podfit.example(); print('kubernetes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "False\n"
