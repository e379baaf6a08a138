module skid
    import types::*;
(
    input logic clk_i,
    input logic rst_ni,
    axis.receiver up,
    axis.sender down
);
    state_t state;
    logic [8:0] spare;
    assign up.tready = state == EMPTY;
    always_ff @(posedge clk_i or negedge rst_ni) begin
        if (!rst_ni) begin
            state <= EMPTY;
            down.tvalid <= 0;
        end else begin
            unique case (state)
                EMPTY:
                if (!down.tvalid || down.tready) {down.tvalid, down.tlast, down.tdata} <= {up.tvalid, up.tlast, up.tdata};
                else if (up.tvalid) begin
                    spare <= {up.tlast, up.tdata};
                    state <= FULL;
                end
                FULL:
                if (down.tready) begin
                    {down.tlast, down.tdata} <= spare;
                    state <= EMPTY;
                end
            endcase
        end
    end
    assert property (@(posedge clk_i) $onehot(state));
endmodule
