module relu #(
    parameter int LANES = 1
) (
    input  logic                  clk,
    input  logic                  rst,
    input  logic [LANES-1:0][3:0] in_data,
    input  logic                  in_valid,
    output logic                  in_ready,
    output logic [LANES-1:0][3:0] out_data,
    output logic                  out_valid,
    input  logic                  out_ready
);
    logic [3:0] results[16];
    initial $readmemh("table.mem", results);

    assign in_ready = !out_valid || out_ready;
    always_ff @(posedge clk) begin
        if (in_ready) begin
            out_valid <= in_valid;
            for (int i = 0; i < LANES; i++) out_data[i] <= results[in_data[i]];
        end
        if (rst) out_valid <= 1'b0;
    end
endmodule
