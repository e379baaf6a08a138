// The dense layer, and then a ReLU behind a register.
module net #(
    parameter  int LANES  = 4,
    localparam int CYCLES = 16 / LANES
) (
    input  logic               aclk,
    input  logic               aresetn,
    input  logic [4*LANES-1:0] s_axis_tdata,
    input  logic               s_axis_tvalid,
    output logic               s_axis_tready,
    output logic [15:0]        m_axis_tdata,
    output logic               m_axis_tlast,
    output logic               m_axis_tvalid,
    input  logic               m_axis_tready
);
    logic [15:0] sum;
    logic sum_last, sum_valid, sum_ready;

    dense #(.LANES(LANES)) layer (
        .clk(aclk), .rst_n(aresetn),
        .in_data(s_axis_tdata), .in_valid(s_axis_tvalid), .in_ready(s_axis_tready),
        .out_data(sum), .out_last(sum_last), .out_valid(sum_valid), .out_ready(sum_ready)
    );

    assign sum_ready = !m_axis_tvalid || m_axis_tready;
    always_ff @(posedge aclk) begin
        if (sum_ready) {m_axis_tvalid, m_axis_tlast, m_axis_tdata} <= {sum_valid, sum_last, sum[15] ? 16'd0 : sum};
        if (!aresetn) m_axis_tvalid <= 1'b0;
    end
endmodule
