"""The models of sequence_models.py in idiomatic PyTorch and JAX, in float64.

Each factory imports its own library. It takes a model's class, its `export_weights()`, and X and y
with shape steps × rows × ..., and returns a function that runs those steps and returns the losses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .peers import make_jax_adam, make_pytorch_adam
from .sequence_models import EPSILON, GPT, HEAD_COUNT, CharacterMLP, Convolution, Recurrent

Epoch = Callable[[], Any]
Arrays = list[Any]

# The 9 pixel indices of each of the 36 patches of an 8×8 image
PATCH_INDICES = sliding_window_view(np.arange(64).reshape(8, 8), (3, 3)).reshape(-1, 9)


def make_pytorch_epoch(model_class: type, arrays: Arrays, X: Any, y: Any) -> Epoch:
    import torch
    import torch.nn.functional as F

    def apply_rms_norm(x: Any) -> Any:
        return F.rms_norm(x, x.shape[-1:], eps=EPSILON)

    def run_gpt(params: Arrays, X: Any) -> Any:
        token_table, position_table, head, *blocks = params
        x = token_table[X] + position_table
        for i in range(0, len(blocks), 4):
            fused_projection, output_projection, up_projection, down_projection = blocks[i : i + 4]
            q, k, v = (
                (apply_rms_norm(x) @ fused_projection)
                .view(*X.shape, 3, HEAD_COUNT, -1)
                .permute(2, 0, 3, 1, 4)
            )
            attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + attended.transpose(1, 2).flatten(2) @ output_projection
            x = x + F.relu(apply_rms_norm(x) @ up_projection) @ down_projection
        return apply_rms_norm(x) @ head

    def run_character_mlp(params: Arrays, X: Any) -> Any:
        token_table, w1, b1, w2, b2 = params
        return torch.addmm(
            b2, torch.addmm(b1, F.embedding(X, token_table).flatten(1), w1).tanh(), w2
        )

    def run_recurrent(params: Arrays, X: Any) -> Any:
        token_table, input_weights, recurrent_weights, head = params
        initial_state, weights = (
            head.new_zeros(1, len(X), len(head)),
            [input_weights.T, recurrent_weights.T],
        )
        # As torch.nn.RNN calls it: no bias, 1 layer, no dropout, training, forward, batch first.
        states, _ = torch.rnn_tanh(
            token_table[X], initial_state, weights, False, 1, 0.0, True, False, True
        )
        return states @ head

    def run_convolution(params: Arrays, X: Any) -> Any:
        filters, b1, head, b2 = params
        return torch.addmm(b2, F.relu(X[:, patch_indices] @ filters + b1).flatten(1), head)

    def compute_loss(logits: Any, y: Any) -> Any:
        if y.ndim == 1:
            return F.cross_entropy(logits, y)
        if len(y) == 1:
            return F.cross_entropy(logits[0], y[0], ignore_index=-1)
        token_losses = F.cross_entropy(
            logits.flatten(0, 1), y.flatten(), ignore_index=-1, reduction="none"
        )
        return (token_losses.view_as(y).sum(1) / (y >= 0).sum(1)).mean()

    models = {
        GPT: run_gpt,
        CharacterMLP: run_character_mlp,
        Recurrent: run_recurrent,
        Convolution: run_convolution,
    }
    model, patch_indices = models[model_class], torch.tensor(PATCH_INDICES)
    params = [torch.tensor(a, requires_grad=True) for a in arrays]
    run_step, batches = (
        make_pytorch_adam(params),
        list(zip(torch.tensor(X), torch.tensor(y), strict=True)),
    )

    def train_epoch() -> list[float]:
        losses = []
        for X, y in batches:
            run_step(loss := compute_loss(model(params, X), y))
            losses.append(loss.item())
        return losses

    return train_epoch


def make_jax_epoch(
    model_class: type, arrays: Arrays, X: Any, y: Any, use_scan: bool = False
) -> Epoch:
    import jax
    import jax.numpy as jnp

    def apply_rms_norm(x: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + EPSILON)

    def run_gpt(params: Arrays, X: Any) -> Any:
        token_table, position_table, head, *blocks = params
        x, causal_mask = token_table[X] + position_table, np.tri(X.shape[1], dtype=bool)
        for i in range(0, len(blocks), 4):
            fused_projection, output_projection, up_projection, down_projection = blocks[i : i + 4]
            q, k, v = (
                (apply_rms_norm(x) @ fused_projection)
                .reshape(*X.shape, 3, HEAD_COUNT, -1)
                .transpose(2, 0, 3, 1, 4)
            )
            # jax.nn.dot_product_attention would take the softmax in float32.
            attention_weights = jax.nn.softmax(
                jnp.where(causal_mask, q @ k.mT * q.shape[-1] ** -0.5, -jnp.inf)
            )
            x = x + (attention_weights @ v).swapaxes(1, 2).reshape(x.shape) @ output_projection
            x = x + jax.nn.relu(apply_rms_norm(x) @ up_projection) @ down_projection
        return apply_rms_norm(x) @ head

    def run_character_mlp(params: Arrays, X: Any) -> Any:
        token_table, w1, b1, w2, b2 = params
        return jnp.tanh(token_table[X].reshape(len(X), -1) @ w1 + b1) @ w2 + b2

    def run_recurrent(params: Arrays, X: Any) -> Any:
        token_table, input_weights, recurrent_weights, head = params

        def advance_state(state: Any, token_input: Any) -> Any:
            return (jnp.tanh(token_input + state @ recurrent_weights),) * 2

        _, states = jax.lax.scan(
            advance_state, jnp.zeros((len(X), len(head))), token_table[X.T] @ input_weights
        )
        return states.swapaxes(0, 1) @ head

    def run_convolution(params: Arrays, X: Any) -> Any:
        filters, b1, head, b2 = params
        return jax.nn.relu(X[:, PATCH_INDICES] @ filters + b1).reshape(len(X), -1) @ head + b2

    def compute_loss(params: Arrays, X: Any, y: Any) -> Any:
        log_probabilities = jax.nn.log_softmax(models[model_class](params, X))
        losses = -jnp.take_along_axis(log_probabilities, y[..., None], -1)[..., 0]
        return losses.mean() if y.ndim == 1 else losses.mean(axis=1, where=y >= 0).mean()

    def scan_steps(state: Any, X: Any, y: Any) -> Any:
        return jax.lax.scan(lambda state, batch: run_step(state, *batch), state, (X, y))

    models = {
        GPT: run_gpt,
        CharacterMLP: run_character_mlp,
        Recurrent: run_recurrent,
        Convolution: run_convolution,
    }
    run_step, state = make_jax_adam(compute_loss, arrays)
    compiled_step = jax.jit(scan_steps if use_scan else run_step, donate_argnums=0)
    batches = jax.device_put([(X, y)] if use_scan else list(zip(X, y, strict=True)))

    def train_epoch() -> list[Any]:
        nonlocal state
        losses = []
        for X, y in batches:
            state, loss = compiled_step(state, X, y)
            losses.append(loss)
        loss.block_until_ready()
        return losses

    return train_epoch
