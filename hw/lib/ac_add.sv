// GAIN0 * in0 + GAIN1 * in1, element by element. The gains are two's complement, and bring both to one scale.
module ac_add #(
    parameter int PE = 1,
    parameter int IN0_BITS = 4,
    parameter bit IN0_SIGNED = 1,
    parameter int IN1_BITS = 4,
    parameter bit IN1_SIGNED = 1,
    parameter int OUT_BITS = 5,
    parameter logic [OUT_BITS-1:0] GAIN0 = 1,
    parameter logic [OUT_BITS-1:0] GAIN1 = 1
) (
    input  logic clk,
    input  logic rst,

    input  logic [PE*IN0_BITS-1:0] in0_data,
    input  logic                   in0_valid,
    output logic                   in0_ready,

    input  logic [PE*IN1_BITS-1:0] in1_data,
    input  logic                   in1_valid,
    output logic                   in1_ready,

    output logic [PE*OUT_BITS-1:0] out_data,
    output logic                   out_valid,
    input  logic                   out_ready
);
    logic advance;
    wire busy = advance && in0_valid && in1_valid;
    assign in0_ready = busy;
    assign in1_ready = busy;

    logic [PE*OUT_BITS-1:0] sums;
    for (genvar p = 0; p < PE; p++) begin : lane
        wire signed [IN0_BITS:0] a = {IN0_SIGNED && in0_data[(p+1)*IN0_BITS-1], in0_data[p*IN0_BITS+:IN0_BITS]};
        wire signed [IN1_BITS:0] b = {IN1_SIGNED && in1_data[(p+1)*IN1_BITS-1], in1_data[p*IN1_BITS+:IN1_BITS]};
        assign sums[p*OUT_BITS+:OUT_BITS] = OUT_BITS'(a) * $signed(GAIN0) + OUT_BITS'(b) * $signed(GAIN1);
    end

    ac_skid #(.WIDTH(PE * OUT_BITS)) result (
        .clk, .rst, .in_data(sums), .in_valid(in0_valid && in1_valid), .in_ready(advance),
        .out_data, .out_valid, .out_ready
    );
endmodule
