"""`main.py` as users run it, and the workdir that it leaves."""

import json
import shutil
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from oada_jax import OadaError, Tagger, read
from oada_jax.data.corpora import find_corpus
from oada_jax.evaluation.scores import score
from oada_jax.settings import Settings
from oada_jax.workdir import claim, default_workdir
from tests.programs import MAIN, ROOT, metrics, results

DEMO = find_corpus("demo")


@pytest.fixture(scope="module")
def main(programs, tiny):
    changes = {"model.backbone": tiny("t5"), "train.checkpoint_every": 4, "train.batch_size": 6}

    def run(workdir, *flags, program=MAIN, **environment):
        return programs.run(*program, *programs.flags(workdir, changes), *flags, **environment)

    return run


@pytest.fixture(scope="module")
def finished(main, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    process = main(workdir)
    assert process.returncode == 0, process.stderr
    return workdir, process.stdout


def test_the_workdir_holds_what_was_printed(finished):
    workdir, printed = finished
    found = results(workdir)
    gold = DEMO.evaluation_set(Settings.from_dict({"data": {"evaluate_size": 7}}).data)
    predictions = read(workdir / "predictions.jsonl")
    assert [p.fields for p in predictions] == [g.fields for g in gold]
    assert found["f1"] == score(gold, predictions).micro.f1
    assert f"{found['f1']:.2f}" in printed
    assert all(label in printed for label in ("amount", "date", "place", "product"))
    assert (found["process_count"], found["resumed_from"]) == (1, 0)
    assert json.loads((workdir / "config.json").read_text())["train"]["steps"] == 6
    assert metrics(workdir, "step") == [1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(metrics(workdir, "tau"), np.linspace(0, 1, 6), atol=1e-6)
    assert (
        0
        < sum(metrics(workdir, "pairs_reordered"))
        <= sum(metrics(workdir, "pairs_with_orderings"))
    )
    assert (workdir / "checkpoints" / "6").is_dir()
    assert Tagger.load(workdir / "model", dtype="float32").predict(gold) == predictions


@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 2)])
def test_more_devices_give_the_same_losses_and_predictions(
    main, finished, tmp_path, processes, devices
):
    """Neither six pairs nor seven sentences divide among them. One run also saves memory."""
    program = ("launch/local.sh", processes) if processes > 1 else MAIN
    less_memory = "--config.train.remat=True", "--config.train.accumulation=2"
    process = main(
        tmp_path, *less_memory[: 2 * (processes == 1)], program=program, JAX_NUM_CPU_DEVICES=devices
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("micro average") == 1
    assert (results(tmp_path)["device_count"], results(tmp_path)["process_count"]) == (4, processes)
    for key in ("step", "loss", "cross_entropy", "pairs_reordered"):
        np.testing.assert_allclose(metrics(tmp_path, key), metrics(finished[0], key), rtol=1e-4)
    assert read(tmp_path / "predictions.jsonl") == read(finished[0] / "predictions.jsonl")


def test_rerunning_a_finished_workdir_does_not_train_again(main, finished, tmp_path):
    workdir = shutil.copytree(finished[0], tmp_path / "copy")
    assert main(workdir).returncode == 0
    assert results(workdir)["resumed_from"] == 6
    for name in ("metrics.jsonl", "predictions.jsonl"):
        assert (workdir / name).read_bytes() == (finished[0] / name).read_bytes()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.seed=3", "seed was 0 and is now 3"),
        ("--config.train.stepz=3", 'Did you mean "steps"'),
        ("--config.oada.assignment=greedy", "exact, hungarian, sinkhorn"),
        ("--config.data.corpus=conll", "conll2003"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(main, finished, flag, message):
    process = main(finished[0], flag)
    assert process.returncode == 1
    assert message in process.stderr
    assert "Traceback" not in process.stderr


def test_a_workdir_refuses_a_second_run_and_changed_data(tmp_path):
    documents = DEMO.read("train")
    with claim(tmp_path, Settings(), documents), pytest.raises(OadaError, match="Another run"):
        claim(tmp_path, Settings(), documents).__enter__()
    with pytest.raises(OadaError, match="different training data"):
        claim(tmp_path, Settings(), documents[1:]).__enter__()
    assert read(tmp_path / "train.jsonl") == documents


@pytest.mark.parametrize("name", ["config.json", "train.jsonl", "results.json"])
@pytest.mark.parametrize("content", ['{"mine": 1}', "{}"])
def test_a_folder_of_someone_elses_files_is_left_alone(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(OadaError, match="Choose another"):
        claim(tmp_path, Settings(), []).__enter__()
    assert (tmp_path / name).read_text() == content


def test_each_config_gets_its_own_default_workdir():
    assert default_workdir("a", Settings()) == default_workdir("a", Settings())
    assert default_workdir("a", Settings()) != default_workdir("a", replace(Settings(), seed=1))


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/[a-z]*.py")), ids=lambda path: path.stem)
def test_every_config_is_valid_and_takes_overrides(path):
    config = import_module(f"configs.{path.stem}").get_config()
    config.update_from_flattened_dict({"data.k": 50, "data.share": 1.0, "train.steps": 7})
    settings = Settings.from_dict(config.to_dict())
    assert (settings.data.k, settings.train.steps_for(1000)) == (50, 7)
    find_corpus(settings.data.corpus)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"train": {"stepz": 1}}, "train.stepz is not a setting"),
        ({"train": {"steps": 0}}, "train.steps must be at least 1"),
        ({"data": {"share": 0.1}}, "data.share needs data.k=0"),
        ({"predict": {"threshold": 30}}, "predict.threshold must be between"),
        ({"perturb": {"crop": 2.0}}, "perturb.crop must be between"),
        ({"predict": {"votes": 3}, "oada": {"instructions": False}}, "need oada.augmentation"),
    ],
)
def test_settings_that_cannot_work_are_refused(values, message):
    with pytest.raises(OadaError, match=message):
        Settings.from_dict(values)
