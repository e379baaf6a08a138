"""SystemVerilog, C++ and templates that accelcheck hands to outside tools."""
