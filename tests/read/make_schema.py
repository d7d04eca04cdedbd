"""Writes `read/schema.json` from the official client, whose models are generated from Kubernetes' OpenAPI."""

import json
import re

import kubernetes

from podfit.read import kinds, schema

VERSIONS = ("V1", "ResourceV1", "V1beta2", "V1alpha3")


def model_named(name):
    return getattr(kubernetes.client, name, None)


def installed_schema():
    """Each model that a kind which podfit reads can hold: its fields, and the model that each field holds."""
    roots = {
        kind.__name__: next(
            version + kind.__name__ for version in VERSIONS if model_named(version + kind.__name__)
        )
        for kind in kinds.plurals()
        if kinds.is_built_in(kind)
    }
    models, waiting = {}, list(roots.values())
    while waiting:
        if (name := waiting.pop()) not in models:
            model = model_named(name)
            models[name] = {
                model.attribute_map[attribute]: next(filter(model_named, re.findall(r"\w+", held)), None)
                for attribute, held in model.openapi_types.items()
            }
            waiting += filter(None, models[name].values())
    return {"client": kubernetes.__version__, "kinds": roots, "models": dict(sorted(models.items()))}


if __name__ == "__main__":
    found = installed_schema()
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.pop("models").items()
    )
    schema.FILE.write_text(f'{json.dumps(found)[:-1]}, "models": {{\n{lines}\n}}}}\n')
