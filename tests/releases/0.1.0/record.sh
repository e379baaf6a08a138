#!/bin/sh
# How written/, project/baseline.json and project/nightly-runs were made: by release 0.1.0, with plugin/ installed.
# Arrays, RTL, waves and HTML were then left out, and paths and host names replaced. reproduce.py got the suffix .txt,
# as the linters would refuse it.
set -x
cd written || exit
python ../examples/own-rtl/reference.py
accelcheck verify tfc-w2a2 --target pynq --target-fps 10000 --frames 10 --stall 0 --out passed \
    --baseline verify-baseline.json --update-baseline
accelcheck verify net.onnx --rtl ../examples/own-rtl/design.toml --option LANES=2 --frames 10 \
    --baseline verify-baseline.json --update-baseline
accelcheck verify --rtl ../examples/own-rtl/design.toml --expect ../project/wrong.py:net --frames 10 --out failed
accelcheck mutate net.onnx --rtl ../examples/own-rtl/design.toml --kind weight --count 2 --jobs 1 --out .
accelcheck reduce net.onnx --target cpu --backend drifting --option by=1 --frames 2 --out reduced
cd ../project || exit
pytest test_figures.py --target pynq --baseline=baseline.json --update-baseline
NIGHT=1 accelcheck nightly
NIGHT=2 accelcheck nightly
