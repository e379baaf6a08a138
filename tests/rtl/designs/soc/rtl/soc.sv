`timescale 1ns / 1ps
`include "config.svh"
module soc #(
    parameter STAGES = 1,
    localparam LANES = `LANES
) (
    input ACLK,
    input RESET,  // active low, whatever its name says
    input cfg_enable,
    input [31:0] cfg_address,
    input types::byte_t S_AXIS_TDATA,
    input S_AXIS_TVALID, S_AXIS_TLAST,
    input [3:0] S_AXIS_TUSER,
    output S_AXIS_TREADY,
    output [8*LANES-1:0] M_AXIS_TDATA,
    output M_AXIS_TVALID, M_AXIS_TLAST,
    input M_AXIS_TREADY,
    output irq
);
    if (STAGES < 1) $error("STAGES must be 1 or more");
    axis link[STAGES+1] ();
    assign link[0].tdata = cfg_enable ? S_AXIS_TDATA + cfg_address : 0;
    assign link[0].tlast = S_AXIS_TLAST;
    assign link[0].tvalid = S_AXIS_TVALID;
    assign S_AXIS_TREADY = link[0].tready;
    for (genvar i = 0; i < STAGES; i++) begin : stages
        skid buffer (ACLK, RESET, link[i], link[i+1]);
    end
    if (LANES > 1)
        widen #(LANES) wide (
            .clk_i(ACLK), .rst_ni(RESET),
            .data_i(link[STAGES].tdata), .valid_i(link[STAGES].tvalid), .last_i(link[STAGES].tlast), .ready_o(link[STAGES].tready),
            .data_o(M_AXIS_TDATA), .valid_o(M_AXIS_TVALID), .last_o(M_AXIS_TLAST), .ready_i(M_AXIS_TREADY)
        );
endmodule
