// Beats move through files of 64-bit little-endian words: in<ID>.bin is read, and record<ID>.bin written.
// Included in each module that reads or writes one, and that has the parameter ID.
`ifdef VERILATOR
    // $fread and $fwrite cost more than a whole cycle of a small design.
    import "DPI-C" function longint ac_read_word(input int id);
    import "DPI-C" function void ac_write_word(input int id, input longint word);
`else
    int file = 0;

    function longint ac_read_word(input int id);
        logic [63:0] swapped;
        if (file == 0) file = $fopen($sformatf("in%0d.bin", id), "rb");
        if ($fread(swapped, file) != 8) $fatal(1, "in%0d.bin is too short", id);
        for (int i = 0; i < 8; i++) ac_read_word[8*i+:8] = swapped[56-8*i+:8];
    endfunction

    function void ac_write_word(input int id, input longint word);
        if (file == 0) file = $fopen($sformatf("record%0d.bin", id), "wb");
        $fwrite(file, "%u", word);
    endfunction
`endif
