// Matrix-vector unit: PE rows times SIMD columns in each cycle.
//
// A vector of COLUMN_FOLDS beats is used as it arrives, and replayed for the other ROW_FOLDS - 1 groups of rows.
// Successive vectors take the GROUPS matrices in turn. With DEPTHWISE, each PE has input lanes of its own.
// A weight word holds SIMD weights for each PE, in the order that they are used.
module ac_mvu #(
    parameter int PE = 1,
    parameter int SIMD = 1,
    parameter int COLUMN_FOLDS = 2,
    parameter int ROW_FOLDS = 2,
    parameter int GROUPS = 1,
    parameter bit DEPTHWISE = 0,
    parameter int IN_BITS = 2,
    parameter bit IN_SIGNED = 1,
    parameter bit IN_BIPOLAR = 0,
    parameter int WEIGHT_BITS = 2,
    parameter bit WEIGHT_SIGNED = 1,
    parameter bit WEIGHT_BIPOLAR = 0,
    parameter int OUT_BITS = 8,
    parameter WEIGHT_FILE = "",
    parameter bit BLOCK_RAM = 0,
    parameter int IN_WIDTH = (DEPTHWISE ? PE : 1) * SIMD * IN_BITS
) (
    input  logic clk,
    input  logic rst,

    input  logic [IN_WIDTH-1:0] in_data,
    input  logic                in_valid,
    output logic                in_ready,

    output logic [PE*OUT_BITS-1:0] out_data,
    output logic                   out_valid,
    input  logic                   out_ready
);
    if (DEPTHWISE && ROW_FOLDS != 1) begin : bad_folds
        $error("a depthwise unit has one row fold");
    end

    localparam int WORDS = GROUPS * ROW_FOLDS * COLUMN_FOLDS;

    logic advance;
    logic [(COLUMN_FOLDS > 1 ? $clog2(COLUMN_FOLDS) : 1)-1:0] column;
    logic [(ROW_FOLDS > 1 ? $clog2(ROW_FOLDS) : 1)-1:0] row;
    logic [(WORDS > 1 ? $clog2(WORDS) : 1)-1:0] word;
    logic last_column, unused_last_row, unused_last_word;

    wire replaying = row != 0;
    wire busy = advance && (replaying || in_valid);
    assign in_ready = advance && !replaying;

    ac_counter #(.COUNT(COLUMN_FOLDS)) columns (.clk, .rst, .step(busy), .value(column), .last(last_column));
    ac_counter #(.COUNT(ROW_FOLDS)) rows (.clk, .rst, .step(busy && last_column), .value(row), .last(unused_last_row));
    ac_counter #(.COUNT(WORDS)) words (.clk, .rst, .step(busy), .value(word), .last(unused_last_word));

    // One bit for each stage: operands, products, sums, totals.
    logic [3:0] valid, ends_row;
    logic starts_row;
    always_ff @(posedge clk) begin
        if (rst) begin
            valid <= '0;
            starts_row <= 1'b1;
        end else if (advance) begin
            valid <= {valid[2:0], busy};
            ends_row <= {ends_row[2:0], last_column};
            if (valid[2]) starts_row <= ends_row[2];
        end
    end

    logic [PE*SIMD*WEIGHT_BITS-1:0] weights;
    ac_rom #(.WIDTH(PE * SIMD * WEIGHT_BITS), .DEPTH(WORDS), .FILE(WEIGHT_FILE), .BLOCK_RAM(BLOCK_RAM))
        weight_rom (.clk, .enable(busy), .address(word), .data(weights));

    logic [IN_WIDTH-1:0] values;
    if (ROW_FOLDS > 1) begin : with_replay
        logic [IN_WIDTH-1:0] vector[COLUMN_FOLDS];
        always_ff @(posedge clk) begin
            if (busy) begin
                if (replaying) begin
                    values <= vector[column];
                end else begin
                    vector[column] <= in_data;
                    values <= in_data;
                end
            end
        end
    end else begin : without_replay
        always_ff @(posedge clk) if (busy) values <= in_data;
        wire unused = &column;
    end

    logic [PE*OUT_BITS-1:0] totals;
    for (genvar p = 0; p < PE; p++) begin : pe
        logic [OUT_BITS-1:0] sum, total;
        ac_dot #(
            .LENGTH(SIMD), .IN_BITS(IN_BITS), .IN_SIGNED(IN_SIGNED), .IN_BIPOLAR(IN_BIPOLAR), .OUT_BITS(OUT_BITS),
            .WEIGHT_BITS(WEIGHT_BITS), .WEIGHT_SIGNED(WEIGHT_SIGNED), .WEIGHT_BIPOLAR(WEIGHT_BIPOLAR)
        ) dot (
            .clk, .multiply(advance && valid[0]), .gather(advance && valid[1]), .sum,
            .values(values[(DEPTHWISE ? p : 0)*SIMD*IN_BITS+:SIMD*IN_BITS]),
            .weights(weights[p*SIMD*WEIGHT_BITS+:SIMD*WEIGHT_BITS])
        );
        always_ff @(posedge clk) if (advance && valid[2]) total <= (starts_row ? '0 : total) + sum;
        assign totals[p*OUT_BITS+:OUT_BITS] = total;
    end

    ac_skid #(.WIDTH(PE * OUT_BITS)) result (
        .clk, .rst, .in_data(totals), .in_valid(valid[3] && ends_row[3]), .in_ready(advance),
        .out_data, .out_valid, .out_ready
    );
endmodule
