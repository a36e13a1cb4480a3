"""The scripts in launch/, with real workers on loopback behind stand-ins for Slurm and gcloud."""

import os
import shutil
import signal
import socket

import numpy as np
import psutil
import pytest

from oada_jax import read
from tests.programs import MAIN, PATIENCE_SECONDS, ROOT, metrics, results, wait_for_steps

TWO = "launch/local.sh", 2
ENDLESS = {"train.steps": 3000}


@pytest.fixture(scope="module")
def alone(programs, tmp_path_factory):
    """One process, which is amid Slurm's variables and may not use the network."""
    folder = tmp_path_factory.mktemp("alone")
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        "calls = 'socket.connect', 'socket.getaddrinfo', 'socket.sendto'\n"
        "sys.addaudithook(lambda event, _: event in calls and os._exit(99))\n"
    )
    slurm = {f"SLURM_{name}": 2 for name in ("JOB_ID", "NTASKS")}
    slurm |= {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
    flags = programs.flags(folder / "run")
    process = programs.run(*MAIN, *flags, **slurm, PYTHONPATH=folder, HF_HUB_OFFLINE=0)
    assert process.returncode == 0, process.stderr
    return folder / "run"


@pytest.fixture
def stand_ins(programs, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    path = f"{ROOT / 'tests' / 'stand_ins'}{os.pathsep}{programs.environment['PATH']}"
    return {"PATH": path, "STAND_IN_FOLDER": tmp_path, "STAND_IN_PORT": port}


def assert_two_did_what_one_does(workdir, alone):
    assert (results(workdir)["process_count"], results(alone)["process_count"]) == (2, 1)
    np.testing.assert_allclose(metrics(workdir, "loss"), metrics(alone, "loss"), rtol=1e-4)
    assert read(workdir / "predictions.jsonl") == read(alone / "predictions.jsonl")


def test_slurm(programs, alone, stand_ins, tmp_path):
    process = programs.run(
        "sbatch", "launch/slurm.sh", *programs.flags(tmp_path / "run"), **stand_ins
    )
    assert process.returncode == 0, process.stderr
    assert_two_did_what_one_does(tmp_path / "run", alone)


def test_a_tpu_slice_with_its_workdir_in_a_store(programs, alone, stand_ins, tmp_path):
    bucket = tmp_path / "a bucket's $name"
    flags = programs.flags(f"file://{bucket}")
    process = programs.run("launch/tpu.sh", "slice", "moon-1", *flags, **stand_ins)
    assert process.returncode == 0, process.stderr
    assert_two_did_what_one_does(bucket, alone)
    refused = programs.run("launch/tpu.sh", "slice", "moon-1", *programs.flags("here"), **stand_ins)
    assert (refused.returncode, "gs://" in refused.stderr) == (2, True)


def test_a_signal_to_one_process_saves_all_and_other_devices_continue(programs, tmp_path):
    changes = {"train.steps": 150, "train.members": 2, "train.checkpoint_every": 100}
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    with programs.started(*TWO, *programs.flags(broken, changes)) as launcher:
        wait_for_steps(launcher, broken)
        psutil.Process(launcher.pid).children()[1].send_signal(signal.SIGTERM)
        assert launcher.wait(PATIENCE_SECONDS) == 143
    stopped_at = metrics(broken, "step")[-1]
    assert launcher.log.read_text().count(f"Stopped and saved at step {stopped_at}.") == 1

    assert (
        programs.run(*MAIN, *programs.flags(broken, changes), JAX_NUM_CPU_DEVICES=3).returncode == 0
    )
    assert programs.run(*MAIN, *programs.flags(whole, changes)).returncode == 0
    assert results(broken)["resumed_from"] == stopped_at
    np.testing.assert_allclose(metrics(broken, "loss"), metrics(whole, "loss"), rtol=1e-2)

    # And two processes take up what one left, with the members that it had finished.
    shutil.move(whole / "model" / "members", whole / "members")
    shutil.rmtree(whole / "model")
    expected = read(whole / "predictions.jsonl")
    assert programs.run(*TWO, *programs.flags(whole, changes)).returncode == 0
    assert (results(whole)["process_count"], results(whole)["resumed_from"]) == (2, 300)
    assert read(whole / "predictions.jsonl") == expected


def test_ctrl_c_in_the_terminal_saves(programs, tmp_path):
    with programs.started(*TWO, *programs.flags(tmp_path, ENDLESS)) as launcher:
        wait_for_steps(launcher, tmp_path)
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.wait(PATIENCE_SECONDS) in (130, 143)
    assert (tmp_path / "checkpoints" / str(metrics(tmp_path, "step")[-1])).is_dir()
    assert "Traceback" not in launcher.log.read_text()


@pytest.mark.parametrize("victim", [0, 1])
def test_when_a_worker_dies_the_other_fails(programs, stand_ins, tmp_path, victim):
    flags = programs.flags(tmp_path / "run", ENDLESS)
    cluster = {"OADA_CLUSTER": f"127.0.0.1:{stand_ins['STAND_IN_PORT']}", "OADA_PROCESS_COUNT": 2}
    with (
        programs.started(*MAIN, *flags, **cluster, OADA_PROCESS_ID=0) as leader,
        programs.started(*MAIN, *flags, **cluster, OADA_PROCESS_ID=1) as follower,
    ):
        wait_for_steps(leader, tmp_path / "run")
        workers = [leader, follower]
        workers.pop(victim).kill()
        assert workers[0].wait(120) != 0


@pytest.mark.parametrize(
    ("flag", "message"), [("--config.seed=1", "a different run"), ("--config.sead=1", '"seed"')]
)
def test_two_processes_report_a_mistake_once(programs, alone, flag, message):
    process = programs.run(*TWO, *programs.flags(alone), flag)
    assert (process.returncode, process.stderr.count("error:")) == (1, 1)
    assert message in process.stderr and "Traceback" not in process.stderr


def test_a_sweep_as_a_slurm_array_skips_what_is_finished(programs, stand_ins, tmp_path):
    fixed = [word for pair in programs.settings().items() for word in ("--vary", *pair)]
    sweep = "configs/demo.py", *fixed, "--out", tmp_path, "--vary", "seed", 1
    first = programs.run(MAIN[0], "-m", "launch.sweep", *sweep, "--gpus", 0, 1)
    assert first.returncode == 0, first.stderr
    process = programs.run("launch/slurm_sweep.sh", *sweep, 2, **stand_ins)
    assert process.returncode == 0, process.stderr
    array, tables = (tmp_path / "calls").read_text().splitlines()
    assert "--array=1 " in array and "--dependency=afterany:77 " in tables

    f1s = [results(workdir.parent)["f1"] for workdir in tmp_path.glob("*/results.json")]
    assert (
        f"| demo | {np.mean(f1s):.1f} ± {np.std(f1s, ddof=1):.1f} (2) |"
        in (tmp_path / "table.md").read_text()
    )
    assert [log.read_text().count("Saved in") for log in tmp_path.glob("*.log")] == [1, 1]
