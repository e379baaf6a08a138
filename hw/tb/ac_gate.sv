// Decides in which cycles a port may move: open and closed spans of random length, and random single pauses.
module ac_gate (
    input  logic        clk,
    input  logic [63:0] seed,          // 0 leaves the gate open
    input  logic [63:0] chance,        // of a pause in a cycle, out of 65536
    input  logic [63:0] longest_open,
    input  logic [63:0] shortest_closed,
    input  logic [63:0] longest_closed,
    output logic        open = 1'b1,
    output logic [31:0] noise = '0
);
    logic [63:0] state = '0;
    logic [63:0] remaining = '0;
    logic in_open_span = 1'b0;

    always @(posedge clk) begin
        if (seed != 0) begin
            state = (state + seed) * 64'd6364136223846793005 + 64'd1442695040888963407;
            state = state ^ (state >> 32);
            if (remaining == 0) begin
                in_open_span = !in_open_span || longest_closed == 0;
                if (in_open_span) remaining = 1 + (state >> 32) % longest_open;
                else remaining = shortest_closed + (state >> 32) % (longest_closed - shortest_closed + 1);
            end
            remaining = remaining - 1;
            open  <= in_open_span && 64'(state[31:16]) >= chance;
            noise <= state[47:16];
        end
    end
endmodule
