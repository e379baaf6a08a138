// Thresholding by a pipelined binary search: the output is LOWEST plus the number of thresholds passed.
//
// Lane L of stage S reads the file FILE_PREFIX + "LLL_S.mem" (hex digits), with 2**S words for each of the FOLDS
// beats after which the channels repeat. A word is {falling, threshold}: a falling one is passed by values below it.
module ac_threshold #(
    parameter int PE = 1,
    parameter int FOLDS = 2,
    parameter int IN_BITS = 8,
    parameter bit IN_SIGNED = 1,
    parameter int STAGES = 2,
    parameter int OUT_BITS = 2,
    parameter int LOWEST = 0,
    parameter FILE_PREFIX = ""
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
    if (STAGES < 1 || STAGES > 16 || PE > 4096) begin : bad_size
        $error("STAGES must be from 1 to 16, and PE at most 4096");
    end

    // Values are compared with their sign bit flipped. One more bit gives a threshold that none reaches.
    localparam logic [IN_BITS-1:0] SIGN = IN_BITS'(IN_SIGNED) << (IN_BITS - 1);
    localparam int FOLD_BITS = FOLDS > 1 ? $clog2(FOLDS) : 1;

    function automatic logic [7:0] digit(int number);
        digit = 8'(number % 16 + (number % 16 < 10 ? 48 : 87));
    endfunction

    wire busy = in_valid && in_ready;
    logic [FOLD_BITS-1:0] fold;
    logic unused_last_fold;
    ac_counter #(.COUNT(FOLDS)) folds (.clk, .rst, .step(busy), .value(fold), .last(unused_last_fold));

    logic [STAGES-1:0] valid;
    wire [STAGES:0] offered = {valid, in_valid};
    always_ff @(posedge clk) begin
        if (rst) valid <= '0;
        else if (in_ready) valid <= offered[STAGES-1:0];
    end

    logic [PE*OUT_BITS-1:0] levels;
    for (genvar p = 0; p < PE; p++) begin : lane
        for (genvar s = 0; s < STAGES; s++) begin : stage
            localparam int WORDS = FOLDS << s;
            localparam int ADDRESS_BITS = WORDS > 1 ? $clog2(WORDS) : 1;
            localparam NAME = {FILE_PREFIX, digit(p / 256), digit(p / 16), digit(p), "_", digit(s), ".mem"};
            wire enable = in_ready && offered[s];
            logic [IN_BITS-1:0] value_in, value;
            logic [FOLD_BITS+s-1:0] path_in, path;  // the fold, then each earlier stage's answer
            logic [IN_BITS+1:0] word;
            if (s == 0) begin : first
                assign value_in = in_data[p*IN_BITS+:IN_BITS] ^ SIGN;
                assign path_in  = fold;
            end else begin : later
                assign value_in = stage[s-1].value;
                assign path_in  = stage[s-1].path_out;
            end
            ac_rom #(.WIDTH(IN_BITS + 2), .DEPTH(WORDS), .FILE(FILE_PREFIX == 0 ? '0 : NAME))
                thresholds (.clk, .enable, .address(ADDRESS_BITS'(path_in)), .data(word));
            always_ff @(posedge clk) begin
                if (enable) begin
                    value <= value_in;
                    path  <= path_in;
                end
            end
            wire passed = ({1'b0, value} >= word[IN_BITS:0]) != word[IN_BITS+1];
            wire [FOLD_BITS+s:0] path_out = {path, passed};
        end
        assign levels[p*OUT_BITS+:OUT_BITS] = OUT_BITS'(stage[STAGES-1].path_out[STAGES-1:0]) + OUT_BITS'(LOWEST);
        wire unused = &stage[STAGES-1].path_out;
    end

    ac_skid #(.WIDTH(PE * OUT_BITS)) result (
        .clk, .rst, .in_data(levels), .in_valid(offered[STAGES]), .in_ready, .out_data, .out_valid, .out_ready
    );
endmodule
