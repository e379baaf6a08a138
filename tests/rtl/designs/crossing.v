// Two streams in and two out, in the style of Verilog-2001: generate blocks have no names.
module crossing (
    input clk, input rst,
    input [7:0] left_data, input left_valid, output left_ready,
    input [7:0] right_data, input right_valid, output right_ready,
    output [7:0] sum_data, output sum_valid, input sum_ready,
    output [7:0] copy_data, output copy_valid, input copy_ready
);
    parameter STYLE = 1, STAGES = 2;
    wire [7:0] kept, data[0:STAGES];
    wire kept_valid, kept_ready;
    wire [STAGES:0] valid, ready;
    genvar i;
    duplicate split (clk, rst, left_data, left_valid, left_ready, kept, kept_valid, kept_ready, data[0], valid[0], ready[0]);
    generate
        if (STYLE == 0) assign kept_ready = 1;
        else if (STYLE == 1) add sum (kept, kept_valid, kept_ready, right_data, right_valid, right_ready, sum_data, sum_valid, sum_ready);
        for (i = 0; i < STAGES; i = i + 1) begin
            if (i >= 0) begin
                fifo buffer (clk, rst, 8'd4, data[i], valid[i], ready[i], data[i+1], valid[i+1], ready[i+1]);
            end
        end
        case (STYLE)
            1: fifo last (clk, rst, 8'd4, data[STAGES], valid[STAGES], ready[STAGES], copy_data, copy_valid, copy_ready);
        endcase
    endgenerate
endmodule
