// Sits on one stream of a unit. It is a wire, unless fault.mem gives this PORT a fault.
module ac_fault #(
    parameter int PORT = 1,
    parameter int LANES = 2,
    parameter int BITS = 4,
    parameter bit SIGNED = 1,
    parameter int WIDTH = LANES * BITS
) (
    input  logic clk,
    input  logic frozen,   // the unit's clock is stopped for this cycle
    output logic freezes = 1'b0,

    input  logic [WIDTH-1:0] in_data,
    input  logic             in_valid,
    output logic             in_ready,

    output logic [WIDTH-1:0] out_data,
    output logic             out_valid,
    input  logic             out_ready
);
    // In the order of FAULTS in accelcheck/mutation/ports.py.
    localparam int NARROW = 1, SWAP = 2, DEAF = 3, FLICKER = 4, LATE_READY = 5, LATE_VALID = 6, STALL = 7;

    logic [31:0] chosen[0:2];  // port, fault, lane
    initial $readmemh("fault.mem", chosen);
    wire [31:0] fault = chosen[0] == PORT ? chosen[1] : 0;

    always_comb begin
        out_data = in_data;
        if (fault == NARROW) begin
            for (int i = 1; i <= LANES; i++) out_data[i*BITS-1] = SIGNED && in_data[i*BITS-(BITS>1?2:1)];
        end else if (fault == SWAP) begin
            out_data[0+:BITS] = in_data[chosen[2]*BITS+:BITS];
            out_data[chosen[2]*BITS+:BITS] = in_data[0+:BITS];
        end
    end

    logic was_valid = 1'b0, was_ready = 1'b0, withdrawn = 1'b0;
    always @(posedge clk) begin
        was_valid <= fault == LATE_VALID && in_valid;
        was_ready <= fault == LATE_READY && out_ready;
        withdrawn <= fault == FLICKER && out_valid && !out_ready;
        freezes   <= fault == STALL && out_valid && out_ready;
    end
    assign out_valid = (in_valid || was_valid) && !withdrawn && !frozen;
    assign in_ready  = (out_ready || was_ready || fault == DEAF) && !withdrawn && !frozen;
endmodule
