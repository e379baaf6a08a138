// Counts the cycles in which a unit works, and those in which it waits for room. In the rest it waits for input.
module ac_activity #(
    parameter int ID = 0
) (
    input logic clk,
    input logic watching,
    input int   report,
    input logic busy,
    input logic blocked
);
    logic [63:0] busy_cycles = '0, blocked_cycles = '0;

    always @(posedge clk) begin
        if (watching) begin
            if (busy) busy_cycles = busy_cycles + 1;
            else if (blocked) blocked_cycles = blocked_cycles + 1;
        end
    end

    final $fdisplay(report, "unit %0d %0d %0d", ID, busy_cycles, blocked_cycles);
endmodule
