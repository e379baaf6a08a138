// Counts and times the beats on both sides of every trial FIFO. One loop builds much faster than a monitor for each.
// Bit i of each vector is the stream that has the number i. The two sides of a FIFO follow one another.
module ac_trial_monitor #(
    parameter int COUNT = 2,
    parameter logic [COUNT-1:0] INNER = '1,
    parameter logic [COUNT-1:0] FILLS = '0  // whether it is a FIFO's input
) (
    input  logic                clk,
    input  logic                watching,
    input  logic                recording,
    input  logic [63:0]         cycle,
    input  int                  report,
    input  logic [64*COUNT-1:0] totals,
    input  logic [COUNT-1:0]    valid,
    input  logic [COUNT-1:0]    ready,
    output logic [63:0]         progress = '0,
    output logic                complete
);
    longint beats[COUNT+1], peak[COUNT];
    int files[COUNT];
    logic [COUNT-1:0] open = INNER;
    assign complete = open == 0;
    initial begin
        /* verilator unroll_disable */
        for (int i = 0; i < COUNT; i++) {beats[i], peak[i], files[i]} = '0;
    end

    always @(posedge clk) begin
        if (watching) begin
            /* verilator unroll_disable */
            for (int i = 0; i < COUNT; i++) begin
                if (valid[i] && ready[i]) begin
                    if (beats[i] < totals[64*i+:64]) begin
                        progress = progress + 1;
                        if (recording) begin
                            if (files[i] == 0) files[i] = $fopen($sformatf("record%0d.bin", i), "wb");
                            $fwrite(files[i], "%u%u", cycle, 64'd0);
                        end
                    end
                    beats[i] = beats[i] + 1;
                    if (beats[i] == totals[64*i+:64]) open[i] = 1'b0;
                    if (FILLS[i] && beats[i] - beats[i+1] > peak[i]) peak[i] = beats[i] - beats[i+1];
                end
            end
        end
    end

    final begin
        /* verilator unroll_disable */
        for (int i = 0; i < COUNT; i++) begin
            if (INNER[i]) $fdisplay(report, "stream %0d %0d %0d %0d %0d 0 0 0", i, beats[i], valid[i], ready[i], peak[i]);
            if (files[i] != 0) $fclose(files[i]);
        end
    end
endmodule
