import json
from pathlib import Path

import pytest

from launch import tables
from launch.grid import make_grid
from launch.sweep import sweep
from oada_jax import OadaError
from tests.programs import ROOT

CONFIG = ROOT / "configs" / "demo.py"


def test_a_grid_has_each_distinct_setting_once_and_is_checked_first():
    cells = make_grid(
        [CONFIG], {"data.k": ["1", "2"], "train.learning_rate": ["1e-3", "0.001", "1"]}
    )
    assert [(c.settings.data.k, c.settings.train.learning_rate) for c in cells] == [
        (1, 1e-3),
        (1, 1),
        (2, 1e-3),
        (2, 1),
    ]
    assert len({cell.workdir(Path()) for cell in cells}) == 4
    with pytest.raises(OadaError, match='Did you mean "split"'):
        make_grid([CONFIG], {"data.splitt": ["1"]})


def test_tables_come_from_workdirs_and_then_from_the_record_alone(tmp_path, capsys):
    varied = {"data.k": ["5", "10"], "data.split": ["1", "2"], "train.members": ["1", "2"]}
    files = []
    for cell in make_grid([CONFIG], varied)[:-1]:
        f1 = 10 * cell.settings.data.k + 2 * cell.settings.data.split - 20
        found = {"f1": f1, "precision": 0, "recall": 0, "steps": 1, "sentences": 1}
        found |= {
            "evaluated_on": "test",
            "member_f1": [f1 - 1, f1 - 3][: 2 * (cell.settings.train.members > 1)],
        }
        cell.workdir(tmp_path).mkdir()
        files.append(cell.workdir(tmp_path) / "results.json")
        files[-1].write_text(json.dumps(found))
    (page := tmp_path / "page.md").write_text("Before <!-- x -->old<!-- /x --> after")
    arguments = [str(CONFIG), f"--out={tmp_path}", "--into", str(page), "x"]
    arguments += [word for key, values in varied.items() for word in ("--vary", key, *values)]
    expected = (
        "| F1 (runs) | K = 5 | K = 10 |\n| --- | --- | --- |\n"
        "| demo train.members=1 | 33.0 ± 1.4 (2) | 83.0 ± 1.4 (2) |\n"
        "| demo train.members=2, each member | 31.0 ± 1.6 (4) | 80.0 ± 1.4 (2) |\n"
        "| demo train.members=2, voting | 33.0 ± 1.4 (2) | 82.0 (1) |\n"
    )
    for _ in range(2):
        sweep([*arguments, "--tables-only"])
        sweep([*arguments, "--unfinished"])
        assert capsys.readouterr().out == expected + "7\n"
        while files:
            files.pop().unlink()
    assert page.read_text() == f"Before <!-- x -->\n\n{expected}\n<!-- /x --> after"
    assert "demo train.members=1,5,2,33.0,1.41\n" in (tmp_path / "table.csv").read_text()


def test_a_teacher_has_a_row_beside_its_student(tmp_path):
    (cell,) = make_grid([CONFIG], {"data.unlabelled": ["True"]})
    found = dict.fromkeys(("precision", "recall", "steps", "sentences", "evaluated_on"), 1)
    cell.workdir(tmp_path).mkdir()
    results = json.dumps(found | {"f1": 70, "teacher_f1": 66})
    (cell.workdir(tmp_path) / "results.json").write_text(results)
    rows = tables.summarise([cell], tables.update_record(tmp_path / "runs.csv", [cell], tmp_path))
    k = cell.settings.data.k
    assert rows == {"demo, teacher": {k: [66]}, "demo, student": {k: [70]}}


def test_another_file_is_not_taken_for_a_record(tmp_path):
    (tmp_path / "mine.csv").write_text("name,age\n")
    with pytest.raises(OadaError, match="not a sweep's record"):
        tables.read_record(tmp_path / "mine.csv")
