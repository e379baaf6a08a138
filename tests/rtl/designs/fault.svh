// fault.mem holds the name of the planted fault, so that one build serves them all. "none" is the healthy twin.
logic [127:0] fault_name[0:0];
initial $readmemh("fault.mem", fault_name);
wire [127:0] fault = fault_name[0];
