"""Trains a hybrid classifier in JAX. The whole loop is one compiled call."""

import jax.numpy as jnp
import rings

import jax
import ketjit.jax

Weights = dict[str, jax.Array]

circuit = ketjit.jax.function(rings.program())


def logits(weights: Weights, points: jax.Array) -> jax.Array:
    return circuit(points @ weights["before"], weights["w"]) @ weights["after"] + weights["bias"]


def loss(weights: Weights, points: jax.Array, labels: jax.Array) -> jax.Array:
    return jnp.mean(jax.nn.softplus((1 - 2 * labels) * logits(weights, points)))


@jax.jit
def train(weights: Weights, points: jax.Array, labels: jax.Array) -> Weights:
    def step(weights: Weights, _: None) -> tuple[Weights, None]:
        gradient = jax.grad(loss)(weights, points, labels)
        return jax.tree.map(lambda weight, slope: weight - 0.5 * slope, weights, gradient), None

    return jax.lax.scan(step, weights, length=300)[0]


shapes = {
    "before": (2, rings.QUBITS),
    "w": (rings.LAYERS, rings.QUBITS),
    "after": (rings.QUBITS,),
    "bias": (),
}
keys = jax.random.split(jax.random.key(0), len(shapes))
start = {name: 0.5 * jax.random.normal(key, shapes[name]) for name, key in zip(shapes, keys, strict=True)}
trained = train(start, *rings.points(seed=0))

points, labels = map(jnp.asarray, rings.points(seed=1))
print(f"accuracy on new points: {jnp.mean((logits(trained, points) > 0) == labels):.3f}")
