// The dot product of two vectors, in two pipeline stages. Sums wrap at OUT_BITS.
module ac_dot #(
    parameter int LENGTH = 1,
    parameter int IN_BITS = 2,
    parameter bit IN_SIGNED = 1,
    parameter bit IN_BIPOLAR = 0,
    parameter int WEIGHT_BITS = 2,
    parameter bit WEIGHT_SIGNED = 1,
    parameter bit WEIGHT_BIPOLAR = 0,
    parameter int OUT_BITS = 8
) (
    input  logic                          clk,
    input  logic                          multiply,  // enables the first stage
    input  logic                          gather,    // and the second
    input  logic [LENGTH*IN_BITS-1:0]     values,
    input  logic [LENGTH*WEIGHT_BITS-1:0] weights,
    output logic [OUT_BITS-1:0]           sum
);
    // Wide products go to DSP blocks, of which few can be chained in a cycle.
    localparam int CHUNK = IN_BITS + WEIGHT_BITS > 8 ? 4 : 8;
    localparam int CHUNKS = (LENGTH + CHUNK - 1) / CHUNK;
    localparam int FULL_BITS = IN_BITS + WEIGHT_BITS + 1 + $clog2(LENGTH < CHUNK ? LENGTH : CHUNK);
    localparam int PART_BITS = FULL_BITS < OUT_BITS ? FULL_BITS : OUT_BITS;

    function automatic logic [PART_BITS-1:0] product(logic [IN_BITS-1:0] x, logic [WEIGHT_BITS-1:0] w);
        logic signed [IN_BITS:0] value;
        logic signed [WEIGHT_BITS:0] weight;
        value  = IN_BIPOLAR ? {{IN_BITS{!x[0]}}, 1'b1} : {IN_SIGNED && x[IN_BITS-1], x};
        weight = WEIGHT_BIPOLAR ? {{WEIGHT_BITS{!w[0]}}, 1'b1} : {WEIGHT_SIGNED && w[WEIGHT_BITS-1], w};
        if (IN_BIPOLAR && WEIGHT_BIPOLAR) product = {PART_BITS{x[0] != w[0]}} | PART_BITS'(1);
        else product = PART_BITS'(value) * PART_BITS'(weight);
    endfunction

    function automatic logic [PART_BITS-1:0] chunk_sum(int first);
        chunk_sum = '0;
        for (int i = first; i < first + CHUNK && i < LENGTH; i++)
            chunk_sum += product(values[i*IN_BITS+:IN_BITS], weights[i*WEIGHT_BITS+:WEIGHT_BITS]);
    endfunction

    for (genvar c = 0; c < CHUNKS; c++) begin : chunk
        logic signed [PART_BITS-1:0] part;
        logic [OUT_BITS-1:0] so_far;
        always_ff @(posedge clk) if (multiply) part <= chunk_sum(c * CHUNK);
        if (c == 0) begin : first
            assign so_far = OUT_BITS'(part);
        end else begin : later
            assign so_far = chunk[c-1].so_far + OUT_BITS'(part);
        end
    end

    always_ff @(posedge clk) if (gather) sum <= chunk[CHUNKS-1].so_far;
endmodule
