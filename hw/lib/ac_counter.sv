// Counts from 0 to COUNT - 1, and round again.
module ac_counter #(
    parameter int COUNT = 2,
    parameter int BITS = COUNT > 1 ? $clog2(COUNT) : 1
) (
    input  logic            clk,
    input  logic            rst,
    input  logic            step,
    output logic [BITS-1:0] value,
    output logic            last
);
    if (COUNT > 1) begin : counting
        assign last = value == BITS'(COUNT - 1);
        always_ff @(posedge clk) begin
            if (rst) value <= '0;
            else if (step) value <= last ? '0 : value + 1'b1;
        end
    end else begin : constant
        assign value = '0;
        assign last  = 1'b1;
        wire unused = &{clk, rst, step};
    end
endmodule
