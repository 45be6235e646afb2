"""Trains a hybrid classifier with Keras on TensorFlow."""

import keras
import rings

import ketjit.tensorflow

keras.utils.set_random_seed(0)
model = keras.Sequential(
    [
        keras.Input((2,)),
        keras.layers.Dense(rings.QUBITS),
        ketjit.tensorflow.Layer(rings.program(), inputs=["x"]),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(*rings.points(seed=0), batch_size=16, epochs=8, verbose=0)

_, accuracy = model.evaluate(*rings.points(seed=1), verbose=0)
print(f"accuracy on new points: {accuracy:.3f}")
