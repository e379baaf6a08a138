// The valid of a pipeline that has none: the input's, CYCLES later.
module ac_delay #(
    parameter int CYCLES = 1
) (
    input  logic clk,
    input  logic rst,
    input  logic in_valid,
    output logic out_valid
);
    logic [CYCLES:0] line;
    assign line[0] = in_valid;
    assign out_valid = line[CYCLES];
    if (CYCLES > 0) begin : shifting
        logic [CYCLES-1:0] held;
        assign line[CYCLES:1] = held;
        always_ff @(posedge clk) held <= rst ? '0 : line[CYCLES-1:0];
    end else begin : direct
        wire unused = &{clk, rst};
    end
endmodule
