// Sends each beat to both outputs. It leaves the input when both have taken it.
module ac_fork #(
    parameter int WIDTH = 8
) (
    input  logic clk,
    input  logic rst,

    input  logic [WIDTH-1:0] in_data,
    input  logic             in_valid,
    output logic             in_ready,

    output logic [WIDTH-1:0] out0_data,
    output logic             out0_valid,
    input  logic             out0_ready,

    output logic [WIDTH-1:0] out1_data,
    output logic             out1_valid,
    input  logic             out1_ready
);
    logic taken0, taken1;
    assign out0_data = in_data;
    assign out1_data = in_data;
    assign out0_valid = in_valid && !taken0;
    assign out1_valid = in_valid && !taken1;
    assign in_ready = (taken0 || out0_ready) && (taken1 || out1_ready);
    wire busy = in_valid && in_ready;

    always_ff @(posedge clk) begin
        if (rst || busy) begin
            taken0 <= 1'b0;
            taken1 <= 1'b0;
        end else if (in_valid) begin
            taken0 <= taken0 || out0_ready;
            taken1 <= taken1 || out1_ready;
        end
    end
endmodule
