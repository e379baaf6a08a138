// The index of the largest of FOLDS * PE elements. Of equal ones it takes the first.
module ac_top1 #(
    parameter int PE = 1,
    parameter int FOLDS = 4,
    parameter int IN_BITS = 8,
    parameter bit IN_SIGNED = 1,
    parameter int OUT_BITS = 2
) (
    input  logic clk,
    input  logic rst,

    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic                  in_valid,
    output logic                  in_ready,

    output logic [OUT_BITS-1:0] out_data,
    output logic                out_valid,
    input  logic                out_ready
);
    // With the sign bit flipped, signed values compare as unsigned ones.
    localparam logic [IN_BITS-1:0] SIGN = IN_BITS'(IN_SIGNED) << (IN_BITS - 1);

    wire busy = in_valid && in_ready;
    logic [(FOLDS > 1 ? $clog2(FOLDS) : 1)-1:0] fold;
    logic last;
    ac_counter #(.COUNT(FOLDS)) folds (.clk, .rst, .step(busy), .value(fold), .last);

    logic [IN_BITS-1:0] best;
    logic [OUT_BITS-1:0] best_at;
    for (genvar p = 0; p < PE; p++) begin : lane
        wire [IN_BITS-1:0] value = in_data[p*IN_BITS+:IN_BITS] ^ SIGN;
        wire [OUT_BITS-1:0] at = OUT_BITS'(32'(fold) * PE + p);
        logic [IN_BITS-1:0] leader;
        logic [OUT_BITS-1:0] leader_at;
        if (p == 0) begin : first
            assign {leader, leader_at} = fold == 0 || value > best ? {value, at} : {best, best_at};
        end else begin : later
            assign {leader, leader_at} = value > lane[p-1].leader ? {value, at} : {lane[p-1].leader, lane[p-1].leader_at};
        end
    end
    always_ff @(posedge clk) if (busy) {best, best_at} <= {lane[PE-1].leader, lane[PE-1].leader_at};

    ac_skid #(.WIDTH(OUT_BITS)) result (
        .clk, .rst, .in_data(lane[PE-1].leader_at), .in_valid(in_valid && last), .in_ready,
        .out_data, .out_valid, .out_ready
    );
endmodule
