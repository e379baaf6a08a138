module widen #(
    parameter LANES = 2
) (
    input clk_i, rst_ni,
    input [7:0] data_i,
    input valid_i, last_i,
    output ready_o,
    output logic [LANES-1:0][7:0] data_o,
    output logic valid_o, last_o,
    input ready_i
);
    logic [7:0] offsets[LANES], bank[1], sum;
    int lane;
    initial $readmemh("../data/lanes.hex", offsets);
    initial for (int i = 0; i < 1; i++) $readmemh($sformatf("bank%0d.hex", i), bank);
    adder plus (.a(data_i), .b(offsets[lane] + bank[0] + `BIAS), .y(sum));
    assign ready_o = !valid_o || ready_i;
    always_ff @(posedge clk_i or negedge rst_ni)
        if (!rst_ni) {lane, valid_o} <= 0;
        else if (ready_o) begin
            valid_o <= valid_i && lane == LANES - 1;
            if (valid_i) {data_o[lane], last_o, lane} <= {sum, last_i, (lane + 1) % LANES};
        end
endmodule
