"""The back end for NVIDIA GPUs: a loop program becomes CUDA C, and a plan by which the host launches it."""
