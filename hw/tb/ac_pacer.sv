// Spreads `beats` beats evenly over every `period` cycles. One that is late does not delay the next.
module ac_pacer (
    input  logic        clk,
    input  logic        running,
    input  logic [63:0] period,  // 0 sets no pace
    input  logic [63:0] beats,
    input  logic        step,
    output logic        due
);
    longint credit = 0;
    assign due = credit >= 0;
    always @(posedge clk) if (period != 0 && running) credit <= credit + beats - (step ? period : 0);
endmodule
