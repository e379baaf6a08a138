// Watches one stream: counts its beats, records them on request, and notes its first breach of the protocol.
module ac_monitor #(
    parameter int ID = 0,
    parameter int WIDTH = 8,
    parameter bit CHECKS = 1,
    parameter bit HAS_FIFO = 0
) (
    input  logic             clk,
    input  logic             watching,
    input  logic [63:0]      cycle,
    input  int               report,
    input  logic [63:0]      recorded,  // how many beats to record, each as its cycle and its data
    input  logic [WIDTH-1:0] data,
    input  logic             valid,
    input  logic             ready,
    input  logic [31:0]      level      // of the FIFO that the stream fills
);
    `include "ac_files.svh"
    localparam int WORDS = (WIDTH + 63) / 64;
    localparam int WITHDRAWN = 1, CHANGED = 2, UNKNOWN_HANDSHAKE = 3, UNKNOWN_DATA = 4;

    logic [63:0] beats = '0;
    logic waiting = 1'b0;
    logic [WIDTH-1:0] held = '0;
    logic [31:0] peak = '0;
    logic [63:0] fault_cycle = '0, fault_beat = '0;
    int fault = 0;

    task automatic note(int breach);
        if (fault == 0) begin
            fault = breach;
            fault_cycle = cycle;
            fault_beat = beats;
        end
    endtask

    // Most links are idle in most cycles, and then cost one test.
    always @(posedge clk) begin : watch
        logic [64*WORDS-1:0] words;
`ifndef VERILATOR
        if (CHECKS && watching) begin
            if ($isunknown(valid) || (valid && $isunknown(ready))) note(UNKNOWN_HANDSHAKE);
            else if (valid && $isunknown(data)) note(UNKNOWN_DATA);
        end
`endif
        if (watching) begin
            if (CHECKS && waiting) begin
                if (!valid) note(WITHDRAWN);
                else if (data !== held) note(CHANGED);
                waiting = 1'b0;
            end
            if (valid) begin
                if (ready) begin
                    if (beats < recorded) begin
                        words = (64 * WORDS)'(data);
                        ac_write_word(ID, cycle);
                        for (int i = 0; i < WORDS; i++) ac_write_word(ID, words[64*i+:64]);
                    end
                    if (HAS_FIFO && level >= peak) peak = level + 1;
                    beats = beats + 1;
                end else if (CHECKS) begin
                    held = data;
                    waiting = 1'b1;
                end
            end
        end
    end

    final $fdisplay(report, "stream %0d %0d %0d %0d %0d %0d %0d %0d",
                    ID, beats, valid === 1'b1, ready === 1'b1, peak, fault, fault_cycle, fault_beat);
endmodule
