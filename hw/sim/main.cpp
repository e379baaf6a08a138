// The native engine: toggles the testbench's clock until it is done.
// This is compiled in one translation unit with the design, so that a whole cycle can be inlined here.
#include <cstdlib>

#if AC_WAVES
#include "verilated_fst_c.h"
#endif

namespace {

constexpr uint64_t HALF_PERIOD = 5000;  // picoseconds
constexpr int64_t RESET_CYCLES = 16;

// Waves need eval itself, which tells the tracer that signals may have changed.
#if AC_DIRECT && !AC_WAVES
// What Vtop::eval does, without its virtual call for each scheduling region: those cost more than a small design.
inline void settle(Vtop& top) {
    Vtop___024root* const root = top.rootp;
    int rounds = 0;
    const auto again = [&rounds](bool changed) {
        if (changed && VL_UNLIKELY(++rounds > 100000)) VL_FATAL_MT("", 0, "", "The design did not converge");
        return changed;
    };
    Vtop___024root___eval_sample(root);
    for (bool first = true; again(Vtop___024root___eval_ico(root, first)); first = false) {}
    while (again(Vtop___024root___eval_act(root) || Vtop___024root___eval_inact(root)
                 || Vtop___024root___eval_nba(root) || Vtop___024root___eval_obs(root)
                 || Vtop___024root___eval_react(root))) {}
    Vtop___024root___eval_postponed(root);
}
#else
inline void settle(Vtop& top) { top.eval(); }
#endif

}  // namespace

int main(int argc, char** argv) {
    VerilatedContext context;
    context.threads(1);
    context.commandArgs(argc, argv);
#if AC_WAVES
    context.traceEverOn(true);
#endif
    Vtop top{&context};
#if AC_WAVES
    const int64_t first_cycle = std::atoll(argv[1]), last_cycle = std::atoll(argv[2]);
    VerilatedFstC waves;
    top.trace(&waves, 99);
    waves.open("waves.fst");
#endif
    top.clk = 0;
    top.eval();
    for (uint64_t edge = 1; !context.gotFinish(); edge++) {
        context.timeInc(HALF_PERIOD);
        top.clk = edge & 1;
        // Now and then the whole of eval, which also frees what the design's classes have dropped.
        if (VL_UNLIKELY(edge % 4096 == 0)) top.eval();
        else settle(top);
#if AC_WAVES
        // The values after this edge are those of the next cycle. A cycle is 10 ns, and cycle 0 starts at 160 ns.
        const int64_t cycle = static_cast<int64_t>((edge + 1) / 2) - RESET_CYCLES;
        if (cycle > last_cycle) break;
        if (cycle >= first_cycle) waves.dump(context.time() + HALF_PERIOD);
#endif
    }
    top.final();
#if VM_COVERAGE
    context.coveragep()->write("coverage.dat");
#endif
#if AC_WAVES
    waves.close();
#endif
    return 0;
}
