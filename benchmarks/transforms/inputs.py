"""The arguments of each workload."""

import numpy as np

rng = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def damping(n):
    waves = np.fft.fftfreq(n) * n
    return np.exp(-1e-4 * (waves[:, None] ** 2 + waves[None, : n // 2 + 1] ** 2)).astype(np.complex128)


INPUTS = {
    "sensitivities": lambda: (np.float32([1, 0.5, 0.2]), 1 + normal(1000, scale=0.1)),
    "curvature": lambda: (normal(60, scale=0.1), normal(2000, 60)),
    "mapped_layer": lambda: (normal(2048, 2048, scale=0.02), normal(256, 2048)),
    "mapped_roots": lambda: (np.abs(normal(50_000)).astype(np.float64) * 100 + 1,),
    "small_svds": lambda: (normal(5000, 3, 3),),
    "process_grad": lambda: (np.float64(1), normal(800).astype(np.float64)),
    "spectral": lambda: (normal(128, 128, scale=0.1).astype(np.float64), damping(128)),
    "rollout": lambda: (np.float32(0.1), np.abs(normal(128, 128, scale=0.3))),
    "clipped_grads": lambda: (normal(64, 128, scale=0.1), normal(128, 10, scale=0.1), normal(256, 64), normal(256, 10)),
    "chains": lambda: (normal(256, 20, scale=0.1), normal(256, 20), normal(500, 20)),
    "pinn": lambda: (normal(2, 32), normal(32, 32, scale=0.2), normal(32, scale=0.2), normal(1024, 2)),
    "kalman": lambda: (0.9 * np.eye(4) + normal(4, 4, scale=0.02), normal(2000, 2).astype(np.float64)),
    "implicit_heat": lambda: (1 + np.abs(normal(500)).astype(np.float64), normal(500).astype(np.float64)),
}
