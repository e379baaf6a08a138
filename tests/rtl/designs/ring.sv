// A beat goes round and round a FIFO, growing by one each time, while nothing moves at the ports.
module ring (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] s_data,
    input  logic       s_valid,
    output logic       s_ready,
    output logic [7:0] m_data,
    output logic       m_valid,
    input  logic       m_ready
);
    logic [15:0] rounds[1], left;
    initial $readmemh("rounds.mem", rounds);
    logic held;
    wire again = held && left != 0;
    assign s_ready = !held;
    assign m_valid = held && !again;
    fifo loop (
        .clk, .rst, .room(8'd4),
        .in_data(held ? m_data + 8'd1 : s_data), .in_valid(s_valid && s_ready || again), .in_ready(),
        .out_data(m_data), .out_valid(held), .out_ready(again || m_ready)
    );
    always_ff @(posedge clk) left <= held ? left - 16'(again) : rounds[0];
endmodule
