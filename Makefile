# Each target installs what it needs into a virtual environment of its own. Choose a Python with PYTHON=python3.13.
PYTHON ?= python3

.PHONY: demo examples quick-examples gpt2 reference test test-package test-interop test-cuda test-gpu sanitize-gpu install-distributed test-distributed lint bench bench-numpy bench-transforms bench-distributed bench-gpu clean

demo: .venv/installed
	.venv/bin/python examples/demo.py

# Those that need a large extra run in the environment that has it. Ray is kept to loopback on Linux.
examples: quick-examples gpt2 .venv-interop/installed install-distributed
	.venv-interop/bin/python -m pytest tests/interop/test_deployment_examples.py
	$(if $(filter Linux,$(shell uname)),.ci/loopback-only) $(MAKE) test-distributed ARGS='-k example'

quick-examples: .venv-examples/installed
	for name in demo fit_ode fit_simulation stiff_solver beam_search mcmc many_chains digits training_loop; do .venv-examples/bin/python examples/$$name.py || exit; done
	.venv-examples/bin/jupyter-execute examples/tour.ipynb

gpt2: .venv-gpt2/installed
	.venv-gpt2/bin/python examples/gpt2.py $(ARGS)

reference: .venv/installed
	.venv/bin/python tools/write_reference.py docs/api.md

test: .venv-test/installed
	.venv-test/bin/python -m pytest -n 2 $(ARGS)

# Installing from a wheel and from a git URL, and what editors see.
test-package: .venv-test-package/installed
	.venv-test-package/bin/python -m pytest tests/package $(ARGS)

test-interop: .venv-interop/installed
	.venv-interop/bin/python -m pytest -n 2 --dist=loadfile tests/interop tests/manual/test_pages.py::test_the_code_that_needs_an_extra_runs $(ARGS)

# The CUDA back end, on an emulation of a GPU that g++ builds. SAMPLE=n runs one in n of the longest suites.
test-cuda: .venv-test-cuda/installed
	AUTOGRAPH_TEST_SAMPLE=$(or $(SAMPLE),1) .venv-test-cuda/bin/python -m pytest -n 2 --dist=loadfile tests/cuda $(ARGS)

# On a real GPU. GPU_PYTHON=python3 names a Python that has the extra `test-cuda` already, and then nothing is installed.
GPU_PYTHON ?= .venv-test-cuda/bin/python
GPU_SETUP = $(if $(filter file,$(origin GPU_PYTHON)),.venv-test-cuda/installed)
ON_GPU = PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(GPU_PYTHON)
# A hung kernel blocks signals, so only a thread can time it out.
GPU_TESTS = AUTOGRAPH_TEST_GPU=1 OPENBLAS_NUM_THREADS=1 $(ON_GPU) -m pytest -n auto --timeout=120 --timeout-method=thread

# The first stage soon says whether anything works.
test-gpu: $(GPU_SETUP)
	$(GPU_TESTS) -x -m 'not sampled' tests/cuda $(ARGS)
	$(GPU_TESTS) -m sampled tests/cuda $(ARGS)

# A sample of those tests under NVIDIA's compute-sanitizer. TOOL is memcheck, racecheck or synccheck.
sanitize-gpu: $(GPU_SETUP)
	AUTOGRAPH_TEST_UNPOOLED=1 AUTOGRAPH_TEST_SAMPLE=$(or $(SAMPLE),16) compute-sanitizer --tool $(or $(TOOL),memcheck) \
		--error-exitcode 1 --report-api-errors no --kernel-name kns=kernel_ \
		env $(GPU_TESTS) -k 'not placement' tests/cuda $(ARGS)

install-distributed: .venv-test-distributed/installed

# Once that is installed, it needs no network but loopback: see .ci/loopback-only.
test-distributed: install-distributed
	.venv-test-distributed/bin/python -m pytest --timeout=300 tests/distributed $(ARGS)

bench-distributed: install-distributed
	.venv-test-distributed/bin/python benchmarks/distributed.py $(ARGS)

lint: .venv-lint/installed
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy
	.venv-lint/bin/lint-imports
	.venv-lint/bin/python tools/import_cycles.py 4

bench: .venv-bench/installed
	.venv-bench/bin/python benchmarks/run.py $(ARGS)

bench-numpy: .venv-bench/installed
	.venv-bench/bin/python benchmarks/numpy_run.py $(ARGS)

bench-transforms: .venv-bench/installed
	.venv-bench/bin/python benchmarks/transforms/run.py $(ARGS)
	.venv-bench/bin/python benchmarks/transforms/memory.py

bench-gpu: $(GPU_SETUP)
	$(ON_GPU) benchmarks/gpu.py $(ARGS)

clean:
	rm -rf .venv .venv-* build dist *.egg-info

.venv/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

# The stem names an extra of pyproject.toml.
.venv-%/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
