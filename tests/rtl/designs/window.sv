// Sums windows of SIZE x SIZE pixels that are as large as the map, so each frame has just one.
module window #(
    parameter int SIZE = 4
) (
    input  logic        clk,
    input  logic        rst_n,
    input  logic [7:0]  pixel_tdata,
    input  logic        pixel_tvalid,
    output logic        pixel_tready,
    output logic [15:0] sum_tdata,
    output logic        sum_tvalid,
    input  logic        sum_tready
);
    `include "fault.svh"
    logic [7:0] written, read, gap;
    logic [7:0] pixels[SIZE*SIZE];
    // The faulty one waits for the first row of a next window, which a map of one window does not have.
    wire [7:0] needed = 8'(fault == "degenerate" ? SIZE * SIZE + SIZE : SIZE * SIZE);
    assign pixel_tready = written < SIZE * SIZE;
    assign sum_tvalid = read == needed;

    always_ff @(posedge clk) if (pixel_tvalid && pixel_tready) pixels[written] <= pixel_tdata;
    always_ff @(posedge clk or negedge rst_n) begin
        if (!rst_n) {written, read, gap, sum_tdata} <= '0;
        else if (sum_tvalid && sum_tready) {written, read, gap, sum_tdata} <= '0;
        else begin
            gap <= written == 0 || read != written || sum_tvalid ? '0 : gap + 8'd1;
            if (pixel_tvalid && pixel_tready) written <= written + 8'd1;
            if (read < written) {read, sum_tdata} <= {read + 8'd1, sum_tdata + 16'(pixels[read])};
            // The faulty reader gives up waiting, and runs past the writer.
            if (fault == "overtakes" && gap == 14) read <= '1;
        end
    end
endmodule
