// Small stream modules, from which the larger designs are put together.

module fifo #(
    parameter int DEPTH = 32
) (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] room,
    input  logic [7:0] in_data,
    input  logic       in_valid,
    output logic       in_ready,
    output logic [7:0] out_data,
    output logic       out_valid,
    input  logic       out_ready
);
    logic [7:0] words[DEPTH];
    logic [$clog2(DEPTH):0] head, tail;
    wire [$clog2(DEPTH):0] level = tail - head;
    assign in_ready = level < room;
    assign out_valid = level != 0;
    assign out_data = words[head%DEPTH];
    always_ff @(posedge clk) begin
        if (in_valid && in_ready) words[tail%DEPTH] <= in_data;
        tail <= rst ? '0 : tail + (in_valid && in_ready);
        head <= rst ? '0 : head + (out_valid && out_ready);
    end
endmodule

// Takes 16 beats, then gives them back.
module hold (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] in_data,
    input  logic       in_valid,
    output logic       in_ready,
    output logic [7:0] out_data,
    output logic       out_valid,
    input  logic       out_ready
);
    logic [7:0] words[16];
    logic [4:0] count;
    assign in_ready = !count[4];
    assign out_valid = count[4];
    assign out_data = words[count[3:0]];
    always_ff @(posedge clk) begin
        if (in_valid && in_ready) words[count[3:0]] <= in_data;
        count <= rst ? '0 : count + (in_valid && in_ready || out_valid && out_ready);
    end
endmodule

// A register that takes a beat in every other cycle.
module half_rate (
    input  logic       clk,
    input  logic       rst,
    input  logic       stuck,
    input  logic       blinks,
    input  logic       drops,
    input  logic [7:0] in_data,
    input  logic       in_valid,
    output logic       in_ready,
    output logic [7:0] out_data,
    output logic       out_valid,
    input  logic       out_ready
);
    logic full, waited;
    assign in_ready = !full && !stuck;
    assign out_valid = full && !(blinks && waited);
    always_ff @(posedge clk) begin
        waited <= out_valid && !out_ready;
        if (in_valid && in_ready) {full, out_data} <= {!drops, in_data};
        if (rst || out_valid && out_ready) full <= 1'b0;
    end
endmodule

module duplicate (
    input  logic       clk,
    input  logic       rst,
    input  logic [7:0] in_data,
    input  logic       in_valid,
    output logic       in_ready,
    output logic [7:0] a_data,
    output logic       a_valid,
    input  logic       a_ready,
    output logic [7:0] b_data,
    output logic       b_valid,
    input  logic       b_ready
);
    logic a_done, b_done;
    assign {a_data, b_data} = {2{in_data}};
    assign {a_valid, b_valid} = {2{in_valid}} & ~{a_done, b_done};
    assign in_ready = (a_done || a_ready) && (b_done || b_ready);
    always_ff @(posedge clk) begin
        if (rst || in_valid && in_ready) {a_done, b_done} <= '0;
        else {a_done, b_done} <= {a_done || a_valid && a_ready, b_done || b_valid && b_ready};
    end
endmodule

module add (
    input  logic [7:0] a_data,
    input  logic       a_valid,
    output logic       a_ready,
    input  logic [7:0] b_data,
    input  logic       b_valid,
    output logic       b_ready,
    output logic [7:0] out_data,
    output logic       out_valid,
    input  logic       out_ready
);
    assign out_data = a_data + b_data;
    assign out_valid = a_valid && b_valid;
    assign {a_ready, b_ready} = {2{out_valid && out_ready}};
endmodule

module constant (
    output logic [7:0] out_data,
    output logic       out_valid,
    input  logic       out_ready
);
    assign {out_data, out_valid} = {8'd3, 1'b1};
endmodule
