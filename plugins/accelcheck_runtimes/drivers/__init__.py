"""One script for each compiler. None imports accelcheck, because it runs in the compiler's own environment, and
`accelcheck reduce` copies it into bug reports. Each defines:

- `VERSION`;
- `REFUSAL`, a pattern for the errors by which the compiler says that it lacks a feature;
- `build(model, **options)`, which takes an ONNX file's bytes. It returns a function from the inputs, by name and in
  the model's order, to the list of outputs, or None if nothing here can run the result; and, if the graph was
  partitioned, each node's name, operator and whether it was offloaded.

bfloat16 and the 8-bit floats, which numpy lacks, go both ways as their bits, in unsigned integers of the same width.
"""
