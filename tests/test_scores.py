import random

import pytest
from seqscore.conll import LineSpec, ingest_conll_file
from seqscore.scoring import compute_scores

from oada_jax import read
from oada_jax.evaluation.scores import Score, score
from tests.tiny import marked


@pytest.mark.parametrize("seed", range(3))
def test_reading_tags_and_scoring_them_agrees_with_seqscore(tmp_path, seed):
    generator = random.Random(seed)
    tags = ["O"] * 4 + [f"{prefix}-{label}" for prefix in "BI" for label in ("PER", "LOC", "ORG")]
    gold = [generator.choices(tags, k=generator.randint(1, 12)) for _ in range(200)]
    noisy = [[generator.choice([tag] * 30 + tags + ["B-NEW"]) for tag in row] for row in gold]
    paths = tmp_path / "gold", tmp_path / "predicted"
    for path, rows in zip(paths, (gold, noisy), strict=True):
        path.write_text("\n".join("".join(f"w {tag}\n" for tag in row) for row in rows))

    options = {
        "repair": "conlleval",
        "ignore_document_boundaries": False,
        "allow_comment_lines": False,
    }
    reference, predicted = (
        ingest_conll_file(p, "BIO", "utf-8", LineSpec(0, -1), quiet=True, **options) for p in paths
    )
    expected, _ = compute_scores(predicted, reference)
    scores = score(*map(read, paths))

    assert 20 < scores.micro.f1 < 95
    assert scores.per_label.keys() == expected.type_scores.keys()
    pairs = [(scores.per_label[label], theirs) for label, theirs in expected.type_scores.items()]
    for ours, theirs in [(scores.micro, expected), *pairs]:
        for measure in ("precision", "recall", "f1"):
            assert getattr(ours, measure) == pytest.approx(100 * getattr(theirs, measure))


def test_nested_entities_count_separately():
    gold, predicted = marked("[Bank of [Spain|LOC]|ORG]"), marked("[Bank|ORG] of [[Spain|LOC]|ORG]")
    assert score([gold], [predicted]).micro == Score(correct=1, predicted=3, gold=2)


def test_nothing_scores_zero_and_other_texts_are_refused():
    assert score([marked("a")], [marked("a")]).micro.f1 == 0
    with pytest.raises(ValueError, match="Cannot score"):
        score([marked("a")], [marked("b")])
