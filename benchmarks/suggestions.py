"""Does `oada suggest` pick better than chance? Dev F1 after labelling 30 more sentences.

    python -m benchmarks.suggestions [--backbone NAME]

A 5-shot tagger picks from 1,000 training sentences, whose gold labels then stand in for a person.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from benchmarks.workloads import Workload
from oada_jax.data.corpora import find_corpus
from oada_jax.data.sampling import shuffled
from oada_jax.document import Document
from oada_jax.evaluation.scores import score
from oada_jax.evaluation.suggestions import most_informative
from oada_jax.recipes.single import fit
from oada_jax.runtime import prepare_process
from oada_jax.settings import ModelSettings

PICKED, POOL = 30, 1000


def compare(workload: Workload) -> dict[str, tuple[float, int]]:
    """For each way to pick: the F1, and the words that had to be labelled."""
    settings, shots, gold = workload.settings, workload.shots(), workload.gold()
    train = find_corpus(settings.data.corpus).read("train")
    pool = [train[at] for at in shuffled(len(train), settings.data.split)[:POOL]]
    pool = [document for document in pool if document not in shots]

    def outcome(picked: Sequence[Document]) -> tuple[float, int]:
        tagger, _ = fit([*shots, *picked], settings, pretokenized=True)
        words = sum(len(document.text.split()) for document in picked)
        return score(gold, tagger.predict(gold, pretokenized=True)).micro.f1, words

    tagged = fit(shots, settings, pretokenized=True)[0].predict(pool, pretokenized=True)
    labelled = {document.text: document for document in pool}
    suggested = [labelled[document.text] for document in most_informative(tagged, PICKED)]
    return {"suggested": outcome(suggested), "random": outcome(pool[:PICKED])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default=ModelSettings.backbone)
    changes = {"model.backbone": parser.parse_args().backbone, "train.steps": 200}
    changes |= {"data.evaluate_on": "dev", "data.evaluate_size": 1000}
    prepare_process()
    for config in ("conll_5shot", "mit_movie_5shot"):
        outcomes = defaultdict(list)
        for split in (1, 2, 3):
            for name, found in compare(Workload(config, {**changes, "data.split": split})).items():
                outcomes[name].append(found)
        for name, own in outcomes.items():
            f1s, words = zip(*own, strict=True)
            each = ", ".join(f"{f1:.1f}" for f1 in f1s)
            summary = f"F1 {fmean(f1s):.1f} ± {stdev(f1s):.1f} ({each}), {fmean(words):.0f} words"
            print(f"{config}, {name}: {summary}", flush=True)


if __name__ == "__main__":
    main()
