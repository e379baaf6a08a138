// Joins or splits beats, low bits first. One width is a multiple of the other.
module ac_width_converter #(
    parameter int IN_WIDTH = 8,
    parameter int OUT_WIDTH = 16
) (
    input  logic clk,
    input  logic rst,

    input  logic [IN_WIDTH-1:0] in_data,
    input  logic                in_valid,
    output logic                in_ready,

    output logic [OUT_WIDTH-1:0] out_data,
    output logic                 out_valid,
    input  logic                 out_ready
);
    localparam int PARTS = IN_WIDTH > OUT_WIDTH ? IN_WIDTH / OUT_WIDTH : OUT_WIDTH / IN_WIDTH;
    if (PARTS < 2 || (IN_WIDTH % OUT_WIDTH != 0 && OUT_WIDTH % IN_WIDTH != 0)) begin : bad_widths
        $error("one width must be a multiple of the other");
    end

    logic busy, last;
    logic [$clog2(PARTS)-1:0] part;
    ac_counter #(.COUNT(PARTS)) parts (.clk, .rst, .step(busy), .value(part), .last);

    if (IN_WIDTH > OUT_WIDTH) begin : split
        assign busy = in_valid && out_ready;
        assign in_ready = out_ready && last;
        assign out_valid = in_valid;
        assign out_data = in_data[part*OUT_WIDTH+:OUT_WIDTH];
    end else begin : joined
        assign busy = in_valid && in_ready;
        assign in_ready = !out_valid || out_ready;
        always_ff @(posedge clk) begin
            if (rst) out_valid <= 1'b0;
            else if (in_ready) out_valid <= in_valid && last;
        end
        always_ff @(posedge clk) if (busy) out_data <= {in_data, out_data[OUT_WIDTH-1:IN_WIDTH]};
        wire unused = &part;
    end
endmodule
