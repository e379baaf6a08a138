// Adds STEP to each byte, and takes PACE cycles for each.
module adder #(
    parameter int STEP = 1,
    parameter int PACE = 4,
    parameter int DIES_AFTER = -1,
    parameter int WRONG_AFTER = -1
) (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] in_data,
    input  logic       in_last,
    input  logic       in_valid,
    output logic       in_ready,
    output logic [7:0] out_data,
    output logic       out_last,
    output logic       out_valid,
    input  logic       out_ready
);
    int rest, taken;
    assign in_ready = rest == 0 && !out_valid && taken != DIES_AFTER;
    always_ff @(posedge clk) begin
        if (rst) begin
            rest <= 0;
            taken <= 0;
            out_valid <= 1'b0;
        end else if (in_valid && in_ready) begin
            rest <= PACE - 1;
            taken <= taken + 1;
            out_valid <= 1'b1;
            out_data <= in_data + 8'(STEP) + 8'(WRONG_AFTER >= 0 && taken >= WRONG_AFTER);
            out_last <= in_last;
        end else begin
            if (rest != 0) rest <= rest - 1;
            if (out_ready) out_valid <= 1'b0;
        end
    end
endmodule
