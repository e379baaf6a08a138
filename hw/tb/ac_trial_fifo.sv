// Stands for ac_fifo while depths are searched: the same handshake at any depth, and no data.
// When `cut`, it takes every beat and offers paced ones, so that the units on both sides run as if alone.
module ac_trial_fifo (
    input  logic        clk,
    input  logic        rst,
    input  logic [63:0] depth,
    input  logic        cut,
    input  logic [63:0] period,
    input  logic [63:0] beats,
    input  logic        in_valid,
    output logic        in_ready,
    output logic        out_valid,
    input  logic        out_ready
);
    logic [31:0] level = '0;
    logic due;
    wire direct = depth == 0;
    assign in_ready  = direct ? out_ready : level != depth[31:0];
    assign out_valid = direct ? in_valid : cut ? due : level != 0;

    ac_pacer pacer (.clk, .running(!rst), .period, .beats, .step(out_valid && out_ready), .due);
    always @(posedge clk) begin
        if (!direct && !cut && !rst) level <= level + 32'(in_valid && in_ready) - 32'(out_valid && out_ready);
    end
endmodule
