// What $stop, $error, $fatal and a failed assertion do, in place of Verilator's own vl_stop.
#include <cstdio>

namespace ac {
inline bool reset_has_acted = false;
}

// tb/ac_control.sv calls these three. $finish would print what reads as the design's own ending.
extern "C" inline void ac_finish() { Verilated::gotFinish(true); }

// $assertoff would leave `unique case` on.
extern "C" inline void ac_power_up() { Verilated::assertOn(false); }

// The line tells the reader of the log which complaints to pass over.
extern "C" inline void ac_reset_has_acted() {
    ac::reset_has_acted = true;
    Verilated::assertOn(true);
    if (Verilated::randReset()) VL_PRINTF("\naccelcheck: reset has acted\n");
}

void vl_stop(const char* file, int line, const char*) {
    // A design's own checks may object to scrambled registers, until reset has acted on them.
    if (Verilated::randReset() && !ac::reset_has_acted) return;
    VL_PRINTF("%%Error: %s:%d: Verilog $stop\n", file, line);
    // No abort, so that the final blocks still write the report.
    Verilated::gotFinish(true);
}
