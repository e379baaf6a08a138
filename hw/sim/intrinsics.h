// Verilator counts ones with shifts and adds, for any processor. Designs are compiled for this one.
#if defined(__POPCNT__) || defined(__aarch64__)
#define VL_COUNTONES_I(bits) static_cast<IData>(__builtin_popcount(bits))
#define VL_COUNTONES_Q(bits) static_cast<IData>(__builtin_popcountll(bits))
#endif

// What runs only at the start or the end is a third of a design's code, and not worth optimising.
#undef VL_ATTR_COLD
#define VL_ATTR_COLD __attribute__((cold, optimize("O0")))
