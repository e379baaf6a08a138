// A register slice at full rate. in_ready comes from a flip-flop, so it can stop a whole pipeline.
module ac_skid #(
    parameter int WIDTH = 8
) (
    input  logic clk,
    input  logic rst,

    input  logic [WIDTH-1:0] in_data,
    input  logic             in_valid,
    output logic             in_ready,

    output logic [WIDTH-1:0] out_data,
    output logic             out_valid,
    input  logic             out_ready
);
    logic [WIDTH-1:0] spare;
    wire out_free = !out_valid || out_ready;

    always_ff @(posedge clk) begin
        if (rst) begin
            in_ready  <= 1'b1;
            out_valid <= 1'b0;
        end else if (out_free) begin
            in_ready  <= 1'b1;
            out_valid <= in_valid || !in_ready;
        end else if (in_valid) begin
            in_ready <= 1'b0;
        end
    end

    always_ff @(posedge clk) begin
        if (!in_ready) begin
            if (out_ready) out_data <= spare;
        end else if (in_valid) begin
            if (out_free) out_data <= in_data;
            else spare <= in_data;
        end
    end
endmodule
