# What both flows share. They run in a copy of rtl/, where the design finds its memory files.
#
# job.txt has a key, a space and a value on each line. It is read as data, so no name in it can run as Tcl.

set job [dict create source {} include {} define {} sender {} receiver {} board_part {}]
set channel [open job.txt]
fconfigure $channel -encoding utf-8
while {[gets $channel line] >= 0} {
    regexp {^(\S+) (.*)$} $line -> key value
    dict lappend job $key $value
}
close $channel

proc setting {key} {
    return [lindex [dict get $::job $key] 0]
}

proc settings {key} {
    return [dict get $::job $key]
}

proc read_design {} {
    # Left as a warning, a memory file that cannot be read gives a design with no weights.
    set_msg_config -id {Synth 8-4445} -new_severity ERROR
    foreach path [settings source] {
        read_verilog -sv [list $path]
    }
}

proc synthesize {args} {
    if {[llength [settings include]]} {
        lappend args -include_dirs [settings include]
    }
    foreach define [settings define] {
        lappend args -verilog_define $define
    }
    synth_design -part [setting part] {*}$args
}

proc implement {} {
    opt_design
    # A design that is too large stops the placer, and this report says why.
    report_utilization -file utilization.rpt
    place_design
    phys_opt_design
    route_design
    report_utilization -file utilization.rpt
    report_timing_summary -file timing.rpt
}
