"""The back end for NVIDIA GPUs: a loop program becomes CUDA C, and a plan by which the host launches it.

Read `backend` first, then `plan`, which divides the program between host and GPU. `kernels` prints the GPU's part, and
`steps`, `replay` and `running` carry out the host's. `gpu` is the device that placement sees, and `driver` calls CuPy.
"""
