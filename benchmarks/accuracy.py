"""Does speed cost accuracy? Dev F1 over the three 5-shot splits, by the default and the plain path.

    python -m benchmarks.accuracy

The plain path trains every weight, in float32, with a softmax over the whole vocabulary.
"""

import statistics
from unittest.mock import patch

import jax
import jax.numpy as jnp
from jaxtyping import Array

from benchmarks.workloads import Workload
from oada_jax.evaluation.scores import score
from oada_jax.models import pretrained
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.recipes.single import fit
from oada_jax.runtime import prepare_process
from oada_jax.tagger import Tagger

DEV = Workload("conll_5shot", {"data.evaluate_on": "dev", "data.evaluate_size": 1500})
MOST_TARGET_TOKENS = 160  # In a batch of these splits.


class FullVocabulary(Seq2Seq):
    def logits(self, hidden: Array, tokens: Array, memory: object) -> Array:
        """Adds one more choice, which stands for all the other tokens together."""
        rows, cells = jnp.nonzero(
            hidden.any(axis=2), size=MOST_TARGET_TOKENS, fill_value=len(hidden)
        )
        size = self.architecture.vocabulary_size
        every = self.vocabulary.logits(hidden[rows, cells][None], jnp.arange(size)[None])[0]
        own = jnp.where(tokens >= 0, tokens, size)[rows]
        every = every.at[jnp.arange(len(rows))[:, None], own].set(-1e9, mode="drop")
        others = jnp.zeros(hidden.shape[:2]).at[rows, cells].set(jax.nn.logsumexp(every, axis=1))
        # A batch that did not fit makes the loss NaN, which stops the run.
        others = jnp.where(hidden.any(axis=2).sum() > MOST_TARGET_TOKENS, jnp.nan, others)
        return jnp.concatenate([self.vocabulary.logits(hidden, tokens), others[..., None]], axis=2)


def dev_f1(workload: Workload, network: type[Seq2Seq]) -> float:
    with patch.object(pretrained, "Seq2Seq", network):
        trained, _ = fit(workload.shots(), workload.settings, pretokenized=True)
    # The grammar allows none of the other tokens, so decoding is the same either way.
    model = Seq2Seq(trained.model.architecture, trained.model.dtype, trained.model.int8)
    tagger, gold = Tagger(model, trained.params, trained.scheme, trained.settings), workload.gold()
    return score(gold, tagger.predict(gold, pretokenized=True)).micro.f1


def main() -> None:
    prepare_process()
    paths = {
        "default": (DEV, Seq2Seq),
        "plain": (DEV.but({"model.dtype": "float32", "train.rank": 0}), FullVocabulary),
    }
    for name, (workload, network) in paths.items():
        f1s = [dev_f1(workload.but({"data.split": split}), network) for split in (1, 2, 3)]
        each = ", ".join(f"{f1:.1f}" for f1 in f1s)
        print(
            f"{name}: F1 {statistics.mean(f1s):.1f} ± {statistics.stdev(f1s):.1f} ({each})",
            flush=True,
        )


if __name__ == "__main__":
    main()
