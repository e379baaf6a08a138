// Sends the BEATS beats of a frame in another order: ORDER_FILE lists, for each beat out, which beat in it is.
// One frame is written while the one before it is read.
module ac_reorder #(
    parameter int WIDTH = 8,
    parameter int BEATS = 4,
    parameter ORDER_FILE = ""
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
    if (BEATS < 2) begin : bad_size
        $error("one beat has no other order");
    end

    localparam int BITS = $clog2(BEATS);
    logic [BITS-1:0] write_at, read_at, source;
    logic [1:0] frames_in, frames_out;  // the low bit chooses a half of the memory
    logic advance, last_write, last_read, valid;

    assign in_ready = frames_in - frames_out != 2'd2;
    wire push = in_valid && in_ready;
    wire busy = advance && frames_in != frames_out;
    ac_counter #(.COUNT(BEATS)) writes (.clk, .rst, .step(push), .value(write_at), .last(last_write));
    ac_counter #(.COUNT(BEATS)) reads (.clk, .rst, .step(busy), .value(read_at), .last(last_read));

    // The order is read one beat ahead, so that `source` belongs to `read_at`.
    ac_rom #(.WIDTH(BITS), .DEPTH(BEATS), .FILE(ORDER_FILE)) order (
        .clk, .enable(rst || busy), .address(rst || last_read ? '0 : read_at + 1'b1), .data(source)
    );

    always_ff @(posedge clk) begin
        if (rst) begin
            frames_in <= '0;
            frames_out <= '0;
            valid <= 1'b0;
        end else begin
            if (push && last_write) frames_in <= frames_in + 1'b1;
            if (busy && last_read) frames_out <= frames_out + 1'b1;
            if (advance) valid <= busy;
        end
    end

    logic [WIDTH-1:0] memory[2*BEATS];
    logic [WIDTH-1:0] fetched;
    always_ff @(posedge clk) if (push) memory[{write_at, frames_in[0]}] <= in_data;
    always_ff @(posedge clk) if (busy) fetched <= memory[{source, frames_out[0]}];

    ac_skid #(.WIDTH(WIDTH)) result (
        .clk, .rst, .in_data(fetched), .in_valid(valid), .in_ready(advance), .out_data, .out_valid, .out_ready
    );
endmodule
