// Drives ready. What arrives is recorded by the link's monitor.
module ac_sink (
    input  logic clk,
    input  logic open,
    input  logic waits_for_valid,
    input  logic valid,
    output logic ready = 1'b0
);
    always @(posedge clk) ready <= open && (!waits_for_valid || (valid === 1'b1 && !ready));
endmodule
