// Adds one to each byte, through one register.
module stage (
    input  logic        clk,
    input  logic        rst,
    input  logic [15:0] s_tdata,
    input  logic [1:0]  s_tkeep,
    input  logic        s_tlast,
    input  logic        s_tvalid,
    output logic        s_tready,
    output logic [15:0] m_tdata,
    output logic [1:0]  m_tkeep,
    output logic        m_tlast,
    output logic        m_tvalid,
    input  logic        m_tready
);
    `include "fault.svh"
    logic [15:0] data, beats, idle;
    logic [7:0] offset;
    logic [1:0] rest, hot;
    logic full, awake, blink, flag, looped;
    wire take = s_tvalid && s_tready;

    assign s_tready = (!full || m_tready) && rest == 0 && !(fault == "dead" && beats == 20) && (awake || fault == "first_lost");
    assign m_tvalid = full && !(fault == "withdraws" && blink) && !(fault == "waits_for_ready" && !m_tready);
    assign m_tdata = fault == "changes" && blink && !m_tready ? ~data : fault == "unknown" && beats == 7 ? 'x : data;
    assign looped = fault == "loop" && beats == 9 ? !looped : 1'b0;

    always @(posedge clk) begin
        awake <= 1'b1;
        blink <= full && !m_tready && !blink;
        idle <= take ? '0 : idle + 16'(idle != 1000);
        if (rest != 0) rest <= rest - 2'd1;
        if (m_tready) full <= 1'b0;
        if (take && awake) begin
            full <= !(fault == "loses" && beats == 11) && !(fault == "loses_stalled" && idle == 3);
            data <= {s_tkeep[1] ? s_tdata[15:8] + offset : idle[7:0], s_tdata[7:0] + offset + 8'(looped)};
            m_tkeep <= fault == "keeps_all" ? 2'b11 : s_tkeep;
            m_tlast <= fault == "never_last" ? 1'b0 : fault == "early_last" ? s_tlast || beats == 9 : s_tlast;
            beats <= beats + 16'd1;
            rest <= fault == "slow" ? 2'd2 : 2'd0;
            if (fault == "remembers" && s_tlast) offset <= offset + 8'd1;
        end
        if (fault == "one_more" && idle == 500) full <= 1'b1;
        if (fault == "ignores_valid" && !s_tvalid && m_tready && beats[0]) offset <= s_tdata[7:0];
        if (fault == "none_hot" && beats == 5) hot <= 2'b00;
        if (fault == "power_up" && flag) offset <= 8'd2;
        if (rst) begin
            {full, awake, blink, rest, beats, idle} <= '0;
            offset <= 8'd1;
            hot <= 2'b01;
        end
        if (flag !== 1'b1) flag <= 1'b0;
    end

    always @(posedge clk) begin
        if (!rst && beats == 5) begin
            if (fault == "fatal") $fatal(1, "the table is empty");
            if (fault == "error") $error("a soft error");
            if (fault == "finish") $finish;
            if (fault == "stop") $stop;
            if (fault == "chatters") $display("the solver did not converge, so $finish is near");
            assert (fault != "assertion") else $error("the count is %0d", beats);
`ifdef VERILATOR
            if (fault == "crash") $c("std::abort();");
`endif
        end
    end

`ifndef UNCHECKED
`ifdef VERILATOR
    // These hold from reset on, and not before it.
    logic which;
    always_comb begin
        unique case (1'b1)
            hot[0]: which = 1'b0;
            hot[1]: which = 1'b1;
        endcase
    end
    always @(posedge clk) begin
        assert ($onehot(hot));
        if (hot == 2'b11) $fatal(1, "two states at once");
    end
`endif
`endif
endmodule
