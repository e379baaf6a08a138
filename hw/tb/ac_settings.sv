// The values that vary between runs. The testbench reads them by index.
module ac_settings #(
    parameter int COUNT = 1
) ();
    logic [63:0] value[0:COUNT-1];
    initial $readmemh("ac_settings.hex", value);
endmodule
