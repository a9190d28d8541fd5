"""Full-batch Adam training of an MLP in idiomatic PyTorch and JAX, in float64.

Each function imports its own library, so that a cold start loads only the library being timed.
"""

from collections.abc import Callable
from typing import Any

type Trainer = Callable[[int], float]  # from a number of steps to the last loss
type Layers = list[tuple[Any, Any]]  # each layer's weights (inputs × outputs) and biases

LEARNING_RATE = 1e-3
JAX_PER_STEP = "JAX, one call per step"
JAX_SCAN = "JAX, `scan`"


def make_pytorch_adam(params: list[Any]) -> Callable[[Any], None]:
    """Return a function that takes a loss tensor and applies one Adam step to `params`."""
    import torch

    optimizer = torch.optim.Adam(params, lr=LEARNING_RATE, fused=True)

    def run_step(loss: Any) -> None:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return run_step


def make_jax_adam(compute_loss: Callable[..., Any], arrays: Any) -> tuple[Callable[..., Any], Any]:
    """Return Adam's step function, and its initial state for the weights `arrays`.

    The step function maps `(state, X, y)` to the next state and `compute_loss(params, X, y)`.
    """
    import jax
    import jax.numpy as jnp
    from jax import tree

    jax.config.update("jax_enable_x64", True)

    def run_step(state: Any, X: Any, y: Any) -> Any:
        params, m, v, t = state
        loss, g = jax.value_and_grad(compute_loss)(params, X, y)
        m = tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
        step_size = LEARNING_RATE / (1 - 0.9**t)
        bias_correction = 1 / (1 - 0.999**t)
        params = tree.map(
            lambda w, m, v: w - step_size * m / (jnp.sqrt(bias_correction * v) + 1e-8), params, m, v
        )
        return (params, m, v, t + 1), loss

    params = tree.map(jnp.array, arrays)
    first_moments = tree.map(jnp.zeros_like, params)
    second_moments = tree.map(jnp.zeros_like, params)
    return run_step, (params, first_moments, second_moments, jnp.float64(1))


def make_pytorch_trainer(layers: Layers, activation: str, X: Any, y: Any, loss: str) -> Trainer:
    import torch
    import torch.nn.functional as F

    params = [[torch.tensor(array, requires_grad=True) for array in layer] for layer in layers]
    *hidden_layers, (output_weights, output_biases) = params
    run_step = make_pytorch_adam([tensor for layer in params for tensor in layer])
    X, y = torch.tensor(X), torch.tensor(y)
    activation_function = getattr(F, activation)
    loss_function = {
        "mse": F.mse_loss,
        "bce": F.binary_cross_entropy_with_logits,
        "cross_entropy": F.cross_entropy,
    }[loss]

    def train_model(step_count: int) -> float:
        for _ in range(step_count):
            h = X
            for w, b in hidden_layers:
                h = activation_function(torch.addmm(b, h, w))
            loss_value = loss_function(torch.addmm(output_biases, h, output_weights), y)
            run_step(loss_value)
        return loss_value.item()

    return train_model


def make_jax_trainer(
    layers: Layers, activation: str, X: Any, y: Any, loss: str, use_scan: bool = False
) -> Trainer:
    """Return a function that trains the MLP `layers` on `X` and `y`, and returns the last loss.

    `activation` and `loss` are function names. JAX compiles one step, or with `use_scan` the entire
    loop.
    """
    import jax
    import jax.numpy as jnp

    activation_function = getattr(jax.nn, activation)

    def compute_loss(params: Any, h: Any, y: Any) -> Any:
        for w, b in params[:-1]:
            h = activation_function(h @ w + b)
        outputs = h @ params[-1][0] + params[-1][1]
        if loss == "cross_entropy":
            return -jnp.take_along_axis(jax.nn.log_softmax(outputs), y[:, None], 1).mean()
        if loss == "mse":
            return jnp.mean((outputs - y) ** 2)
        return jnp.mean(jax.nn.softplus(outputs) - y * outputs)

    run_step, state = make_jax_adam(compute_loss, layers)
    X, y = jnp.asarray(X), jnp.asarray(y)

    def scan_steps(state: Any, X: Any, y: Any, step_count: int) -> Any:
        return jax.lax.scan(lambda state, _: run_step(state, X, y), state, length=step_count)

    compiled_step = jax.jit(run_step, donate_argnums=0)
    compiled_loop = jax.jit(scan_steps, static_argnums=3)

    def train_model(step_count: int) -> float:
        nonlocal state
        if use_scan:
            state, losses = compiled_loop(state, X, y, step_count)
            return float(losses[-1])
        for _ in range(step_count):
            state, loss_value = compiled_step(state, X, y)
        return float(loss_value)

    return train_model
