// Sends BEATS0 beats of one input, then BEATS1 of the other, and so on.
module ac_concat #(
    parameter int WIDTH = 8,
    parameter int BEATS0 = 1,
    parameter int BEATS1 = 1
) (
    input  logic clk,
    input  logic rst,

    input  logic [WIDTH-1:0] in0_data,
    input  logic             in0_valid,
    output logic             in0_ready,

    input  logic [WIDTH-1:0] in1_data,
    input  logic             in1_valid,
    output logic             in1_ready,

    output logic [WIDTH-1:0] out_data,
    output logic             out_valid,
    input  logic             out_ready
);
    localparam int BITS = $clog2(BEATS0 + BEATS1);
    logic [BITS-1:0] beat;
    logic advance, unused_last;
    wire second = beat >= BITS'(BEATS0);
    wire offered = second ? in1_valid : in0_valid;
    wire busy = offered && advance;
    assign in0_ready = advance && !second;
    assign in1_ready = advance && second;

    ac_counter #(.COUNT(BEATS0 + BEATS1)) beats (.clk, .rst, .step(busy), .value(beat), .last(unused_last));
    ac_skid #(.WIDTH(WIDTH)) result (
        .clk, .rst, .in_data(second ? in1_data : in0_data), .in_valid(offered), .in_ready(advance),
        .out_data, .out_valid, .out_ready
    );
endmodule
