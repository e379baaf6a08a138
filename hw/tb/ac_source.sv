// Sends `total` beats from a file. Between beats the data is noise, which a design must ignore.
module ac_source #(
    parameter int ID = 0,
    parameter int WIDTH = 8
) (
    input  logic             clk,
    input  logic             running,  // high a cycle before reset ends, so that a beat is waiting when it does
    input  logic [63:0]      total,
    input  logic             open,
    input  logic [31:0]      noise,
    output logic             loading,
    output logic [WIDTH-1:0] data = '0,
    output logic             valid = 1'b0,
    input  logic             ready
);
    `include "ac_files.svh"
    localparam int WORDS = (WIDTH + 63) / 64;

    logic [63:0] sent = '0;
    wire free = !valid || ready;
    assign loading = free && running && open && sent != total;

    always @(posedge clk) begin : send
        logic [64*WORDS-1:0] words;
        if (loading) begin
            for (int i = 0; i < WORDS; i++) words[64*i+:64] = ac_read_word(ID);
            data  <= WIDTH'(words);
            valid <= 1'b1;
            sent  <= sent + 1;
        end else if (free) begin
            data  <= WIDTH'({2 * WORDS{noise}});
            valid <= 1'b0;
        end
    end
endmodule
