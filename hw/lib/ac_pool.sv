// Reduces COUNT pixels of FOLDS beats to one: their sum, or for each channel their maximum or minimum.
module ac_pool #(
    parameter int PE = 1,
    parameter int FOLDS = 2,
    parameter int COUNT = 4,
    parameter int IN_BITS = 4,
    parameter bit IN_SIGNED = 1,
    parameter int OUT_BITS = 4,
    parameter bit SUM = 0,
    parameter logic [FOLDS*PE-1:0] MINIMUM = '0  // one bit for each channel
) (
    input  logic clk,
    input  logic rst,

    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic                  in_valid,
    output logic                  in_ready,

    output logic [PE*OUT_BITS-1:0] out_data,
    output logic                   out_valid,
    input  logic                   out_ready
);
    if (!SUM && OUT_BITS != IN_BITS) begin : bad_bits
        $error("a maximum has the bits of its inputs");
    end

    wire busy = in_valid && in_ready;
    logic [(FOLDS > 1 ? $clog2(FOLDS) : 1)-1:0] fold;
    logic [(COUNT > 1 ? $clog2(COUNT) : 1)-1:0] pixel;
    logic last_fold, last_pixel;
    ac_counter #(.COUNT(FOLDS)) folds (.clk, .rst, .step(busy), .value(fold), .last(last_fold));
    ac_counter #(.COUNT(COUNT)) pixels (.clk, .rst, .step(busy && last_fold), .value(pixel), .last(last_pixel));

    logic [PE*OUT_BITS-1:0] partial[FOLDS];
    logic [PE*OUT_BITS-1:0] updated;
    wire [PE*OUT_BITS-1:0] earlier = partial[fold];
    for (genvar p = 0; p < PE; p++) begin : lane
        wire [IN_BITS-1:0] x = in_data[p*IN_BITS+:IN_BITS];
        wire [OUT_BITS-1:0] so_far = earlier[p*OUT_BITS+:OUT_BITS];
        wire signed [IN_BITS:0] value = {IN_SIGNED && x[IN_BITS-1], x};
        if (SUM) begin : add
            assign updated[p*OUT_BITS+:OUT_BITS] = (pixel == 0 ? '0 : so_far) + OUT_BITS'(value);
        end else begin : select
            wire larger = value > $signed({IN_SIGNED && so_far[OUT_BITS-1], so_far});
            assign updated[p*OUT_BITS+:OUT_BITS] = pixel == 0 || larger != MINIMUM[32'(fold)*PE+p] ? x : so_far;
        end
    end
    always_ff @(posedge clk) if (busy) partial[fold] <= updated;

    ac_skid #(.WIDTH(PE * OUT_BITS)) result (
        .clk, .rst, .in_data(updated), .in_valid(in_valid && last_pixel), .in_ready, .out_data, .out_valid, .out_ready
    );
endmodule
