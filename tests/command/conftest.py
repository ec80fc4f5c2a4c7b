import shlex

import numpy as np
import pandas as pd
import pytest
from support import make_table

from equichange._command import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in a folder with three tables, and return its status and the lines of its errors."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in "abc":
        make_table(3.0 * (np.arange(100) < 20), rng=rng).to_csv(f"{name}.csv", index=False)

    def call(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().err.splitlines()

    return call


@pytest.fixture
def book():
    return lambda: pd.read_excel("r.xlsx", sheet_name=None, engine="openpyxl")
