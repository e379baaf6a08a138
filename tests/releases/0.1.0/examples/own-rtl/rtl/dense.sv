// A dense layer: takes 16 activations, LANES a beat, and gives 4 sums, one a beat.
module dense #(
    parameter int LANES = 4
) (
    input  logic                  clk,
    input  logic                  rst_n,
    input  logic [LANES-1:0][3:0] in_data,
    input  logic                  in_valid,
    output logic                  in_ready,
    output logic [15:0]           out_data,
    output logic                  out_last,
    output logic                  out_valid,
    input  logic                  out_ready
);
    localparam int INPUTS = 16, OUTPUTS = 4;

    logic signed [3:0] weights[INPUTS*OUTPUTS];
    initial $readmemh("weights.mem", weights);

    logic signed [15:0] sums[OUTPUTS], next[OUTPUTS], results[OUTPUTS];
    int taken, left;
    wire ends_frame = taken == INPUTS - LANES;

    assign in_ready  = !ends_frame || left == 0 || (left == 1 && out_ready);
    assign out_valid = left != 0;
    assign out_last  = left == 1;
    assign out_data  = results[2'(OUTPUTS-left)];

    always_comb begin
        for (int o = 0; o < OUTPUTS; o++) begin
            next[o] = taken == 0 ? '0 : sums[o];
            for (int i = 0; i < LANES; i++) next[o] += $signed(in_data[i]) * weights[(taken+i)*OUTPUTS+o];
        end
    end

    always_ff @(posedge clk) begin
        if (out_valid && out_ready) left <= left - 1;
        if (in_valid && in_ready) begin
            taken <= ends_frame ? 0 : taken + LANES;
            sums  <= next;
            if (ends_frame) begin
                results <= next;
                left <= OUTPUTS;
            end
        end
        if (!rst_n) {taken, left} <= '0;
    end
endmodule
