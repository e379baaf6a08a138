// Holds DEPTH beats. A beat can leave in the cycle after it came, whether the memory is LUTs or block RAM.
module ac_fifo #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2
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
    if (DEPTH < 1) begin : bad_depth
        $error("DEPTH must be at least 1");
    end

    localparam int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1;
    localparam int LEVEL_BITS = $clog2(DEPTH + 1);
    localparam logic [ADDRESS_BITS-1:0] LAST = ADDRESS_BITS'(DEPTH - 1);

    logic [WIDTH-1:0] memory[DEPTH];
    logic [ADDRESS_BITS-1:0] write_at, read_at;
    logic [LEVEL_BITS-1:0] level;

    assign in_ready  = level != LEVEL_BITS'(DEPTH);
    assign out_valid = level != 0;
    wire push = in_valid && in_ready;
    wire pop = out_valid && out_ready;
    wire [ADDRESS_BITS-1:0] read_next = !pop ? read_at : read_at == LAST ? '0 : read_at + 1'b1;

    always_ff @(posedge clk) begin
        if (rst) begin
            write_at <= '0;
            read_at <= '0;
            level <= '0;
        end else if (push || pop) begin
            if (push) write_at <= write_at == LAST ? '0 : write_at + 1'b1;
            read_at <= read_next;
            level <= level + LEVEL_BITS'(push) - LEVEL_BITS'(pop);
        end
    end

    always_ff @(posedge clk) if (push) memory[write_at] <= in_data;

    if (DEPTH <= 64) begin : in_luts
        assign out_data = memory[read_at];
    end else begin : in_block_ram
        // Block RAM reads a cycle late, so a beat that is wanted at once goes around it.
        logic [WIDTH-1:0] fetched, newest;
        logic bypass;
        always_ff @(posedge clk) fetched <= memory[read_next];
        always_ff @(posedge clk) begin
            bypass <= push && write_at == read_next;
            if (push) newest <= in_data;
        end
        assign out_data = bypass ? newest : fetched;
    end
endmodule
