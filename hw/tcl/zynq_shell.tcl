# Joins the design to a Zynq's processing system through AXI DMA, and writes overlay.bit and overlay.hwh.
#
# No board file is needed: a PYNQ image has set up the processing system by the time that it loads an overlay.

source [file join [file dirname [info script]] job.tcl]

proc add_ip {kind name {properties {}}} {
    set vlnv [get_property VLNV [lindex [get_ipdefs xilinx.com:ip:$kind:*] end]]
    set cell [create_bd_cell -type ip -vlnv $vlnv $name]
    configure $name $properties
    return $cell
}

proc configure {name properties} {
    set pairs {}
    foreach {key value} $properties {
        lappend pairs CONFIG.$key $value
    }
    if {[llength $pairs]} {
        set_property -dict $pairs [get_bd_cells $name]
    }
}

proc join_bus {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

proc drive {source args} {
    foreach sink $args {
        connect_bd_net [get_bd_pins $source] [get_bd_pins $sink]
    }
}

# Returns the names of its pins.
proc add_processing_system {} {
    set preset [llength [settings board_part]]
    if {[setting family] eq "xc7"} {
        apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 \
            -config [list make_external {FIXED_IO, DDR} apply_board_preset $preset Master Disable Slave Disable] \
            [add_ip processing_system7 ps]
        configure ps [list PCW_USE_M_AXI_GP0 1 PCW_USE_S_AXI_HP0 1 PCW_FPGA0_PERIPHERAL_FREQMHZ [setting clock_mhz]]
        return {
            clock ps/FCLK_CLK0 reset ps/FCLK_RESET0_N control ps/M_AXI_GP0 memory ps/S_AXI_HP0
            clocked {ps/M_AXI_GP0_ACLK ps/S_AXI_HP0_ACLK}
        }
    }
    set cell [add_ip zynq_ultra_ps_e ps]
    if {$preset} {
        apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset 1} $cell
    }
    configure ps [list PSU__USE__M_AXI_GP0 1 PSU__USE__M_AXI_GP1 0 PSU__USE__M_AXI_GP2 0 PSU__USE__S_AXI_GP2 1 \
        PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ [setting clock_mhz]]
    return {
        clock ps/pl_clk0 reset ps/pl_resetn0 control ps/M_AXI_HPM0_FPD memory ps/S_AXI_HP0_FPD
        clocked {ps/maxihpm0_fpd_aclk ps/saxihp0_fpd_aclk}
    }
}

# One DMA engine for each stream. `number` counts them all, and `index` those of one direction.
proc add_dma {channel index number width ps} {
    set sends [expr {$channel eq "mm2s"}]
    set name [format %s_%02d [expr {$sends ? "send" : "receive"}] $index]
    set bus_width [expr {max($width, 64)}]
    add_ip axi_dma $name [list c_include_sg 0 c_sg_include_stscntrl_strm 0 c_sg_length_width 26 \
        c_include_mm2s $sends c_include_s2mm [expr {!$sends}]]
    # Bursts of 2 KiB.
    configure $name [list c_m_axi_${channel}_data_width $bus_width c_${channel}_burst_size [expr {16384 / $bus_width}]]
    if {$sends} {
        configure $name [list c_m_axis_mm2s_tdata_width $width]
        join_bus $name/M_AXIS_MM2S shell/s_axis$index
    } else {
        # The width of this stream comes from the design's port.
        join_bus shell/m_axis$index $name/S_AXIS_S2MM
    }
    join_bus [format control/M%02d_AXI [expr {$number + 1}]] $name/S_AXI_LITE
    join_bus $name/M_AXI_[string toupper $channel] [format memory/S%02d_AXI $number]
    drive [dict get $ps clock] $name/s_axi_lite_aclk $name/m_axi_${channel}_aclk
    drive reset/peripheral_aresetn $name/axi_resetn
}

create_project overlay project -part [setting part]
if {[llength [settings board_part]]} {
    set_property board_part [setting board_part] [current_project]
}
read_design
set_property include_dirs [settings include] [current_fileset]
set_property verilog_define [settings define] [current_fileset]
# A block design takes only plain Verilog as the top of a module.
read_verilog accel_shell.v
update_compile_order -fileset sources_1

create_bd_design system
set ps [add_processing_system]
set streams [expr {[llength [settings sender]] + [llength [settings receiver]]}]
create_bd_cell -type module -reference accel_shell shell
add_ip proc_sys_reset reset
add_ip smartconnect control [list NUM_SI 1 NUM_MI [expr {$streams + 1}]]
add_ip smartconnect memory [list NUM_SI $streams NUM_MI 1]
add_ip axi_gpio accelcheck_frames {C_ALL_OUTPUTS 1 C_GPIO_WIDTH 32}

join_bus [dict get $ps control] control/S00_AXI
join_bus control/M00_AXI accelcheck_frames/S_AXI
join_bus memory/M00_AXI [dict get $ps memory]
drive accelcheck_frames/gpio_io_o shell/frames
drive [dict get $ps clock] {*}[dict get $ps clocked] \
    reset/slowest_sync_clk control/aclk memory/aclk accelcheck_frames/s_axi_aclk shell/aclk
drive [dict get $ps reset] reset/ext_reset_in
drive reset/peripheral_aresetn control/aresetn memory/aresetn accelcheck_frames/s_axi_aresetn shell/aresetn

set number -1
foreach {channel key} {mm2s sender s2mm receiver} {
    set index -1
    foreach width [settings $key] {
        add_dma $channel [incr index] [incr number] $width $ps
    }
}

assign_bd_address
validate_bd_design
save_bd_design

# Synthesis stays in this process, and so in this folder and this log.
set system [get_files system.bd]
set_property synth_checkpoint_mode None $system
generate_target all $system
make_wrapper -files $system -top -import
set_property top system_wrapper [current_fileset]
update_compile_order -fileset sources_1
synthesize -top system_wrapper
implement
write_bitstream -force overlay.bit

# In overlay.srcs until Vivado 2020.1, and in overlay.gen since.
file copy -force [lindex [glob project/overlay.*/sources_1/bd/system/hw_handoff/system.hwh] 0] overlay.hwh
