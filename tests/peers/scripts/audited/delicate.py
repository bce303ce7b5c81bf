"""Uses of PyTorch that a trace could disturb. It prints a digest of the weights."""

import hashlib
import sys

import gymnasium as gym
import torch
from torch import nn

variant = sys.argv[1]
torch.manual_seed(0)
env = gym.make("CartPole-v1")
embed, head = nn.Linear(4, 8), nn.Linear(8, 2)
layer = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
network = nn.Sequential(embed, layer, head)
optimizer = torch.optim.Adam(network.parameters())
forward = torch.compile(head, backend="eager") if variant == "compiled" else head
torch.jit.trace(embed, torch.ones(3, 4))

obs = env.reset(seed=0)[0]
for _ in range(3):
    states, actions = [], []
    for _ in range(110):
        states.append(obs)
        actions.append(int(torch.randint(2, ())))
        obs, _, terminated, truncated, _ = env.step(actions[-1])
        obs = env.reset()[0] if terminated or truncated else obs
    with torch.device("cpu"):
        inputs = torch.stack([torch.tensor(state) for state in states])[None]
        predicted = forward(layer.train()(embed(inputs)))
    with torch.no_grad():
        target = network.eval()(inputs + 1)  # The fused path, which rounds differently.
    slopes = torch.func.vmap(torch.func.grad(lambda x: embed(x).sum()))(inputs[0])
    optimizer.zero_grad()
    ((predicted - target) ** 2 * slopes.mean()).mean().backward()
    optimizer.step()

weights = torch.cat([weight.detach().flatten() for weight in network.parameters()])
print("weights", hashlib.sha256(weights.numpy().tobytes()).hexdigest())
