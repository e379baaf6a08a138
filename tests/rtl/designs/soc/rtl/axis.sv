interface axis;
    types::byte_t tdata;
    logic tvalid, tready, tlast;
    modport sender(output tdata, tvalid, tlast, input tready);
    modport receiver(input tdata, tvalid, tlast, output tready);
endinterface
