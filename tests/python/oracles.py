"""The layers from their definitions, with dense N x N matrices."""

import torch


def rwpo(x, h, l1=0.0, beta=1.0, velocity=None, kernel="joint"):
    z = x if velocity is None else x + h * velocity
    shrunk = z.sign() * (z.abs() - l1 * h).clamp(min=0)
    envelope = l1 * shrunk.abs() + (shrunk - z) ** 2 / (2 * h)
    logits = beta / 2 * (envelope[None] - (z[:, None] - z[None]) ** 2 / (2 * h))
    if kernel == "joint":
        logits = logits.sum(-1, keepdim=True)
    return z + (shrunk - (logits.softmax(1) * z[None]).sum(1)) / 2


def shares(x, causal, divisor=None):
    """1/n_i where token i sees j, and 0 elsewhere."""
    seen = x.new_ones(x.shape[-2], x.shape[-2])
    seen = seen.tril() if causal else seen
    return seen / (divisor or seen.sum(1, keepdim=True))


def softmax_forces(x, y, a, b, u, causal=False):
    m = torch.einsum("...ia,ab,...jb->...ij", x, a, x).exp() * shares(x, causal)
    z = m.sum(-1, keepdim=True)
    r = torch.einsum("...ia,ab,...ib->...i", y, b, y)[..., None] / z**2
    return y @ b.T / z, (m * (1 + (r + r.mT) / 2)) @ x @ u.T


def linear_forces(x, y, a, v, causal=False, divisor=None):
    share = shares(x, causal, divisor)
    velocity = (torch.einsum("...ja,ab,...ib->...ij", x, a, x) * share) @ y
    return velocity, x @ v.T - (y @ y.mT * share) @ x @ a.T
