"""The time that `read_data` takes on CSV files of 200,000 rows, beside `pandas.read_csv`."""

import csv
import tempfile
import time
from pathlib import Path

import common
import numpy as np
import pandas as pd

from harmonium import read_data

N_ROWS = 200_000


def mixed_table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 90, N_ROWS),
            "income": rng.lognormal(10, 1, N_ROWS).round(2),
            "town": rng.choice(["Lyon", "New York", "Köln", "Lima"], N_ROWS),
            "score": np.where(rng.random(N_ROWS) < 0.1, np.nan, rng.normal(size=N_ROWS)),
            "member": rng.random(N_ROWS) < 0.3,
            "plan": rng.choice(np.array(["basic", "family", None]), N_ROWS),
        }
    )


def seconds(read, path):
    """On the processor and on the clock, as pandas 3.1 reads a file with several threads."""
    start = time.process_time(), time.perf_counter()
    read(path)
    return np.subtract((time.process_time(), time.perf_counter()), start)


def main():
    common.print_machine()
    table = mixed_table()
    texts = {
        "mixed": table.to_csv(index=False),
        "with quoted labels": table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC),
        "with Windows line ends": table.to_csv(index=False, lineterminator="\r\n"),
        "with an ID column": table.assign(id=[f"c{n}" for n in table.index]).to_csv(index=False),
        "with a blank line": table.to_csv(index=False).replace("\n", "\n\n", 2),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, text in texts.items():
            path.write_bytes(text.encode())
            runs = [[seconds(read, path) for read in (read_data, pd.read_csv)] for _ in range(7)]
            ours, theirs = np.min(runs, axis=0)
            ratios = "{:.1f} times pandas' CPU time, {:.1f} times its elapsed time"
            print(f"{name}: {ours[1]:.3f} s,", ratios.format(*ours / theirs))


if __name__ == "__main__":
    main()
