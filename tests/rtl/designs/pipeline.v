// No handshake: a + b comes out LATENCY cycles later.
`timescale 1ns / 10ps
`default_nettype none
module pipeline #(
    parameter WIDTH = 8,
    parameter LATENCY = 90
) (
    input  wire             clk,
    input  wire [WIDTH-1:0] a,
    input  wire [WIDTH-1:0] b,
    output wire [WIDTH-1:0] y
);
    reg [WIDTH*LATENCY-1:0] line;
    always @(posedge clk) line <= #1 {line, a + b};
    assign y = line[WIDTH*LATENCY-1-:WIDTH];
endmodule
