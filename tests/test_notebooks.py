"""The notebooks, executed at a tiny size, and the analyses that they call."""

import itertools

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from oada_jax import Document, Tagger
from oada_jax.data.corpora import find_corpus
from oada_jax.evaluation.analyses import f1_by_ensemble_size, recall_by_position, soft_assignment
from oada_jax.models.pretrained import load_backbone
from oada_jax.settings import PredictSettings
from tests.programs import ROOT
from tests.tiny import brute_force_nll, marked, scheme_for, torch_model

FOLDER = ROOT / "notebooks"
SMALL_STUDY = """
from dataclasses import replace
from pathlib import Path
small = {{"data.corpus": "demo", "data.k": 1, "data.evaluate_on": "test", "data.evaluate_size": 4}}
small |= {{"train.steps": 2, "model.backbone": {backbone!r}, "augment.paraphraser": {t5!r}}}
out = Path({out!r})
study = replace(study, shared=study.shared | small, splits=(1,), out=out, record=out / "runs.csv")
"""
SMALL_LOSSES = "SENTENCE, UNILM['model.backbone'] = next(study.runs({{}})).gold[0], {bert!r}"
# Each notebook's backbone, and what follows its cell of parameters.
SMALL = {
    "losses": ("t5", SMALL_STUDY + SMALL_LOSSES),
    "orders": ("t5", SMALL_STUDY + "PARSES, SENTENCES, VOTES = {parses!r}, 2, 2"),
    "paraphrases": ("bert", SMALL_STUDY + "COPIES, MEMBERS = (0, 1), 2"),
    "quick_start": ("bert", "OPTIONS |= {{'backbone': {backbone!r}, 'steps': 2}}"),
}


def plots(notebook):
    cells = (cell for cell in notebook.cells if "figures." in cell.source)
    return [sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in cells]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Shared, as the notebooks share runs. It holds a parse in which each word heads the next."""
    folder = tmp_path_factory.mktemp("study")
    sentences = (
        "".join(f"{at + 1}\t{word}\t_\t_\t_\t_\t{at}\n" for at, word in enumerate(d.text.split()))
        for d in find_corpus("demo").read("train")
    )
    (folder / "parses.conllu").write_text("\n".join(sentences), encoding="utf-8")
    return folder


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))
def test_a_notebook_runs_and_draws_the_plots_that_it_was_committed_with(name, tiny, programs, out):
    notebook, (kind, code) = nbformat.read(FOLDER / f"{name}.ipynb", 4), SMALL[name]
    committed = plots(notebook)
    paths = {"backbone": tiny(kind), "t5": tiny("t5"), "bert": tiny("bert")}
    paths |= {"out": out, "parses": out / "parses.conllu"}
    (parameters,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", ()))
    parameters.source += "\n" + code.format(**{key: str(path) for key, path in paths.items()})
    client = NotebookClient(notebook, resources={"metadata": {"path": FOLDER}})
    assert plots(client.execute(env=programs.environment)) == committed and all(committed)


def test_recall_by_position_by_hand():
    gold = [marked("[a|x] [b|x] [c|x] [d|x]"), marked("e [f|x]")]
    guess = [marked("[a|x] [b|y] c [d|x]"), marked("[e|x] [f|x]")]
    assert recall_by_position(gold, guess, last=3) == {1: 100, 2: 0, 3: 50}


def test_ensemble_sizes_by_hand():
    right = marked("[a|x] b")
    found = f1_by_ensemble_size([right], [[right, right, Document(right.text)]])
    assert found == pytest.approx({1: 200 / 3, 2: 100 / 3, 3: 100})


def test_the_pictured_assignment_weighs_orderings_as_pytorch_does(tiny):
    document = marked("[Bo|person] left [York|place] for [Hull|place] and [Rome|place]")
    backbone, reference = load_backbone(str(tiny("bart"))), torch_model(tiny("bart"))
    scheme = scheme_for(backbone, [document])
    pair = scheme.example(*scheme.passages(document), scheme.labels)
    expected = np.zeros((4, 4))
    for ordering in ((0, *places) for places in itertools.permutations((1, 2, 3))):
        other = pair._replace(entities=[pair.entities[at] for at in ordering])
        expected[range(4), ordering] += np.exp(-brute_force_nll(reference, other).item())
    tagger = Tagger(backbone.model, backbone.params, scheme, PredictSettings())
    mentions, shares = soft_assignment(tagger, document)
    assert mentions == ["Bo", "York", "Hull", "Rome"]
    np.testing.assert_allclose(shares, expected / expected[0, 0], atol=1e-3)
