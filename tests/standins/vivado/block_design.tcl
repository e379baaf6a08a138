# The project and block-design commands of the stand-in. Names are as in scripts that Vivado itself has written.

set properties {
    processing_system7 {PCW_USE_M_AXI_GP0 1 PCW_USE_S_AXI_HP0 0 PCW_FPGA0_PERIPHERAL_FREQMHZ 50}
    zynq_ultra_ps_e {
        PSU__USE__M_AXI_GP0 0 PSU__USE__M_AXI_GP1 0 PSU__USE__M_AXI_GP2 1 PSU__USE__S_AXI_GP2 0
        PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ 100
    }
    proc_sys_reset {}
    smartconnect {NUM_SI 2 NUM_MI 1}
    axi_gpio {C_ALL_OUTPUTS 0 C_GPIO_WIDTH 32}
    axi_dma {
        c_include_sg 1 c_sg_include_stscntrl_strm 1 c_sg_length_width 14 c_include_mm2s 1 c_include_s2mm 1
        c_m_axi_mm2s_data_width 32 c_m_axis_mm2s_tdata_width 32 c_mm2s_burst_size 16
        c_m_axi_s2mm_data_width 32 c_s_axis_s2mm_tdata_width 32 c_s2mm_burst_size 16
    }
    accel_shell {}
}
set cells {}
set joined {}

proc shell_text {} {
    set channel [open accel_shell.v]
    set text [read $channel]
    close $channel
    return $text
}

# The pins of a cell as it is configured now. All must be connected.
proc pins_of {cell} {
    dict with ::cells $cell {}
    switch $kind {
        processing_system7 {
            set pins {FCLK_CLK0 FCLK_RESET0_N}
            set optional {
                PCW_USE_M_AXI_GP0 {M_AXI_GP0 M_AXI_GP0_ACLK} PCW_USE_S_AXI_HP0 {S_AXI_HP0 S_AXI_HP0_ACLK}
            }
        }
        zynq_ultra_ps_e {
            set pins {pl_clk0 pl_resetn0}
            set optional {
                PSU__USE__M_AXI_GP0 {M_AXI_HPM0_FPD maxihpm0_fpd_aclk} PSU__USE__M_AXI_GP1 {maxihpm1_fpd_aclk}
                PSU__USE__M_AXI_GP2 {maxihpm0_lpd_aclk} PSU__USE__S_AXI_GP2 {S_AXI_HP0_FPD saxihp0_fpd_aclk}
            }
        }
        proc_sys_reset {return {slowest_sync_clk ext_reset_in peripheral_aresetn}}
        axi_gpio {return {S_AXI s_axi_aclk s_axi_aresetn gpio_io_o}}
        axi_dma {
            set pins {S_AXI_LITE s_axi_lite_aclk axi_resetn}
            set optional {
                c_include_mm2s {M_AXI_MM2S M_AXIS_MM2S m_axi_mm2s_aclk} c_include_sg {M_AXI_SG m_axi_sg_aclk}
                c_include_s2mm {M_AXI_S2MM S_AXIS_S2MM m_axi_s2mm_aclk}
            }
        }
        smartconnect {
            set pins {aclk aresetn}
            foreach {side count} [list S $NUM_SI M $NUM_MI] {
                for {set index 0} {$index < $count} {incr index} {
                    lappend pins [format %s%02d_AXI $side $index]
                }
            }
            return $pins
        }
        accel_shell {return [concat aclk aresetn frames [lsort -unique [regexp -all -inline {[sm]_axis\d+} [shell_text]]]]}
    }
    foreach {switch more} $optional {
        if {[set $switch]} {
            lappend pins {*}$more
        }
    }
    return $pins
}

proc pin {path} {
    lassign [split $path /] cell name
    if {$name ni [pins_of $cell]} {
        error "ERROR: \[BD 5-232\] No pins matched '$path'"
    }
    return $path
}

foreach name {current_project current_fileset create_bd_design assign_bd_address save_bd_design} {
    command $name {} "return $name"
}
command create_project {-part 1} {set ::project [lindex $plain 1]/[lindex $plain 0]}
command update_compile_order {-fileset 1}
command get_files {} {return $plain}
command make_wrapper {-files 1 -top 0 -import 0}
command apply_bd_automation {-rule 1 -config 1}
command get_ipdefs {} {return [string map {* 1.0} [lindex $plain 0]]}
command get_property {} {return [lindex $plain 1]}
command get_bd_cells {} {return [lindex $plain 0]}
command get_bd_pins {} {return [pin [lindex $plain 0]]}
command get_bd_intf_pins {} {return [pin [lindex $plain 0]]}
command connect_bd_net {} {dict set ::joined [lindex $plain 1] [lindex $plain 0]}
command connect_bd_intf_net {} {
    foreach end $plain {
        if {$end in $::joined} {
            error "ERROR: \[BD 41-171\] $end is already connected"
        }
    }
    dict set ::joined [lindex $plain 1] [lindex $plain 0]
}
command create_bd_cell {-type 1 -vlnv 1 -reference 1} {
    set kind [expr {[dict exists $given -vlnv] ? [lindex [split [dict get $given -vlnv] :] 2] : [dict get $given -reference]}]
    dict set ::cells [lindex $plain 0] [dict merge [dict get $::properties $kind] [list kind $kind]]
    return [lindex $plain 0]
}
command set_property {-dict 1} {
    if {![dict exists $given -dict]} {
        if {[lindex $plain 0] ni {board_part include_dirs verilog_define synth_checkpoint_mode top}} {
            error "ERROR: \[Common 17-142\] Invalid property name '[lindex $plain 0]'"
        }
        return
    }
    foreach {key value} [dict get $given -dict] {
        set key [string range $key [string length CONFIG.] end]
        if {![dict exists $::cells [lindex $plain 0] $key]} {
            error "ERROR: \[BD 41-1276\] Parameter $key does not exist on $plain"
        }
        dict set ::cells [lindex $plain 0] $key $value
    }
}
command validate_bd_design {} {
    dict for {cell settings} $::cells {
        foreach name [pins_of $cell] {
            if {"$cell/$name" ni $::joined} {
                error "ERROR: \[BD 41-758\] $cell/$name is not connected"
            }
        }
        if {[dict exists $::joined $cell/S_AXIS_S2MM]} {
            set bus [lindex [split [dict get $::joined $cell/S_AXIS_S2MM] /] 1]
            regexp "\\\[(\\d+):0\\\] ${bus}_tdata" [shell_text] -> top
            dict set ::cells $cell c_s_axis_s2mm_tdata_width [expr {$top + 1}]
        }
    }
}
command generate_target {} {
    set text "<EDKSYSTEM><MODULES>\n"
    dict for {cell settings} $::cells {
        append text "<MODULE FULLNAME=\"/$cell\" MODTYPE=\"[dict get $settings kind]\"><PARAMETERS>\n"
        set port {}
        dict for {key value} $settings {
            append text "<PARAMETER NAME=\"[string toupper $key]\" VALUE=\"$value\"/>\n"
            if {[string match *FREQMHZ $key]} {
                set hertz [expr {round(1e6 * ($::clock_mhz eq {} ? $value : $::clock_mhz))}]
                set port "<PORT CLKFREQUENCY=\"$hertz\" DIR=\"O\" NAME=\"[lindex [pins_of $cell] 0]\" SIGIS=\"clk\"/>"
            }
        }
        append text "</PARAMETERS><PORTS>$port</PORTS></MODULE>\n"
    }
    set folder [expr {$::version < 2020.2 ? "srcs" : "gen"}]
    write $::project.$folder/sources_1/bd/system/hw_handoff/system.hwh "$text</MODULES></EDKSYSTEM>"
}
