package types;
    typedef struct packed {logic [3:0] high, low;} byte_t;
    typedef enum logic [1:0] {EMPTY = 2'b01, FULL = 2'b10} state_t;
endpackage
