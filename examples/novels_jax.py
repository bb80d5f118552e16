"""A character model in JAX on random windows: an MLP over the last few characters. `--quick` uses the sample."""

import sys

import jax
import jax.numpy as jnp
from datasets import load_dataset

import hf_textcorpora as htc

QUICK = "--quick" in sys.argv
BLOCK, BATCH, CONTEXT, WIDTH, STEPS = 32, 16, 4, 64, 30 if QUICK else 3000

tokenizer = htc.load_tokenizer("novels")
data = htc.apply(load_dataset("hf_textcorpora", "novels", sample=QUICK), htc.Tokenize(tokenizer))
windows = {split: htc.RandomWindows(rows, BLOCK, return_tensors="jax") for split, rows in data.items()}


def loss_of(weights, x, y):
    embedded = jnp.pad(weights["embedding"][x], ((0, 0), (CONTEXT - 1, 0), (0, 0)))
    recent = jnp.concatenate([embedded[:, shift : shift + BLOCK] for shift in range(CONTEXT)], axis=-1)
    scores = jax.nn.log_softmax(jnp.tanh(recent @ weights["hidden"]) @ weights["output"])
    return -jnp.take_along_axis(scores, y[..., None], axis=-1).mean()


@jax.jit
def step(weights, x, y):
    return jax.tree.map(lambda weight, slope: weight - 0.5 * slope, weights, jax.grad(loss_of)(weights, x, y))


shapes = {"embedding": (len(tokenizer), WIDTH), "hidden": (CONTEXT * WIDTH, WIDTH), "output": (WIDTH, len(tokenizer))}
weights = {name: 0.1 * jax.random.normal(jax.random.key(seed), shapes[name]) for seed, name in enumerate(shapes)}
held_out = windows["validation"].batch(64, seed=0)
print(f"loss before: {loss_of(weights, *held_out):.3f}")
for key in jax.random.split(jax.random.key(0), STEPS):
    weights = step(weights, *windows["train"].batch(BATCH, key))
print(f"loss after: {loss_of(weights, *held_out):.3f}")
