import json
import math

import numpy as np
import pytest

from accelcheck import BadInput
from accelcheck_finn.existing.reports import read_reports

VALUES = [0, -1, 0.5, 1e308, 10**400, math.nan, math.inf, True, None, "", "12", "many", [], [0], [[1]], {}, {"a": {}}]
SHARED = {
    "estimate_network_performance": {"max_cycles": 100, "max_cycles_node_name": "MVAU_0"},
    "fifo_sizing": {"fifo_sizes": {"a": 64, "b": 128}},
}
UPSTREAM = {"N": 5, "cycles": 700, "latency_cycles": 300, "TIMEOUT": 0, "steady_state_frames": 0}
PLUS = [{"samples": 5, "intervals": [100], "latency_cycles": [300]}]


def damaged(data, rng):
    """With one value replaced or left out, at any depth."""
    if not isinstance(data, dict | list) or rng.random() < 0.1:
        return VALUES[rng.integers(len(VALUES))]
    keys, data = list(data) if isinstance(data, dict) else range(len(data)), data.copy()
    key = keys[rng.integers(len(keys))]
    data[key] = damaged(data[key], rng)
    if rng.random() < 0.1:
        del data[key]
    return data


@pytest.mark.parametrize("simulation", [UPSTREAM, PLUS], ids=["finn", "finn-plus"])
def test_damaged_reports_give_sane_figures_or_a_clear_error(tmp_path, simulation):
    (tmp_path / "report").mkdir()
    clean, rng, refused = SHARED | {"rtlsim_performance": simulation}, np.random.default_rng(0), 0
    for _ in range(200):
        chosen = rng.choice(list(clean))
        for name, data in clean.items():
            (tmp_path / "report" / f"{name}.json").write_text(
                json.dumps(damaged(data, rng) if name == chosen else data)
            )
        try:
            reports = read_reports(tmp_path)
        except BadInput:
            refused += 1
            continue
        assert reports.checks
        assert all(0 <= figure < math.inf for figure in reports.metrics.values())
    assert 50 < refused < 200
