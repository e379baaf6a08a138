// A bursty producer before a steady consumer. A copy of the stream goes to a log, which must be emptied.
module bursty (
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
    wire [7:0] x_data, copy_data, logged_data, burst_data, even_data;
    wire x_valid, copy_valid, logged_valid, burst_valid, even_valid;
    wire x_ready, copy_ready, logged_ready, burst_ready, even_ready;
    assign logged_ready = fault != "undrained";
    duplicate split (
        .clk, .rst,
        .in_data(s_data), .in_valid(s_valid), .in_ready(s_ready),
        .a_data(x_data), .a_valid(x_valid), .a_ready(x_ready),
        .b_data(copy_data), .b_valid(copy_valid), .b_ready(copy_ready)
    );
    fifo #(.DEPTH(256)) log (
        .clk, .rst, .room(8'd255),
        .in_data(copy_data), .in_valid(copy_valid), .in_ready(copy_ready),
        .out_data(logged_data), .out_valid(logged_valid), .out_ready(logged_ready)
    );
    hold producer (
        .clk, .rst,
        .in_data(x_data), .in_valid(x_valid), .in_ready(x_ready),
        .out_data(burst_data), .out_valid(burst_valid), .out_ready(burst_ready)
    );
    fifo smooth (
        .clk, .rst, .room(fault == "shallow" ? 8'd2 : 8'd16),
        .in_data(burst_data), .in_valid(burst_valid), .in_ready(burst_ready),
        .out_data(even_data), .out_valid(even_valid), .out_ready(even_ready)
    );
    half_rate consumer (
        .clk, .rst, .stuck(1'b0), .blinks(1'b0), .drops(1'b0),
        .in_data(even_data), .in_valid(even_valid), .in_ready(even_ready),
        .out_data(m_data), .out_valid(m_valid), .out_ready(m_ready)
    );
endmodule
