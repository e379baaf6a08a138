VERSION := $(file < .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt

export ORT_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
# pytest's workers already use every core.
export OPENBLAS_NUM_THREADS := 1

.PHONY: verify test lint setup setup-all backends nightly benchmarks

# The main job: compile networks to RTL, simulate them, and check outputs and throughput.
verify: .venv/base.done
	$(BIN)/accelcheck install verilator
	$(BIN)/pytest -m vivado --target pynq -n auto --require simulation

# accelcheck's own tests. Those that need an optional backend or tool skip without it.
test: setup
	$(BIN)/pytest tests -n auto --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python hw/lint.py

setup: .venv/dev.done
	$(BIN)/accelcheck install verilator icarus

# Allure needs Node.js. The farm's and the report's tests also need sshd, tclsh and Chromium from the system.
setup-all: setup .venv/all.done
	$(BIN)/accelcheck install yosys finn allure

# The suites on the outside compilers, none of which may be missing.
backends: setup-all
	$(BIN)/pytest -n auto suites/test_operators.py --target cpu --backend onnxruntime,tvm,litert --require onnxruntime,tvm,litert
	$(BIN)/pytest -n auto -m rewrites --require finn,onnxruntime
	$(BIN)/pytest -n auto -m ethosu --target ethos-u55-256,ethos-u65-512 --require vela
	$(BIN)/pytest -n auto suites/test_finn_layers.py --target pynq --backend finn --require finn
	$(BIN)/pytest suites/test_finn_layers.py -k vector_vector --target vck190 --backend finn --require finn
	$(BIN)/pytest -n auto suites/test_synthesis.py --target pynq --require synthesis
	$(BIN)/accelcheck verify tfc-mnist --target pynq --backend hls4ml --option 'precision=fixed<48,16>' --require hls4ml

nightly: setup-all
	$(BIN)/accelcheck nightly examples/nightly.toml
	$(BIN)/pytest -n auto suites/test_operators.py --target cpu --backend iree,openvino --require iree,openvino
	$(BIN)/pytest -n auto suites/test_finn_layers.py --target pynq,vck190 --backend finn -m "slow or not slow"
	$(BIN)/python benchmarks/mutation.py
	$(BIN)/python benchmarks/false_alarms.py
	ACCELCHECK_NETWORKS=100 $(BIN)/pytest -s tests/golden/test_numeric_faults.py
	$(PIP) --editable '.[pretrained]'
	$(BIN)/pytest -v --durations=0 tests/pretrained

# The figures of docs/performance.md.
benchmarks: setup-all
	for name in engines golden sizing sweep_overhead finn_overhead scaling suite reports; do \
		$(BIN)/python benchmarks/$$name.py || exit; \
	done

# Named after the version, so that an environment of another Python is made again.
$(BIN)/pip$(VERSION):
	$(PYTHON) -m venv --clear .venv

.venv/base.done: pyproject.toml constraints.txt $(BIN)/pip$(VERSION)
	$(PIP) --editable .
	touch $@

.venv/dev.done: pyproject.toml constraints.txt $(BIN)/pip$(VERSION)
	$(PIP) --editable '.[dev]'
	touch $@ .venv/base.done

# pytest-embedded takes --target from every run, so it is kept apart, for the one test that puts it on the path.
.venv/all.done: .venv/dev.done
	$(PIP) --editable '.[all]'
	$(PIP) --no-deps --upgrade --target .venv/pytest-embedded pytest-embedded
	touch $@
