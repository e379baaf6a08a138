# Synthesizes, places and routes the design alone, with no pins.

source [file join [file dirname [info script]] job.tcl]

set constraints [open clock.xdc w]
puts $constraints [format {create_clock -name clk -period %.3f [get_ports clk]} [setting clock_ns]]
close $constraints

read_design
read_xdc -mode out_of_context clock.xdc
synthesize -top accel_top -mode out_of_context
implement
