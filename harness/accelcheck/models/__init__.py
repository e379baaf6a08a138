"""Models: reading, writing and cutting them, and where hardware starts and ends in one."""

from accelcheck.models.annotations import annotate_type, annotated_types
from accelcheck.models.base import Model
from accelcheck.models.catalog import Bits, BuiltIn
from accelcheck.models.cutting import extract
from accelcheck.models.dialects import with_domains
from accelcheck.models.edges import ASK_FOR_TYPE, first_integers, last_integers, refuse_weights_on_host
from accelcheck.models.importer import inlined
from accelcheck.models.lowering import standard_model
from accelcheck.models.onnx_model import OnnxModel
from accelcheck.models.writer import Writer, value_info

__all__ = [
    "ASK_FOR_TYPE",
    "Bits",
    "BuiltIn",
    "Model",
    "OnnxModel",
    "Writer",
    "annotate_type",
    "annotated_types",
    "extract",
    "first_integers",
    "inlined",
    "last_integers",
    "refuse_weights_on_host",
    "standard_model",
    "value_info",
    "with_domains",
]
