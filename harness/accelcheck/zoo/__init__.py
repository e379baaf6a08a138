"""The built-in models, and the means to write more of their kind."""

from accelcheck.models.catalog import Bits, BuiltIn
from accelcheck.zoo import convnets, mnist, perceptrons
from accelcheck.zoo.network import Network, Signal

__all__ = ["BUILT_INS", "Network", "Signal"]

BUILT_INS = (
    BuiltIn("tfc", perceptrons.tfc),
    BuiltIn("sfc", perceptrons.sfc),
    BuiltIn("lfc", perceptrons.lfc),
    BuiltIn("cnv", convnets.cnv),
    BuiltIn("resnet", convnets.resnet),
    BuiltIn("mobilenet", convnets.mobilenet),
    BuiltIn("tfc-mnist", mnist.tfc_mnist, fixed_bits=Bits(2, 2)),
)
