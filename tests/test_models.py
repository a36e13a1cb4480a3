import json
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from oada_jax import OadaError
from oada_jax.models.adapters import fold_adapters, new_adapters
from oada_jax.models.attention import relative_bucket
from oada_jax.models.dropout import Dropout
from oada_jax.models.int8 import int8_matmul, quantize
from oada_jax.models.matmul import matmul
from oada_jax.models.params import merge
from oada_jax.models.pretrained import fetch, load_backbone, load_model
from tests.tiny import KINDS, assert_gradients_match, torch_model

RANDOM = np.random.default_rng(0)
SOURCE, TARGET = RANDOM.integers(4, 3000, (3, 30)), RANDOM.integers(4, 3000, (3, 25))
SOURCE_LENGTHS, TARGET_LENGTHS = np.array([30, 7, 1]), np.array([4, 25, 9])
REAL = np.arange(25) < TARGET_LENGTHS[:, None]


def our_logits(model, params):
    return model.apply({"params": params}, SOURCE, SOURCE_LENGTHS, TARGET, TARGET_LENGTHS)


def torch_logits(reference):
    return reference(
        input_ids=torch.tensor(SOURCE),
        attention_mask=torch.tensor(np.arange(30) < SOURCE_LENGTHS[:, None]),
        decoder_input_ids=torch.tensor(TARGET),
    ).logits


@pytest.mark.parametrize("kind", KINDS)
def test_logits_and_gradients_match_pytorch(tiny, kind):
    model, params = load_model(tiny(kind))
    reference = torch_model(tiny(kind))
    assert model.architecture.tied_output == (kind != "flan")
    labels = np.roll(TARGET, 1)

    def loss(params):
        logits = our_logits(model, params)
        chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[..., None], -1)[..., 0]
        return -jnp.sum(chosen * REAL), logits

    gradient, logits = jax.jit(jax.grad(loss, has_aux=True))(params)
    expected = torch_logits(reference)[REAL]
    torch.nn.functional.cross_entropy(
        expected, torch.tensor(labels[REAL]), reduction="sum"
    ).backward()
    np.testing.assert_allclose(logits[REAL], expected.detach(), atol=2e-4)
    assert_gradients_match(gradient, reference)


@pytest.mark.parametrize(
    "name", ["google-t5/t5-small", "google/flan-t5-small", "facebook/bart-base"]
)
def test_real_logits_match_pytorch(name):
    model, params, _ = load_backbone(name)
    with torch.no_grad():
        expected = torch_logits(torch_model(fetch(name)))[REAL]
    logits = jax.jit(our_logits, static_argnums=0)(model, params)[REAL]
    np.testing.assert_allclose(logits, expected, atol=5e-3)


@pytest.mark.parametrize("kind", ["bart", "flan"])
def test_packed_and_cached_decoding_equal_one_padded_pass(tiny, kind):
    model, params = load_model(tiny(kind))

    @jax.jit
    def three_ways(params):
        network = model.with_params(params)
        padded = network.decode(TARGET, TARGET_LENGTHS, network.encode(SOURCE, SOURCE_LENGTHS))
        memory = network.encode(SOURCE, SOURCE_LENGTHS, capacity=38)
        packed = network.decode(TARGET, TARGET_LENGTHS, memory, capacity=40)

        stored = memory._replace(layers=tuple(layer.stored() for layer in memory.layers))

        def step(cache, fed):
            starts, lengths = fed
            tokens = jnp.take_along_axis(TARGET, starts[:, None] + np.arange(3), 1, mode="clip")
            hidden, cache = network.decode_step(tokens, lengths, starts, stored, cache, capacity=9)
            return cache, hidden[:, 0]

        stale = jax.tree.map(lambda x: x + 7, model.empty_cache(3, 32))
        return padded, packed, jax.lax.scan(step, stale, (ends - fed, fed))[1]

    fed = np.random.default_rng(0).integers(0, 4, (12, 3))  # Tokens for each step and row.
    ends = fed.cumsum(axis=0)
    padded, packed, stepped = three_ways(params)
    np.testing.assert_allclose(packed[REAL], padded[REAL], atol=1e-4)
    steps, rows = np.nonzero((fed > 0) & (ends <= TARGET_LENGTHS))
    assert len(steps) > 10
    np.testing.assert_allclose(stepped[steps, rows], padded[rows, ends[steps, rows] - 1], atol=1e-4)


@pytest.mark.parametrize("causal", [False, True])
def test_relative_buckets_match_pytorch_at_every_distance(causal):
    from transformers.models.t5.modeling_t5 import T5Attention

    distance = np.arange(-600, 600)
    expected = T5Attention._relative_position_bucket(torch.tensor(distance), not causal)
    buckets = jax.jit(lambda d: relative_bucket(d, buckets=32, max_distance=128, causal=causal))
    np.testing.assert_array_equal(buckets(distance), expected)


def test_bfloat16_matmul_rounds_its_operands_but_not_its_sums():
    x, weight, cotangent = (RANDOM.normal(size=s).astype("f") for s in [(9, 512), (7, 512), (9, 7)])
    y, vjp = jax.vjp(lambda *ab: matmul(*ab, transpose_right=True, dtype="bfloat16"), x, weight)
    gradients = vjp(jnp.array(cotangent))
    x, weight, cotangent = (a.astype(jnp.bfloat16).astype(float) for a in (x, weight, cotangent))
    for ours, exact in zip(
        (y, *gradients), (x @ weight.T, cotangent @ weight, cotangent.T @ x), strict=True
    ):
        assert ours.dtype == jnp.float32
        np.testing.assert_allclose(ours, exact, atol=1e-4)


@pytest.mark.parametrize("flag", ["avx2", "avx512_vnni"])
def test_int8_matmul_is_exact_on_its_grid_and_close_elsewhere(flag, monkeypatch):
    monkeypatch.setattr("oada_jax.models.int8.cpu_flags", lambda: {flag})

    def both_ways(x, weight, cotangent):
        y, vjp = jax.vjp(lambda x: int8_matmul(x, quantize(weight)), x)
        return zip((y, *vjp(jnp.array(cotangent))), (x @ weight.T, cotangent @ weight), strict=True)

    shapes = [(40, 256), (96, 256), (40, 96)]
    on_grid = [RANDOM.choice([-127, -126, -1, 0, 3, 127], shape).astype("f") for shape in shapes]
    on_grid[0][3] = 0  # Padding.
    for ours, exact in jax.jit(lambda *arrays: list(both_ways(*arrays)))(*on_grid):
        np.testing.assert_allclose(ours, exact, rtol=1e-6)

    # Each token has its own scale, so a huge companion does no harm.
    x, weight, cotangent = (RANDOM.normal(size=shape).astype("f") for shape in shapes)
    x[0], cotangent[0] = 1e6 * x[0], 1e-9 * cotangent[0]
    for ours, exact in both_ways(x, weight, cotangent):
        assert (np.linalg.norm(ours - exact, axis=1) < 0.02 * np.linalg.norm(exact, axis=1)).all()


@pytest.mark.parametrize("kind", ["bart", "flan"])
def test_adapters_start_as_nothing_and_fold_into_the_weights(tiny, kind):
    model, params = load_model(tiny(kind))
    logits = jax.jit(lambda params: our_logits(model, params)[REAL])
    adapters = new_adapters(params, rank=3, seed=0)
    jax.tree.map(np.testing.assert_array_equal, fold_adapters(merge(params, adapters)), params)
    adapted = merge(params, jax.tree.map(lambda x: x + RANDOM.normal(0, 0.1, x.shape), adapters))
    assert np.abs(logits(adapted) - logits(params)).max() > 0.1
    np.testing.assert_allclose(logits(fold_adapters(adapted)), logits(adapted), atol=2e-3)


def test_dropout_masks_are_unbiased_and_independent():
    dropout, ones = Dropout(0.1, 0), jnp.ones((500, 400))
    first = dropout(ones, "a")
    assert set(np.unique(first).round(4)) == {0, np.float32(1.1111)}
    assert abs(float(first.mean()) - 1) < 0.004
    others = [
        dropout(ones, "b"),
        Dropout(0.1, 1)(ones, "a"),
        dropout.fold_in(jnp.int32(0))(ones, "a"),
        dropout.fold_in(jnp.int32(1))(ones, "a"),
        jnp.roll(first, 1, axis=0),
        jnp.roll(first, 1, axis=1),
    ]
    correlations = np.corrcoef([mask.ravel() for mask in [first, *others]])
    assert np.abs(correlations - np.eye(7)).max() < 0.01


def test_nested_dropout_streams_chain_no_hashes():
    """A chain of them can keep LLVM's vectoriser busy for over ten minutes."""

    def shifts(depth):
        def masked(seed):
            dropout = Dropout(0.1, seed)
            for level in range(depth):
                dropout = dropout.fold_in(jnp.int32(level))
            return dropout(jnp.ones(4), "place")

        return str(jax.make_jaxpr(masked)(jnp.uint32(0))).count("shift_right")

    assert shifts(5) == shifts(0) > 0


def test_sharded_bfloat16_checkpoints_load(tiny, tmp_path):
    torch_model(tiny("flan")).bfloat16().save_pretrained(tmp_path, max_shard_size="1MB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    expected = jax.tree.map(
        lambda x: x.astype("bfloat16").astype("float32"), load_model(tiny("flan"))[1]
    )
    jax.tree.map(np.testing.assert_array_equal, load_model(tmp_path)[1], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "gpt2"}, "holds a gpt2 model"),
        ({"encoder_layers": 3}, "lack encoder.layers.2"),
        ({"encoder_ffn_dim": 8}, "has shape"),
    ],
)
def test_a_wrong_backbone_is_explained(tiny, tmp_path, change, message):
    shutil.copytree(tiny("bart"), tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(OadaError, match=message):
        load_backbone(str(tmp_path))


@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_a_backbone_without_a_tokenizer_is_refused(tiny, tmp_path, kind):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny(kind) / name, tmp_path)
    with pytest.raises(OadaError, match="no tokenizer"):
        load_backbone(str(tmp_path))


def test_a_t5_folder_with_only_a_sentencepiece_model_loads(tiny, tmp_path):
    shutil.copy(fetch("google-t5/t5-small") / "spiece.model", tmp_path)
    for name in ("config.json", "model.safetensors"):
        shutil.copy(tiny("t5") / name, tmp_path)
    ours, expected = (load_backbone(str(f)).subwords for f in (tmp_path, tiny("t5")))
    for text in (" Leeds", "'s", " Zoë", "大"):
        assert ours.encode(text) == expected.encode(text)


def test_a_backbone_that_is_nowhere_is_explained(tmp_path):
    with pytest.raises(OadaError, match="is not a folder"):
        load_backbone(str(tmp_path / "absent"))


def test_a_backbone_loads_in_silence_without_pytorch(tiny):
    program = (
        "import sys; sys.modules['torch'] = None;"
        "from oada_jax.models.pretrained import load_backbone; load_backbone(sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", program, tiny("bert")], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
