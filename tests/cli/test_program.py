import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import harmonium
from harmonium._cli import main

PROGRAM = [sys.executable, "-m", "harmonium"]
COMMANDS = [
    *("demo", "train", "transform", "reconstruct", "predict", "impute", "forecast"),
    *("recommend", "similar", "update", "topics", "couplings", "contacts", "mutations"),
    *("sample", "score", "diagnose", "plot", "export", "info", "compile"),
]


def test_help_lists_the_commands_and_imports_no_numerical_library():
    line = [sys.executable, "-X", "importtime", "-m", "harmonium", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "pandas", "matplotlib", "numba"}
    assert [line.split()[0] for line in done.stdout.splitlines()[-len(COMMANDS) :]] == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_the_commands_that_read_data_share_their_flags(run, command):
    text = run(f"{command} --help").out
    flags = {flag in text for flag in ["--drop", "--no-header", "--separator", "--decimal"]}
    without = "demo", "similar", "topics", "sample", "export", "info", "compile"
    assert flags == {command not in without}


def test_version_and_no_arguments(run):
    assert run("--version").out == f"harmonium {harmonium.__version__}\n"
    assert run("").out == run("--help").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "No such command"),
        ("train data.txt", "--out"),
        ("train data.txt -o m --hidden 2.5", "--hidden"),
        ("train data.txt -o m --input-range 16", "as in 0,16"),
        ("plot m -o p --shape 6by10", "as in 6x10"),
        ("sample m -n 1 --colour", "harmonium sample --help"),
    ],
)
def test_a_wrong_command_line_gives_one_line(refused, line, message):
    assert message in refused(line, status=2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info nowhere", "no model file at nowhere"),
        ("info data.csv", "not a model file"),
        ("score plain nowhere", "Cannot read nowhere"),
        ("score plain data.txt --method guess", "'guess'"),
        ("train data.txt -o m --hidden 0", "--hidden 1 or more"),
        ("train data.txt -o m --algorithm guess", "'guess'"),
        ("train data.txt -o m --input-range 2,3", "range of 2 to 3"),
        ("sample plain -n 1 -o out.xlsx", ".npy, .png"),
        ("plot plain -o pictures --shape 2x2", "4 pixels, but a row has 6"),
    ],
)
def test_a_mistake_gives_one_line(model, refused, line, message):
    assert message in refused(line)


def test_running_out_of_memory_gives_one_line(model, refused, monkeypatch):
    monkeypatch.setattr(harmonium.RBM, "sample", lambda *_, **__: np.empty(2**62, np.uint8))
    assert "Out of memory" in refused("sample plain -n 1")


@pytest.mark.parametrize(
    "command",
    ["train data.txt --quiet", "transform plain data.txt", "reconstruct plain data.txt"],
)
def test_an_output_is_checked_before_any_data_is_read(model, refused, command):
    Path("data.txt").write_text("unreadable\x00")
    Path("old.csv").write_text("old")
    Path("folder.csv").mkdir()
    Path("link.csv").symlink_to("data.txt")
    assert "--force" in refused(f"{command} -o old.csv")
    assert "folder does not exist" in refused(f"{command} -o nowhere/new.csv")
    assert "Choose another folder" in refused(f"{command} -o old.csv/new.csv")
    assert "not a regular file" in refused(f"{command} -o folder.csv --force")
    assert "also reads it" in refused(f"{command} -o link.csv --force")


def test_a_library_warning_is_one_line(model, run):
    np.savetxt("over.txt", np.full((2, 6), 1.1))
    (line,) = run("transform plain over.txt").err.splitlines()
    assert line.startswith("Warning: X has 1.1 in row 0")


def test_users_text_cannot_steer_the_terminal(model, run, refused, monkeypatch):
    assert r"[red]\x1b[2J\x9b" in refused("info '[red]\x1b[2J\x9b'")
    model.feature_names_in_ = np.array(["[red]\x1b[2J", *"bcdef"], object)
    model.save("odd")
    assert run("sample odd -n 1").out.startswith("[red]\x1b[2J,b")  # a pipe gets the true name
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for line in "info odd", "sample odd -n 1":
        assert r"[red]\x1b[2J" in run(line).out


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(model):
    line = [*PROGRAM, "transform", "plain", "data.txt"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize("line", ["info named", "sample named -n 1"])
def test_standard_output_is_utf8_whatever_the_system_prefers(model, monkeypatch, line):
    model.feature_names_in_ = np.array(["Łódź", *"bcdef"], object)
    model.save("named")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(line.split()) == 0
    assert "Łódź".encode() in sys.stdout.buffer.getvalue()


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("sample plain -n 1 -o out.npy", "out.npy"),
        ("train data.txt --hidden 2 --epochs 1 --quiet --checkpoint progress -o m", "progress"),
    ],
)
def test_a_failed_write_names_the_file(model, refused, monkeypatch, line, name):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", full)
    assert f"Cannot write {name}: No space left. Check the free space" in refused(line)
