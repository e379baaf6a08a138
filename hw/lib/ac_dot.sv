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
    // Narrow products are summed by counting ones. Wide ones go to DSP blocks, of which few can be chained in a cycle.
    localparam bit COUNTING = IN_BITS == WEIGHT_BITS && IN_BITS <= 3 && IN_BIPOLAR == WEIGHT_BIPOLAR && LENGTH > 2;
    localparam int CHUNK = COUNTING ? 32 / IN_BITS : IN_BITS + WEIGHT_BITS > 8 ? 4 : 8;
    localparam int CHUNKS = (LENGTH + CHUNK - 1) / CHUNK;
    localparam int FULL_BITS = IN_BITS + WEIGHT_BITS + 1 + $clog2(LENGTH < CHUNK ? LENGTH : CHUNK);
    localparam int PART_BITS = FULL_BITS < OUT_BITS ? FULL_BITS : OUT_BITS;

    for (genvar c = 0; c < CHUNKS; c++) begin : chunk
        localparam int SIZE = c < CHUNKS - 1 ? CHUNK : LENGTH - c * CHUNK;
        wire [SIZE*IN_BITS-1:0] x = values[c*CHUNK*IN_BITS+:SIZE*IN_BITS];
        wire [SIZE*WEIGHT_BITS-1:0] w = weights[c*CHUNK*WEIGHT_BITS+:SIZE*WEIGHT_BITS];
        logic signed [PART_BITS-1:0] part;
        logic [OUT_BITS-1:0] so_far;

        if (COUNTING && IN_BIPOLAR) begin : by_xnor
            wire [SIZE-1:0] differ = x ^ w;
            always_ff @(posedge clk) if (multiply) part <= PART_BITS'(SIZE - 2 * $countones(differ));
        end else if (COUNTING) begin : by_bit_planes
            localparam logic [SIZE*IN_BITS-1:0] LOW_BITS = {SIZE{IN_BITS'(1)}};
            always_ff @(posedge clk) begin : planes
                logic [PART_BITS-1:0] total, ones;
                logic [SIZE*IN_BITS-1:0] both;
                if (multiply) begin
                    total = '0;
                    for (int i = 0; i < IN_BITS; i++) begin
                        for (int j = 0; j < WEIGHT_BITS; j++) begin
                            both = (x >> i) & (w >> j) & LOW_BITS;
                            ones = PART_BITS'($countones(both)) << (i + j);
                            // A sign bit counts negatively.
                            if ((IN_SIGNED && i == IN_BITS - 1) != (WEIGHT_SIGNED && j == WEIGHT_BITS - 1)) ones = -ones;
                            total = total + ones;
                        end
                    end
                    part <= total;
                end
            end
        end else begin : by_multipliers
            always_ff @(posedge clk) begin : products
                logic [PART_BITS-1:0] total;
                logic signed [IN_BITS:0] value;
                logic signed [WEIGHT_BITS:0] weight;
                if (multiply) begin
                    total = '0;
                    for (int i = 0; i < SIZE; i++) begin
                        if (IN_BIPOLAR) value = {{IN_BITS{!x[i]}}, 1'b1};
                        else value = {IN_SIGNED && x[(i+1)*IN_BITS-1], x[i*IN_BITS+:IN_BITS]};
                        if (WEIGHT_BIPOLAR) weight = {{WEIGHT_BITS{!w[i]}}, 1'b1};
                        else weight = {WEIGHT_SIGNED && w[(i+1)*WEIGHT_BITS-1], w[i*WEIGHT_BITS+:WEIGHT_BITS]};
                        total = $signed(total) + PART_BITS'(value) * PART_BITS'(weight);
                    end
                    part <= total;
                end
            end
        end

        if (c == 0) begin : first
            assign so_far = OUT_BITS'(part);
        end else begin : later
            assign so_far = chunk[c-1].so_far + OUT_BITS'(part);
        end
    end

    always_ff @(posedge clk) if (gather) sum <= chunk[CHUNKS-1].so_far;
endmodule
