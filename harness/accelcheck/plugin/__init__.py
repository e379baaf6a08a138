"""The plugins' door: backends, devices and stages, and the small tools that they all need.

Every command loads every plugin, so this imports neither numpy nor onnx.
"""

from accelcheck.errors import AccelcheckError, choose, unknown
from accelcheck.mutation.mutant import Mutant, Site, Sites
from accelcheck.plugin.backend import Artifact, Backend, Job
from accelcheck.plugin.device import Device, Findings, Judgement, Observation
from accelcheck.plugin.placement import Placement, offload_check, offload_details
from accelcheck.plugin.registry import all_targets, find_target
from accelcheck.plugin.stage import Stage
from accelcheck.results.throughput import throughput_check
from accelcheck.results.trends import Snapshot, changes
from accelcheck.support import process, tools
from accelcheck.support.process import Finished, Group
from accelcheck.support.progress import heartbeat, log
from accelcheck.support.tables import counted, printable, table
from accelcheck.support.tools import Recipe, Tool
from accelcheck.support.userfiles import Schema, error_at, in_words, read_json, read_text, read_toml
from accelcheck.support.writing import TrackedFolder, write_atomically

__all__ = [
    "AccelcheckError",
    "Artifact",
    "Backend",
    "Device",
    "Findings",
    "Finished",
    "Group",
    "Job",
    "Judgement",
    "Mutant",
    "Observation",
    "Placement",
    "Recipe",
    "Schema",
    "Site",
    "Sites",
    "Snapshot",
    "Stage",
    "Tool",
    "TrackedFolder",
    "all_targets",
    "changes",
    "choose",
    "counted",
    "error_at",
    "find_target",
    "heartbeat",
    "in_words",
    "log",
    "offload_check",
    "offload_details",
    "printable",
    "process",
    "read_json",
    "read_text",
    "read_toml",
    "table",
    "throughput_check",
    "tools",
    "unknown",
    "write_atomically",
]
