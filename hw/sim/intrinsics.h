// Verilator counts ones with shifts and adds, for any processor. Designs are compiled for this one.
#if defined(__POPCNT__) || defined(__aarch64__)
#define VL_COUNTONES_I(bits) static_cast<IData>(__builtin_popcount(bits))
#define VL_COUNTONES_Q(bits) static_cast<IData>(__builtin_popcountll(bits))
#endif
