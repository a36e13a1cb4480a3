"""Runs that are killed, stopped or short of disk. `OADA_KILLS=20` makes the first test longer."""

import os
import random
import shutil
import signal
import time
from types import SimpleNamespace

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from oada_jax import OadaError, runtime
from oada_jax.training.checkpoints import Checkpoints
from oada_jax.training.step import TrainState
from tests.programs import MAIN, PATIENCE_SECONDS, metrics, results, wait_for_steps

KILLS = int(os.environ.get("OADA_KILLS", 3))
STEPS = 25 * KILLS
# With dropout, augmentation and two members, all of which must resume too.
LONG = {"train.steps": STEPS, "train.checkpoint_every": 5, "model.dropout": 0.1, "train.members": 2}
LONG["augment.methods"] = "entities"


@pytest.fixture(scope="module")
def whole(programs, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("whole")
    watched = {"log.tensorboard": True, "log.profile": True}
    process = programs.run(*MAIN, *programs.flags(workdir, LONG | watched))
    assert process.returncode == 0, process.stderr
    return workdir


@pytest.fixture(scope="module")
def stopped(programs, whole, tmp_path_factory):
    """By Ctrl-C, with two checkpoints."""
    workdir = tmp_path_factory.mktemp("stopped")
    with programs.started(*MAIN, *programs.flags(workdir, LONG)) as process:
        wait_for_steps(process, workdir)
        while not (workdir / "checkpoints" / "5").exists():
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
    assert f"Stopped and saved at step {saved_steps(workdir)[-1]}." in process.log.read_text()
    assert "Traceback" not in process.log.read_text()
    return workdir


def saved_steps(workdir):
    return sorted(int(p.name) for p in (workdir / "checkpoints").iterdir() if p.name.isdigit())


def finish_identically(programs, workdir, whole):
    process = programs.run(*MAIN, *programs.flags(workdir, LONG))
    assert process.returncode == 0, process.stderr
    assert metrics(workdir, "step") == list(range(1, 2 * STEPS + 1))
    for name in (
        "metrics.jsonl",
        "predictions.jsonl",
        *(f"model/members/{n}.safetensors" for n in "01"),
    ):
        assert (workdir / name).read_bytes() == (whole / name).read_bytes()
    assert len(saved_steps(workdir)) == 2
    return process


def test_a_run_that_is_killed_at_random_times_ends_bit_identical(programs, whole, tmp_path):
    chance, in_a_save = random.Random(0), 0
    for kill in range(KILLS):
        with programs.started(*MAIN, *programs.flags(tmp_path, LONG)) as process:
            if kill % 5 == 4:  # While it starts or restores.
                time.sleep(chance.uniform(0, 10))
            else:
                wait_for_steps(process, tmp_path)
                time.sleep(chance.uniform(0, 0.8))
            process.kill()
            process.wait()
        in_a_save += any(tmp_path.glob("checkpoints/*tmp*"))
        if (tmp_path / "model").exists():
            break
    print(f"{kill + 1} kills, of which {in_a_save} left a checkpoint half written")
    finish_identically(programs, tmp_path, whole)


def test_a_stopped_run_loses_no_step(programs, whole, stopped, tmp_path):
    workdir = shutil.copytree(stopped, tmp_path / "copy")
    finish_identically(programs, workdir, whole)
    assert results(workdir)["resumed_from"] == metrics(stopped, "step")[-1]


def damage(checkpoint):
    """One byte, in the middle of the arrays."""
    path = max((p for p in checkpoint.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_damaged_checkpoint_is_set_aside_for_the_one_before(programs, whole, stopped, tmp_path):
    workdir = shutil.copytree(stopped, tmp_path / "copy")
    earlier, latest = saved_steps(workdir)
    damage(workdir / "checkpoints" / str(latest))
    assert finish_identically(programs, workdir, whole).stderr.count("is damaged") == 1
    assert results(workdir)["resumed_from"] == earlier
    assert any(workdir.glob(f"checkpoints/damaged-{latest}-*"))


def test_with_no_whole_checkpoint_nothing_is_touched(programs, stopped, tmp_path):
    workdir = shutil.copytree(stopped, tmp_path / "copy")
    earlier, latest = (workdir / "checkpoints" / str(step) for step in saved_steps(workdir))
    for path in latest.rglob("d/*"):  # Every array, so that many reads fail at once.
        if path.stat().st_size > 10_000:
            path.write_bytes(bytes(path.stat().st_size))
    shutil.rmtree(next(path for path in earlier.iterdir() if path.is_dir()))
    process = programs.run(*MAIN, *programs.flags(workdir, LONG))
    assert (process.returncode, process.stderr.count("error:")) == (1, 1)
    assert "no other is whole" in process.stderr and "Traceback" not in process.stderr
    assert saved_steps(workdir) == saved_steps(stopped)
    assert metrics(workdir, "loss") == metrics(stopped, "loss")


def test_lost_members_do_not_make_a_smaller_ensemble(programs, whole, tmp_path):
    workdir = shutil.copytree(whole, tmp_path / "copy", ignore=shutil.ignore_patterns("model"))
    assert "has lost members" in programs.run(*MAIN, *programs.flags(workdir, LONG)).stderr


def test_a_save_that_does_not_fit_gives_a_message_and_loses_nothing(
    programs, whole, stopped, tmp_path
):
    workdir = shutil.copytree(stopped, tmp_path / "copy")
    # Below one of Adam's moments (28 KB). How arrays are grouped into files varies between saves.
    limited = "bash", "-c", 'ulimit -f 16 && exec "$@"', "-"
    process = programs.run(*limited, *MAIN, *programs.flags(workdir, LONG))
    assert (process.returncode, process.stderr.count("error: Cannot")) == (1, 1), process.stderr
    assert saved_steps(workdir) == saved_steps(stopped)
    finish_identically(programs, workdir, whole)


def test_a_full_disk_is_named_before_anything_is_written(tmp_path, monkeypatch):
    state, checkpoints = TrainState(np.int32(1), {"x": np.ones(3)}, ()), Checkpoints(tmp_path)
    checkpoints.save(state)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(OadaError, match="disk is full"):
        checkpoints.save(state._replace(step=np.int32(2)))
    checkpoints.close()
    assert checkpoints.restore(state).step == 1


def test_tensorboard_has_the_losses_and_a_trace(whole):
    (events,) = whole.glob("tensorboard/events.*")
    content, losses = events.read_bytes(), {}
    while content:  # Records of a length, its checksum, an event and its checksum.
        length = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        losses |= [(event.step, v.simple_value) for v in event.summary.value if v.tag == "loss"]
    assert list(losses) == metrics(whole, "step")
    np.testing.assert_allclose(list(losses.values()), metrics(whole, "loss"), rtol=1e-6)
    (trace,) = whole.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    assert b"train_step" in trace.read_bytes()


def test_a_compilation_that_a_kill_cut_short_is_dropped(tmp_path):
    for name in ("whole-cache", "whole-atime", "cut-cache"):
        (tmp_path / name).touch()
    runtime._drop_unfinished_compilations(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["whole-atime", "whole-cache"]
