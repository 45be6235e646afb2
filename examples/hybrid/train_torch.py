"""Trains a hybrid classifier in PyTorch."""

import rings

import ketjit.torch
import torch

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear(2, rings.QUBITS),
    ketjit.torch.Layer(rings.program(), inputs=["x"]),
    torch.nn.Linear(rings.QUBITS, 2),
)
optimizer = torch.optim.Adam(model.parameters(), 0.05)

points, labels = map(torch.from_numpy, rings.points(seed=0))
for _ in range(100):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(points), labels).backward()
    optimizer.step()

points, labels = map(torch.from_numpy, rings.points(seed=1))
print(f"accuracy on new points: {(model(points).argmax(-1) == labels).float().mean():.3f}")
