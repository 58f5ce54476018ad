# Every target sets up what it needs in .venv, without root.
PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin
export PATH := $(BIN):$(PATH)

# Extra arguments for pytest, as in `make test ARGS="-k retry"`. `-n 0` runs one test at a time.
ARGS ?=
# Whole files go to the workers, in the order that tests/conftest.py gives them.
PYTEST := $(VENV)/bin/pytest -n auto --dist loadfile --no-loadscope-reorder

.PHONY: bench demo test test-all test-system lint lock spec

demo: $(VENV)/.installed
	bash examples/demo.sh

test: $(VENV)/.installed
	$(PYTEST) -m "not full" $(ARGS)

test-all: $(VENV)/.frameworks $(VENV)/.servers $(VENV)/.tools
	$(PYTEST) $(ARGS)

# Needs root, and the Debian packages that docs/deployment.md lists.
test-system: $(VENV)/.installed
	$(VENV)/bin/pytest --system tests/system $(ARGS)

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

spec: $(VENV)/.installed
	$(VENV)/bin/python schemas/generate.py

lock: $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet uv
	$(VENV)/bin/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--custom-compile-command "make lock" --quiet --output-file requirements-dev.lock $(ARGS)

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: requirements-dev.lock pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --requirement requirements-dev.lock
	$(VENV)/bin/pip install --quiet --no-deps --editable .
	touch $@

$(VENV)/.frameworks: Makefile | $(VENV)/.installed
	$(VENV)/bin/pip install --quiet --constraint requirements-dev.lock \
		torch==2.13.0 tensorflow-cpu==2.22.0 jax==0.10.2
	touch $@

# What tests/forwarding reaches through `covey forward`. They need no package of covey's.
$(VENV)/.servers: Makefile | $(VENV)/.installed
	$(PYTHON) -m venv $(VENV)/servers
	$(VENV)/servers/bin/pip install --quiet \
		jupyter-server==2.21.3 ipykernel==7.4.0 tensorboard==2.22.0
	touch $@

# What tests/slurm and the recipes run. Lightning finds torch in the main environment.
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
$(VENV)/.tools: Makefile | $(VENV)/.frameworks
	$(PYTHON) -m venv $(VENV)/tools
	$(VENV)/bin/python $(PACKAGES) >"$$($(VENV)/tools/bin/python $(PACKAGES))/main.pth"
	$(VENV)/tools/bin/pip install --quiet \
		submitit==1.5.4 hydra-submitit-launcher==1.2.0 hydra-core==1.4.0rc3 dask-jobqueue==0.9.0 \
		snakemake==9.27.2 snakemake-executor-plugin-slurm==2.8.0 \
		snakemake-executor-plugin-slurm-jobstep==0.6.1 parsl==2026.10.26 lightning==2.6.6 \
		accelerate==1.16.0 optuna==5.1.0
	touch $@

# Needs root for its network namespace, and Debian's slurmctld, slurmd, slurm-client and munge.
bench: $(VENV)/.frameworks $(VENV)/.peers
	$(VENV)/bin/python benchmarks/compare.py $(ARGS)

$(VENV)/.peers: benchmarks/peers/requirements.txt | $(VENV)/.installed
	$(PYTHON) -m venv $(VENV)/peers
	$(VENV)/peers/bin/pip install --quiet --requirement $<
	touch $@
