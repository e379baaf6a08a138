// Counts the cycles in which a unit works, and those in which it waits for room. In the rest it waits for input.
module ac_activity #(
    parameter int ID = 0
) (
    input logic clk,
    input logic watching,
    input int   report,
    input logic busy,
    input logic blocked,
    input logic takes,  // of a part with one stream in and one out, whose peak of beats held is counted too
    input logic gives
);
    logic [63:0] busy_cycles = '0, blocked_cycles = '0;
    longint held = 0, peak = 0;

    always @(posedge clk) begin
        if (watching) begin
            busy_cycles = busy_cycles + 64'(busy);
            blocked_cycles = blocked_cycles + 64'(blocked & !busy);
            if (takes != gives) begin
                held = takes ? held + 1 : held - 1;
                if (held > peak) peak = held;
            end
        end
    end

    final $fdisplay(report, "unit %0d %0d %0d %0d", ID, busy_cycles, blocked_cycles, held == 0 ? peak : 0);
endmodule
