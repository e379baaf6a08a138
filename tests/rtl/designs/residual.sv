// Gives 2x + 3: a skip connection around a long arm, and then an endless stream of weights.
module residual (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] s_data,
    input  logic       s_valid,
    output logic       s_ready,
    output logic [7:0] m_data,
    output logic       m_valid,
    input  logic       m_ready
);
    `include "fault.svh"
    wire [7:0] x_data, long_data, short_data, held_data, skipped_data, sum_data, y_data, fresh_data, weight_data;
    wire x_valid, long_valid, short_valid, held_valid, skipped_valid, sum_valid, y_valid, fresh_valid, weight_valid;
    wire x_ready, long_ready, short_ready, held_ready, skipped_ready, sum_ready, y_ready, fresh_ready, weight_ready;
    logic [15:0] beats;
    always_ff @(posedge clk) beats <= rst ? '0 : beats + 16'(m_valid && m_ready);
    half_rate first (
        .clk, .rst, .stuck(1'b0), .blinks(fault == "blinks"), .drops(1'b0),
        .in_data(s_data), .in_valid(s_valid), .in_ready(s_ready),
        .out_data(x_data), .out_valid(x_valid), .out_ready(x_ready)
    );
    duplicate split (
        .clk, .rst,
        .in_data(x_data), .in_valid(x_valid), .in_ready(x_ready),
        .a_data(long_data), .a_valid(long_valid), .a_ready(long_ready),
        .b_data(short_data), .b_valid(short_valid), .b_ready(short_ready)
    );
    hold long_arm (
        .clk, .rst,
        .in_data(long_data), .in_valid(long_valid), .in_ready(long_ready),
        .out_data(held_data), .out_valid(held_valid), .out_ready(held_ready)
    );
    fifo skip (
        .clk, .rst, .room(fault == "shallow" ? 8'd2 : 8'd32),
        .in_data(short_data), .in_valid(short_valid), .in_ready(short_ready),
        .out_data(skipped_data), .out_valid(skipped_valid), .out_ready(skipped_ready)
    );
    add merge (
        .a_data(held_data), .a_valid(held_valid), .a_ready(held_ready),
        .b_data(skipped_data), .b_valid(skipped_valid), .b_ready(skipped_ready),
        .out_data(sum_data), .out_valid(sum_valid), .out_ready(sum_ready)
    );
    half_rate second (
        .clk, .rst, .stuck(fault == "stuck" && beats > 40), .blinks(1'b0), .drops(fault == "drops" && beats == 40),
        .in_data(sum_data), .in_valid(sum_valid), .in_ready(sum_ready),
        .out_data(y_data), .out_valid(y_valid), .out_ready(y_ready)
    );
    constant weights (
        .out_data(fresh_data), .out_valid(fresh_valid), .out_ready(fresh_ready)
    );
    fifo weight_fifo (
        .clk, .rst, .room(8'd4),
        .in_data(fresh_data), .in_valid(fresh_valid), .in_ready(fresh_ready),
        .out_data(weight_data), .out_valid(weight_valid), .out_ready(weight_ready)
    );
    add bias (
        .a_data(y_data), .a_valid(y_valid), .a_ready(y_ready),
        .b_data(weight_data), .b_valid(weight_valid), .b_ready(weight_ready),
        .out_data(m_data), .out_valid(m_valid), .out_ready(m_ready)
    );
endmodule
