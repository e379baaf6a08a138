// A memory with a registered read, loaded from a file of hex words.
module ac_rom #(
    parameter int WIDTH = 8,
    parameter int DEPTH = 2,
    parameter FILE = "",
    parameter bit BLOCK_RAM = DEPTH > 64,
    parameter int ADDRESS_BITS = DEPTH > 1 ? $clog2(DEPTH) : 1
) (
    input  logic                    clk,
    input  logic                    enable,
    input  logic [ADDRESS_BITS-1:0] address,
    output logic [WIDTH-1:0]        data
);
    if (BLOCK_RAM) begin : in_block_ram
        (* rom_style = "block" *) logic [WIDTH-1:0] memory[0:DEPTH-1];
        initial if (FILE != 0) $readmemh(FILE, memory);
        always_ff @(posedge clk) if (enable) data <= memory[address];
    end else begin : in_luts
        logic [WIDTH-1:0] memory[0:DEPTH-1];
        initial if (FILE != 0) $readmemh(FILE, memory);
        always_ff @(posedge clk) if (enable) data <= memory[address];
    end
endmodule
