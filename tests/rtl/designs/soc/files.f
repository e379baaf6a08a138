// The package sorts after the files that use it.
+incdir+inc
+define+BIAS=8'h05
-y lib +libext+.v
rtl/*.sv
