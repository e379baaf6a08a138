// Gives each element more bits, and turns bipolar bits into -1 and +1.
module ac_extend #(
    parameter int PE = 1,
    parameter int IN_BITS = 1,
    parameter bit IN_SIGNED = 0,
    parameter bit IN_BIPOLAR = 1,
    parameter int OUT_BITS = 2
) (
    input  logic [PE*IN_BITS-1:0] in_data,
    input  logic                  in_valid,
    output logic                  in_ready,

    output logic [PE*OUT_BITS-1:0] out_data,
    output logic                   out_valid,
    input  logic                   out_ready
);
    assign out_valid = in_valid;
    assign in_ready  = out_ready;
    wire busy = in_valid && in_ready;
    wire unused = busy;  // only the testbench reads it
    for (genvar p = 0; p < PE; p++) begin : lane
        wire [IN_BITS-1:0] x = in_data[p*IN_BITS+:IN_BITS];
        wire signed [IN_BITS:0] value = IN_BIPOLAR ? {{IN_BITS{!x[0]}}, 1'b1} : {IN_SIGNED && x[IN_BITS-1], x};
        assign out_data[p*OUT_BITS+:OUT_BITS] = OUT_BITS'(value);
    end
endmodule
