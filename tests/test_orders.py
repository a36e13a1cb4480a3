"""The paper's other ways to rearrange entities, and to choose orders."""

import numpy as np
import pytest
import torch

from oada_jax import OadaError
from oada_jax.data.corpora import find_corpus
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.dependencies import read_parses
from oada_jax.preprocessing.orders import POSITIONS, instruction, rearrange, type_orders
from oada_jax.recipes.schedules import surest_orders
from oada_jax.recipes.single import prepare
from oada_jax.settings import DataSettings, Settings
from tests.tiny import UNPERTURBED, marked, scheme_for, stepwise_log_probs, torch_model

SENTENCE = marked("[Ana|person]'s [Sony|firm] left [New York|place]")
ROWS = ("1,Ana,3", "2,'s,1", "3,Sony,4", "4,left,0", "5,New York,4")
ROW = "{}\t{}\t_\t_\t_\t_\t{}\t_\t_\t_\n"
PARSE = "# A comment\n" + "".join(ROW.format(*row.split(",")) for row in ROWS)


def test_an_order_of_positions_ignores_labels_even_numeric_ones():
    entities = marked(" ".join(f"[w|{label}]" for label in "432143")).entities
    order = tuple(POSITIONS[at] for at in (1, 3, 0, 2))
    groups = [[entities.index(e) for e in group] for group in rearrange(entities, order)]
    assert (groups, instruction(order, {"2": "two"})) == ([[1, 5], [3], [0, 4], [2]], " 2 4 1 3:")


def test_a_parse_puts_the_entities_nearest_the_root_first(tiny, tmp_path):
    (path := tmp_path / "a.conllu").write_text(PARSE.replace("\n", "\r\n"), encoding="utf-8-sig")
    values = {"model": {"backbone": str(tiny("t5"))}, "train": {"steps": 1}, **UNPERTURBED}
    settings = Settings.from_dict(values).but(
        {"oada.parses": str(path), "oada.augmentation": False}
    )
    scheme, trainer = prepare([SENTENCE], settings, pretokenized=False)
    pair = trainer.schedules[0].examples(0)[0]
    target = scheme.subwords.tokenizer.decode([pair.vocabulary[symbol] for symbol in pair.target])
    assert target.strip() == "Sony is a firm. New York is a place. Ana is a person."

    with pytest.raises(OadaError, match="no sentence that spells 'Leeds'"):
        prepare([marked("[Leeds|place]")], settings, pretokenized=False)
    for damaged, message in ((("\t0\t", "\t3\t"), "not a tree"), (("\t", " "), "tabs")):
        path.write_text(PARSE.replace(*damaged))
        with pytest.raises(OadaError, match=message):
            read_parses(path)


def test_a_contraction_is_as_deep_as_its_highest_word(tmp_path):
    rows = ("1-2 du _", "1 de 3", "2 le 1", "2.1 x _", "3 pain 0")
    text = "".join(ROW.format(*row.split()) for row in rows)
    (tmp_path / "a.conllu").write_text(text)
    assert read_parses(tmp_path / "a.conllu") == {"dupain": [1, 1, 0, 0, 0, 0]}


def test_selection_keeps_the_orders_of_lowest_entropy_in_pytorch(tiny):
    backbone, reference = load_backbone(str(tiny("t5"))), torch_model(tiny("t5"))
    documents = [SENTENCE, marked("[Leeds|place] hired [Eli|person]")]
    scheme = scheme_for(backbone, documents)
    passages = [passage for document in documents for passage in scheme.passages(document)]

    @torch.no_grad()
    def entropy(order):
        each = (stepwise_log_probs(reference, scheme.example(p, order)) for p in passages)
        return np.mean([-(own.exp() * own).sum(1).mean().item() for own in each])

    settings = Settings().but({"oada.permutations": 4})
    chosen = surest_orders(scheme, settings, backbone.model, backbone.params, passages)
    assert chosen == [(), *sorted(type_orders(scheme.labels, 0), key=entropy)[:4]]


def test_a_share_of_the_training_set_differs_by_split():
    demo = find_corpus("demo")
    first, second = (demo.training_set(DataSettings(k=0, share=0.25, split=n)) for n in (1, 2))
    assert len(set(first)) == len(set(second)) == 6 and first != second
    assert demo.training_set(DataSettings(k=0)) == demo.read("train")
