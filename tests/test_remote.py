"""Workdirs in object storage, on fsspec's store in memory."""

import time
import uuid

import fsspec
import pytest

from oada_jax import OadaError, remote
from oada_jax.remote import mirrored

STORE = fsspec.filesystem("memory")


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setattr(remote, "PERIOD_SECONDS", 0.3)
    return f"memory://bucket/{uuid.uuid4().hex}"


def names(folder):
    return sorted(
        path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()
    )


def test_a_later_run_finds_what_was_whole_even_after_an_error(address):
    with pytest.raises(KeyboardInterrupt), mirrored(address) as folder:
        for name in ("checkpoints/1/a", "checkpoints/2.orbax-checkpoint-tmp/a", ".draft", "log"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(name)
        deadline = time.monotonic() + 30
        while not STORE.exists(f"{address}/checkpoints/1/a"):
            assert time.monotonic() < deadline
        (folder / "checkpoints/1").rename(folder / "checkpoints/3")
        (folder / "log").write_text("longer")
        raise KeyboardInterrupt
    assert not folder.exists()
    assert not STORE.exists(f"{address}/checkpoints/1/a")
    STORE.pipe_file(f"{address}/checkpoints/4/half", b"")  # As a run that was killed leaves them.
    STORE.pipe_file(f"{address}/.lease", b"dead")
    with mirrored(address) as folder:
        assert names(folder) == ["checkpoints/3/a", "log"]
        assert (folder / "log").read_text() == "longer"


def test_a_live_workdir_refuses_a_second_run(address):
    with mirrored(address), pytest.raises(OadaError, match="Another run"):
        mirrored(address).__enter__()


def test_other_files_are_left_alone(address):
    STORE.pipe_file(f"{address}/config.json", b"mine")
    with pytest.raises(OadaError, match="not a workdir"):
        mirrored(address).__enter__()
    assert len(STORE.find(address)) == 1


def test_what_cannot_be_uploaded_stays_on_disk(address, monkeypatch):
    def refuse(*_):
        raise PermissionError("403")

    with pytest.raises(OadaError, match="files are in") as error, mirrored(address) as folder:
        monkeypatch.setattr(type(STORE), "put_file", refuse)
        (folder / "results.json").touch()
    assert str(folder) in str(error.value)
    (folder / "results.json").unlink()
    folder.rmdir()
