"""A lab's conftest: hooks by name, with no decorator."""

import json
from pathlib import Path

import accelcheck

FIELDS = "case target backend model seed verdict evidence metrics seconds details files again used error"


class Exact(accelcheck.Backend):
    name = "exact"
    families = ("desk",)

    def compile(self, job):
        return accelcheck.Artifact(execute=job.model.evaluate, metrics={"estimated_cycles_per_frame": 64})


def accelcheck_backends():
    return [Exact()]


def accelcheck_targets():
    return [accelcheck.Target(name="desk", family="desk", backend="exact"), Path(__file__).with_name("rack.toml")]


def accelcheck_default_targets():
    return ["desk", "rack"]


def accelcheck_axes():
    return {"colour": ["red", "green"]}


def accelcheck_report(result):
    fields = {name: getattr(result, name) for name in FIELDS.split()}
    fields["checks"] = [[each.name, each.status, each.evidence, each.message] for each in result.checks]
    with Path("reported.jsonl").open("a") as file:
        print(json.dumps(fields), file=file)
