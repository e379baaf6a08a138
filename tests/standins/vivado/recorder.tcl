# Runs a Vivado script. A command, option, IP, property or pin that is not listed here is an error.
#
# STANDIN_VIVADO is a Tcl dict that chooses what happens: see `outcome` below.

set here [file dirname [file normalize [info script]]]
set outcome {version 2022.2 luts 900 slack 1.250 clock_mhz {} licence 1 fails_in {} stops_in {} log {} gate {}}
if {[info exists env(STANDIN_VIVADO)]} {
    set outcome [dict merge $outcome $env(STANDIN_VIVADO)]
}
dict with outcome {}

proc write {path text {mode w}} {
    file mkdir [file dirname $path]
    set channel [open $path $mode]
    puts $channel $text
    close $channel
}

proc fill {template} {
    set channel [open $::here/$template]
    set text [read $channel]
    close $channel
    return [uplevel 1 [list subst -nobackslashes -nocommands $text]]
}

# `options` maps each option to whether it takes a value. The body sees them in `given`, and the rest in `plain`.
proc command {name options {body {}}} {
    proc $name args [string cat [list lassign] " \[[list parse $name $options] \$args\] given plain\n" $body]
}

proc parse {name options words} {
    if {$::log ne {}} {
        write $::log [concat $name $words] a
    }
    if {$name eq $::fails_in} {
        error "ERROR: \[Common 17-69\] Command failed: $name failed"
    }
    if {$name eq $::stops_in} {
        exit 0
    }
    set given {}
    set plain {}
    while {[llength $words]} {
        set words [lassign $words word]
        if {![string match -* $word]} {
            lappend plain $word
        } elseif {![dict exists $options $word]} {
            error "ERROR: \[Common 17-170\] Unknown option '$word' of $name"
        } elseif {[dict get $options $word]} {
            set words [lassign $words value]
            dict set given $word $value
        } else {
            dict set given $word 1
        }
    }
    return [list $given $plain]
}

set state {}
proc advance {from to} {
    if {$::state ni $from} {
        error "ERROR: the design is '$::state', and cannot become '$to'"
    }
    set ::state $to
}

set sources {}
command read_verilog {-sv 0} {
    foreach path [lindex $plain 0] {
        if {![file isfile $path]} {
            error "ERROR: \[Vivado 12-172\] File or Directory '$path' does not exist"
        }
        lappend ::sources $path
    }
}
command read_xdc {-mode 1} {source [lindex $plain 0]}
command create_clock {-name 1 -period 1}
command get_ports {} {return $plain}
command set_msg_config {-id 1 -new_severity 1}
command synth_design {-top 1 -part 1 -mode 1 -include_dirs 1 -verilog_define 1} {
    if {!$::licence} {
        error "ERROR: \[Common 17-345\] A valid license was not found for feature 'Synthesis' and/or device 'xc7z020'."
    }
    while {$::gate ne {} && ![file exists $::gate]} {
        after 20
    }
    set ::part [dict get $given -part]
    advance {{}} synthesized
}
command opt_design {} {advance synthesized optimized}
command place_design {} {
    if {$::luts > 53200} {
        error "ERROR: \[Place 30-640\] Place Check : This design requires more Slice LUTs cells than are available"
    }
    advance optimized placed
}
command phys_opt_design {} {advance placed placed}
command route_design {} {advance placed routed}
command report_utilization {-file 1} {write [dict get $given -file] [fill utilization.rpt]}
command report_timing_summary {-file 1} {
    advance routed routed
    set failing [expr {$::slack < 0 ? 31 : 0}]
    set verdict [expr {$::slack < 0 ? "VIOLATED" : "MET"}]
    write [dict get $given -file] [fill timing.rpt]
}

# The header of a real .bit file. In place of frames comes an archive of the sources, for the stand-in board.
command write_bitstream {-force 0} {
    advance routed routed
    write sources.txt [join $::sources \n]
    exec tar -cf ../sources.tar --exclude=./project .
    set channel [open ../sources.tar rb]
    set data [read $channel]
    close $channel
    set channel [open [lindex $plain 0] wb]
    puts -nonewline $channel [binary format H* 00090ff00ff00ff00ff0000001]
    foreach {key value} [list a system_wrapper b [regsub -all {^xc|-\d$} $::part {}] c 2024/01/01 d 12:00:00] {
        puts -nonewline $channel [binary format aSa*x $key [expr {[string length $value] + 1}] $value]
    }
    puts -nonewline $channel [binary format aIa* e [string length $data] $data]
    close $channel
}

source $here/block_design.tcl

if {$argv eq "-version"} {
    puts "Vivado v$version (64-bit)"
    exit
}
if {[catch {source [dict get [lindex [parse vivado {-mode 1 -source 1 -nojournal 0 -nolog 0 -notrace 0} $argv] 0] -source]} problem]} {
    puts $problem
    exit 1
}
