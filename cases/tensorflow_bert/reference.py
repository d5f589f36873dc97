"""BERT's encoder in TensorFlow, with the variable names of Google's published checkpoints."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

import numpy as np
import tensorflow.compat.v1 as tf


def save_and_run(folder: Path, inputs: Sequence[Any], **sizes: int) -> np.ndarray:
    """Write `model.ckpt` and `frozen.pb`, from seeded weights, and give the encoder's output."""
    with tf.Graph().as_default() as graph, tf.Session() as session:
        holders = [tf.placeholder(tf.int32, array.shape) for array in inputs]
        output = tf.identity(_Bert(**sizes).encode(*holders), "output")
        # A real checkpoint also holds the step and the optimiser's slots.
        step = tf.train.get_or_create_global_step()
        tf.train.AdamOptimizer(name="adam").minimize(tf.reduce_sum(output), step)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(folder / "model.ckpt"), write_meta_graph=False)
        frozen = tf.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["output"]
        )
        tf.io.write_graph(frozen, str(folder), "frozen.pb", as_text=False)
        return session.run(output, dict(zip(holders, inputs)))


class _Bert:
    def __init__(self, layers: int, vocab: int, hidden: int, heads: int, length: int) -> None:
        self.layers, self.vocab, self.hidden = layers, vocab, hidden
        self.heads, self.length = heads, length
        self.random = np.random.RandomState(0)

    def encode(self, tokens: Any, segments: Any, attend: Any) -> Any:
        def table(name: str, rows: int) -> Any:
            return self.variable(f"embeddings/{name}_embeddings", rows, self.hidden)

        x = tf.gather(table("word", self.vocab), tokens) + table("position", self.length)
        x = self.norm("embeddings", x + tf.gather(table("token_type", 2), segments))
        mask = -10000.0 * (1.0 - tf.cast(attend, tf.float32))[:, None, None, :]
        for index in range(self.layers):
            x = self.layer(f"encoder/layer_{index}", x, mask)
        return x

    def layer(self, scope: str, x: Any, mask: Any) -> Any:
        width = self.hidden // self.heads
        by_head = [-1, self.length, self.heads, width]
        query, key, value = (
            tf.reshape(self.dense(f"{scope}/attention/self/{part}", x, self.hidden), by_head)
            for part in ("query", "key", "value")
        )
        weights = tf.nn.softmax(tf.einsum("bqhw,bkhw->bhqk", query, key) / width**0.5 + mask)
        context = tf.reshape(tf.einsum("bhqk,bkhw->bqhw", weights, value), x.shape)
        y = self.dense(f"{scope}/attention/output/dense", context, self.hidden)
        x = self.norm(f"{scope}/attention/output", x + y)
        y = self.dense(f"{scope}/intermediate/dense", x, 4 * self.hidden)
        y = self.dense(f"{scope}/output/dense", 0.5 * y * (1 + tf.erf(y / 2**0.5)), self.hidden)
        return self.norm(f"{scope}/output", x + y)

    def dense(self, scope: str, x: Any, width: int) -> Any:
        kernel = self.variable(f"{scope}/kernel", x.shape[-1], width)
        return x @ kernel + self.variable(f"{scope}/bias", width)

    def norm(self, scope: str, x: Any) -> Any:
        gamma = self.variable(f"{scope}/LayerNorm/gamma", self.hidden, mean=1)
        beta = self.variable(f"{scope}/LayerNorm/beta", self.hidden)
        mean, variance = tf.nn.moments(x, [2], keepdims=True)
        return (x - mean) * tf.rsqrt(variance + 1e-12) * gamma + beta

    def variable(self, name: str, *shape: int, mean: float = 0) -> Any:
        values = self.random.normal(mean, 0.2, shape).astype(np.float32)
        return tf.Variable(values, name=f"bert/{name}")
