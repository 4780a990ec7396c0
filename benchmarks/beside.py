"""This checkout beside another one, taking turns, each in a process of its own.

Make the other with `git worktree add ../old TAG`, and give `--source ../old/src`.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import common
import numpy as np
import scipy.io
from speed import SHAPES, ratio, settings, whole_batches

import harmonium
from harmonium import RBM

OURS = Path(__file__).parent.parent / "src"


class Race:
    """Runs jobs, which are the functions below whose names start with `time_`."""

    def __init__(self, options, scratch):
        self.options, self.scratch = options, Path(scratch)

    def run(self, source, job, **arguments):
        """The job's results, and the peak of its memory."""
        given = json.dumps([job.__name__, str(self.options.data), self.options.share, arguments])
        command, variables = [sys.executable, __file__, "--job", given], {"PYTHONPATH": str(source)}
        printed = subprocess.check_output(command, env=os.environ | variables)
        return json.loads(printed.splitlines()[-1])

    def compare(self, job, **arguments):
        sources, n_turns = (self.options.source, OURS), self.options.turns
        turns = [[self.run(x, job, **arguments) for x in sources] for _ in range(n_turns)]
        for name in turns[0][0]:
            theirs, ours = ([turn[side][name] for turn in turns] for side in (0, 1))
            if isinstance(ours[0], str):
                print(f"  {name}: theirs {theirs[0]}, ours {ours[0]}")
            else:
                times = f"theirs {np.median(theirs):.2f} s, ours {np.median(ours):.2f} s"
                print(f"{name}: {times}, {ratio(np.array(theirs), np.array(ours))}")


def seconds_to_fit(model, X):
    type(model)(**model.get_params() | {"n_iter": 1}).fit(X[:500])  # compiles
    return common.timed(model.fit, X)[0]


def time_training(folder, share):
    digits, results = common.binarised(common.mnist(folder)[: int(60_000 * share)]), {}
    for n_hidden, batch_size, n_iter in SHAPES:
        model = RBM(n_hidden, centered=False, **settings(batch_size, n_iter))
        name = f"PCD-1, {n_hidden} hidden, batch {batch_size}"
        results[name] = seconds_to_fit(model, whole_batches(digits, batch_size))
    plain = RBM(500, centered=False, n_gibbs_steps=25, **settings(100, 1))
    results["PCD-25, plain SGD"] = seconds_to_fit(plain, digits[: len(digits) // 3])
    usual = RBM(500, algorithm="pcd", n_gibbs_steps=25, n_iter=2, random_state=0)
    results["PCD-25, our recipe"] = seconds_to_fit(usual, digits)
    of_spins = RBM(500, hidden="spin", centered=False, **settings(100, 1))
    results["PCD-1, spins"] = seconds_to_fit(of_spins, 2 * digits - 1)
    return results


def time_default_fit(folder, share):
    digits, test = common.mnist(folder), common.reference_test_set(folder)
    model = RBM(500, n_iter="auto" if share == 1 else 1, random_state=0)
    seconds = seconds_to_fit(model, digits[: int(60_000 * share)])
    log_z, error, *_ = model.log_partition(n_temperatures=int(10_000 * share))
    likelihood = -model.free_energy(test).mean() - log_z
    return {"the default fit": seconds, "test likelihood": f"{likelihood:.2f} ± {error:.2f}"}


def time_table(folder, share):
    parts = np.load(folder / "anomalies" / "pendigits.npz")
    rows = parts["X"][parts["y"] == 0][: int(1500 * share)]
    model = RBM(visible="gaussian", random_state=0)
    RBM(visible="gaussian", n_iter=80).fit(rows[:500])  # compiles
    return {"the default fit of 1,500 x 16": common.timed(model.fit, rows)[0]}


def time_score(folder, share):
    file = scipy.io.loadmat(folder / "reference_rbm" / "mnistvh_CD25.mat")
    arrays = file["vishid"].T, file["visbiases"].ravel(), file["hidbiases"].ravel()
    model, test = RBM.from_parameters(*arrays), common.reference_test_set(folder)
    RBM.from_parameters(arrays[0][:64, :64], arrays[1][:64], arrays[2][:64]).log_partition(
        n_temperatures=50
    )  # compiles
    seconds = common.timed(model.score, test)[0]
    return {"score": seconds, "log Z": "{:.2f} ± {:.2f}".format(*model.log_partition())}


def time_sequence_fit(folder, share, path):
    family = harmonium.read_data(folder / "proteins" / "rf00379.fasta.gz")
    model = RBM(100, hidden="drelu", n_iter="auto" if share == 1 else 2, random_state=0)
    model.fit(family, sample_weight=harmonium.sequences.sequence_weights(family)).save(path)
    return {}


def time_sequences(folder, share, path):
    small = RBM(8, hidden="drelu", visible="categorical", n_iter=1)
    small.fit(np.random.default_rng(0).integers(5, size=(200, 20))).sample()  # compiles
    seconds = common.timed(harmonium.load(path).sample, int(1000 * share), random_state=0)[0]
    return {"drawing 1,000 sequences": seconds}


def time_cold_demo(folder, share):
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "harmonium", "demo", "-o", f"{empty}/demo"]
        started, variables = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": empty}
        subprocess.run(command, env=variables, check=True, capture_output=True)
        return {"the demo, with nothing compiled": time.perf_counter() - started}


def sequences(race):
    path = str(race.scratch / "family.rbm")
    race.run(race.options.source, time_sequence_fit, path=path)  # in a format that both can open
    race.compare(time_sequences, path=path)


CASES = {
    "training": lambda race: race.compare(time_training),
    "default_fit": lambda race: race.compare(time_default_fit),
    "table": lambda race: race.compare(time_table),
    "score": lambda race: race.compare(time_score),
    "sequences": sequences,
    "demo": lambda race: race.compare(time_cold_demo),
}


def do_job(name, folder, share, arguments):
    warnings.simplefilter("ignore")
    results = globals()[name](Path(folder), share, **arguments)
    peak = max(
        resource.getrusage(x).ru_maxrss for x in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e3)
    print(json.dumps(results | {"peak memory": f"{megabytes:,.0f} MB"}))


def main():
    command = common.parser(__doc__)
    command.add_argument("--source", type=Path, required=True, help="the other checkout's src")
    command.add_argument("--only", nargs="+", choices=CASES, default=CASES, help="some cases")
    command.add_argument("--turns", type=int, default=1, help="how often to run each case")
    command.add_argument("--share", type=float, default=1, help="of the work, to try the script")
    options = command.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    common.print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            CASES[name](Race(options, scratch))


if __name__ == "__main__":
    do_job(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--job"] else main()
