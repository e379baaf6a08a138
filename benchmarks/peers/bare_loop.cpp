// The least that a hand-written Verilator testbench does: feed beats, take beats, and check nothing.
// Usage: bare_loop BEATS_FILE WORDS_PER_BEAT CYCLES
#include <cstring>
#include <fstream>
#include <vector>

#include "Vaccel_top.h"

int main(int, char** argv) {
    std::ifstream file{argv[1], std::ios::binary};
    const std::vector<char> beats{std::istreambuf_iterator<char>{file}, {}};
    const size_t beat_bytes = 8 * std::atol(argv[2]);
    const long cycles = std::atol(argv[3]);
    VerilatedContext context;
    context.threads(1);
    Vaccel_top top{&context};
    size_t at = 0;
    long received = 0;
    top.m_axis_tready = 1;
    for (long cycle = -16; cycle < cycles; cycle++) {
        top.rst_n = top.s_axis_tvalid = cycle >= 0;
        std::memcpy(&top.s_axis_tdata, &beats[at], sizeof top.s_axis_tdata);
        top.clk = 0;
        top.eval();
        if (top.s_axis_tvalid && top.s_axis_tready && (at += beat_bytes) == beats.size()) at = 0;
        received += top.m_axis_tvalid && top.rst_n;
        top.clk = 1;
        top.eval();
    }
    return received == 0;
}
