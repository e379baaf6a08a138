"""What models are made of, and what goes through them: graphs, values, frames and their comparison."""

from accelcheck.datatypes import BIPOLAR, DataType
from accelcheck.ir.calls import as_calls, from_calls
from accelcheck.ir.comparison import Comparison, Tolerance, compare_arrays, shape_mismatch
from accelcheck.ir.frames import Frames, Integers, Port, frame_count
from accelcheck.ir.graph import Graph, Tensor
from accelcheck.ir.node import Node
from accelcheck.ir.values import Array, is_float

__all__ = [
    "BIPOLAR",
    "Array",
    "Comparison",
    "DataType",
    "Frames",
    "Graph",
    "Integers",
    "Node",
    "Port",
    "Tensor",
    "Tolerance",
    "as_calls",
    "compare_arrays",
    "frame_count",
    "from_calls",
    "is_float",
    "shape_mismatch",
]
