"""The programs that accelcheck installs for these stages."""

from accelcheck.plugin import Recipe

YOSYS = Recipe("yosys", "yosys", "-V", "0.69", ("yosys=0.69",), "synthesis")
