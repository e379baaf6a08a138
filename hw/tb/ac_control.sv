// Reset, the cycle count and the watchdog. The run ends when all has moved, or when nothing has for too long.
module ac_control (
    input  logic        clk,
    input  int          report,
    input  logic [63:0] patience,  // cycles without progress that make a hang
    input  logic [63:0] drain,     // cycles to wait at the end, for beats that should not come
    input  logic [63:0] deadline,  // 0 for none
    input  logic [63:0] progress,  // grows with each beat that is expected
    input  logic [63:0] stirring,  // grows with each beat inside a unit, where none knows how many to expect
    input  logic        complete,
    output logic [63:0] cycle = -64'd16,
    output logic        running = 1'b0,
    output logic        rst = 1'b1,
    output logic        done = 1'b0
);
    localparam int FINISHED = 1, HUNG = 2, LATE = 3;
    localparam logic [63:0] MOST_WAITS = 32;  // so that a design which spins inside still ends

`ifdef VERILATOR
    localparam int HEARTBEAT_BITS = 15;
    // Until reset has acted, registers hold anything, and an assertion or a `unique case` could object to that.
    import "DPI-C" function void ac_power_up();
    import "DPI-C" function void ac_reset_has_acted();
    import "DPI-C" function void ac_finish();
    initial ac_power_up();
    always @(posedge clk) if (rst && cycle == -64'd8) ac_reset_has_acted();
`else
    localparam int HEARTBEAT_BITS = 6;
`endif

    logic [63:0] seen = '0, moved_at = '0, stirred = '0, stirred_at = '0;
    int ending = 0;
    int heartbeat;
    initial heartbeat = $fopen("heartbeat.txt", "w");

    always @(posedge clk) begin
        cycle <= cycle + 1;
        if (rst) begin
            running <= running || cycle == -64'd2;
            rst <= !running;
        end else if (cycle[5:0] == 0 && !done) begin
            if (progress != seen) begin
                seen = progress;
                moved_at = cycle;
            end
            if (stirring != stirred) begin
                stirred = stirring;
                stirred_at = cycle;
            end
            if (complete) ending = cycle - moved_at >= drain ? FINISHED : 0;
            else if (cycle - moved_at >= patience && cycle - stirred_at >= patience) ending = HUNG;
            else if ((cycle - moved_at) / MOST_WAITS >= patience) ending = HUNG;
            else if (deadline != 0 && cycle >= deadline) ending = LATE;
            done <= ending != 0;
`ifdef VERILATOR
            if (ending != 0) ac_finish();
`endif
            if (cycle[HEARTBEAT_BITS-1:0] == 0) begin
                $fdisplay(heartbeat, "%0d", cycle);
                $fflush(heartbeat);
            end
        end
    end

    final $fdisplay(report, "end %0d %0d %0d", ending, $signed(cycle), moved_at);
endmodule
