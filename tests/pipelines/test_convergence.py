"""The paper's rates come out of the pipeline, at small size."""

import csv
import runpy
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "pipelines" / "convergence.py"


def test_the_measured_rates(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, "--quick", "--output", str(tmp_path)])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    written = sorted(path.name for path in tmp_path.iterdir())
    assert written == ["analytic.png", "diffusion.png", "hermite.png", "rates.csv"]
    with (tmp_path / "rates.csv").open(encoding="utf-8") as file:
        rates = list(csv.DictReader(file))
    rows = [rate for rate in rates if "C at" not in rate["quantity"]]
    assert len({rate["result"] for rate in rows}) == 6
    assert all(rate["holds"] == "True" for rate in rows)
    # The coefficients of 1 / (1 + x^2) fall as exp(-sqrt(n)), up to a power of n.
    runge = next(rate for rate in rates if rate["result"] == "Thm. 4.5")
    assert 0.85 < float(runge["measured"]) < 1.15
