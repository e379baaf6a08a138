// Sliding windows over an image that arrives row by row, with channels last in FOLDS beats a pixel.
//
// For each output pixel and each of the GROUPS of channels, it sends the kernel's rows, columns and the group's folds.
// Positions outside the image read as PAD, which holds one pixel. Rows wait in a ring of 2**RING_BITS beats.
module ac_window #(
    parameter int WIDTH = 8,
    parameter int FOLDS = 1,
    parameter int GROUPS = 1,
    parameter int IN_ROWS = 4,
    parameter int IN_COLUMNS = 4,
    parameter int OUT_ROWS = 2,
    parameter int OUT_COLUMNS = 2,
    parameter int KERNEL_ROWS = 3,
    parameter int KERNEL_COLUMNS = 3,
    parameter int STRIDE_Y = 1,
    parameter int STRIDE_X = 1,
    parameter int DILATION_Y = 1,
    parameter int DILATION_X = 1,
    parameter int PAD_TOP = 0,
    parameter int PAD_LEFT = 0,
    parameter logic [FOLDS*WIDTH-1:0] PAD = '0,
    parameter int RING_BITS = 5
) (
    input  logic clk,
    input  logic rst,

    input  logic [WIDTH-1:0] in_data,
    input  logic             in_valid,
    output logic             in_ready,

    output logic [WIDTH-1:0] out_data,
    output logic             out_valid,
    input  logic             out_ready
);
    localparam int GROUP_FOLDS = FOLDS / GROUPS;
    localparam int ROW = IN_COLUMNS * FOLDS;
    localparam int FRAME = IN_ROWS * ROW;
    localparam int REACH_Y = (KERNEL_ROWS - 1) * DILATION_Y;
    localparam int REACH_X = (KERNEL_COLUMNS - 1) * DILATION_X;
    localparam int TRAVEL_Y = (OUT_ROWS - 1) * STRIDE_Y;
    localparam int TRAVEL_X = (OUT_COLUMNS - 1) * STRIDE_X;
    if (FOLDS % GROUPS != 0 || 2 ** RING_BITS < (REACH_Y < IN_ROWS ? REACH_Y + 1 : IN_ROWS) * ROW) begin : bad_size
        $error("GROUPS must divide FOLDS, and the ring must hold the rows of one window");
    end

    // Positions count beats since reset, and wrap. Only their differences are used, and those always fit.
    localparam int BITS = $clog2(2 ** RING_BITS + 2 * FRAME) + 2;
    localparam int Y_BITS = $clog2(IN_ROWS + PAD_TOP + TRAVEL_Y + REACH_Y + 1) + 1;
    localparam int X_BITS = $clog2(IN_COLUMNS + PAD_LEFT + TRAVEL_X + REACH_X + 1) + 1;
    localparam int FIRST_TAP = -PAD_TOP * ROW - PAD_LEFT * FOLDS;
    // From the last beat of a loop's body to the first of its next turn, innermost loop first.
    localparam int TO_NEXT_COLUMN = DILATION_X * FOLDS - (GROUP_FOLDS - 1);
    localparam int TO_NEXT_ROW = DILATION_Y * ROW - REACH_X * FOLDS - (GROUP_FOLDS - 1);
    localparam int TO_NEXT_GROUP = 1 - REACH_Y * ROW - REACH_X * FOLDS;
    localparam int TO_NEXT_PIXEL = TO_NEXT_GROUP + (STRIDE_X - 1) * FOLDS;
    localparam int TO_NEXT_LINE = TO_NEXT_GROUP + STRIDE_Y * ROW - (TRAVEL_X + 1) * FOLDS;

    logic advance;
    logic [BITS-1:0] written, at, frame_at, line_at;
    logic signed [Y_BITS-1:0] y, top;
    logic signed [X_BITS-1:0] x;

    // Read as unsigned, a negative coordinate is past the end too.
    wire padding = $unsigned(y) >= Y_BITS'(IN_ROWS) || $unsigned(x) >= X_BITS'(IN_COLUMNS);
    // Padding waits for its frame to begin, or the unit would run on after the last one.
    wire [BITS-1:0] lead = written - (padding ? frame_at : at) - 1'b1;
    wire busy = advance && !lead[BITS-1];
    wire [BITS-1:0] oldest = top < 0 ? frame_at : top < Y_BITS'(IN_ROWS) ? line_at : frame_at + BITS'(FRAME);
    wire signed [BITS-1:0] held = written - oldest;
    assign in_ready = held < $signed(BITS'(2 ** RING_BITS));

    logic [(GROUP_FOLDS > 1 ? $clog2(GROUP_FOLDS) : 1)-1:0] fold;
    logic [(GROUPS > 1 ? $clog2(GROUPS) : 1)-1:0] group;
    logic last_fold, last_column, last_row, last_group, last_pixel, last_line;
    wire tap_done = busy && last_fold;
    wire row_done = tap_done && last_column;
    wire group_done = row_done && last_row;
    wire pixel_done = group_done && last_group;
    wire line_done = pixel_done && last_pixel;
    /* verilator lint_off PINCONNECTEMPTY */
    ac_counter #(.COUNT(GROUP_FOLDS)) folds (.clk, .rst, .step(busy), .value(fold), .last(last_fold));
    ac_counter #(.COUNT(KERNEL_COLUMNS)) columns (.clk, .rst, .step(tap_done), .value(), .last(last_column));
    ac_counter #(.COUNT(KERNEL_ROWS)) rows (.clk, .rst, .step(row_done), .value(), .last(last_row));
    ac_counter #(.COUNT(GROUPS)) groups (.clk, .rst, .step(group_done), .value(group), .last(last_group));
    ac_counter #(.COUNT(OUT_COLUMNS)) pixels (.clk, .rst, .step(pixel_done), .value(), .last(last_pixel));
    ac_counter #(.COUNT(OUT_ROWS)) lines (.clk, .rst, .step(line_done), .value(), .last(last_line));
    /* verilator lint_on PINCONNECTEMPTY */

    wire [BITS-1:0] next_frame_at = rst ? '0 : frame_at + BITS'(FRAME);
    always_ff @(posedge clk) begin
        if (rst || (line_done && last_line)) begin
            frame_at <= next_frame_at;
            line_at <= next_frame_at - BITS'(PAD_TOP * ROW);
            at <= next_frame_at + BITS'(FIRST_TAP);
            top <= Y_BITS'(-PAD_TOP);
            y <= Y_BITS'(-PAD_TOP);
            x <= X_BITS'(-PAD_LEFT);
        end else if (busy) begin
            if (!last_fold) begin
                at <= at + 1'b1;
            end else if (!last_column) begin
                at <= at + BITS'(TO_NEXT_COLUMN);
                x  <= x + X_BITS'(DILATION_X);
            end else if (!last_row) begin
                at <= at + BITS'(TO_NEXT_ROW);
                y  <= y + Y_BITS'(DILATION_Y);
                x  <= x - X_BITS'(REACH_X);
            end else if (!last_group || !last_pixel) begin
                at <= at + (last_group ? BITS'(TO_NEXT_PIXEL) : BITS'(TO_NEXT_GROUP));
                y  <= top;
                x  <= x + (last_group ? X_BITS'(STRIDE_X - REACH_X) : X_BITS'(-REACH_X));
            end else begin
                line_at <= line_at + BITS'(STRIDE_Y * ROW);
                at <= at + BITS'(TO_NEXT_LINE);
                top <= top + Y_BITS'(STRIDE_Y);
                y <= top + Y_BITS'(STRIDE_Y);
                x <= X_BITS'(-PAD_LEFT);
            end
        end
    end

    logic valid;
    always_ff @(posedge clk) begin
        if (rst) begin
            written <= '0;
            valid <= 1'b0;
        end else begin
            if (in_valid && in_ready) written <= written + 1'b1;
            if (advance) valid <= busy;
        end
    end

    logic [WIDTH-1:0] ring[2**RING_BITS];
    logic [WIDTH-1:0] fetched, pad;
    logic padded;
    always_ff @(posedge clk) if (in_valid && in_ready) ring[written[RING_BITS-1:0]] <= in_data;
    always_ff @(posedge clk) if (busy) fetched <= ring[at[RING_BITS-1:0]];
    always_ff @(posedge clk) begin
        if (busy) begin
            padded <= padding;
            pad <= PAD == 0 ? '0 : PAD[(32'(group)*GROUP_FOLDS+32'(fold))*WIDTH+:WIDTH];
        end
    end

    ac_skid #(.WIDTH(WIDTH)) result (
        .clk, .rst, .in_data(padded ? pad : fetched), .in_valid(valid), .in_ready(advance),
        .out_data, .out_valid, .out_ready
    );
endmodule
