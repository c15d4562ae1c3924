PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet -c constraints.txt
UV := $(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)

# uv does not read pip's settings, so pip takes over where only it knows the way to a mirror.
install = $(UV) -e '$(1)' || $(PIP) -e '$(1)'

# uv compiles no bytecode. Python must keep what it compiles, or every process would compile the libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run rehearsal test quick lint

run: .venv/local.done
	$(BIN)/snakemake --cores 8 confirmatory

rehearsal: .venv/core.done
	$(BIN)/luckproof run --target rehearsal

test: lint
	$(BIN)/pytest -n 2 --dist worksteal -q

# These files need torch or the providers' SDKs, and importing those would take a quarter of the minute.
HEAVY := $(addprefix tests/endpoints/,test_local.py test_scoring.py test_batch_sdks.py)

quick: .venv/dev.done
	$(BIN)/pytest -n 2 --dist worksteal -q -m "not end_to_end" $(addprefix --ignore ,$(HEAVY))

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports

.venv/core.done: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@echo "Installing luckproof into .venv (about 290 MB to download)"
	$(PYTHON) -m venv .venv
	$(PIP) uv
	$(call install,.)
	touch $@

# On Linux, plain `pip install torch` brings about 3 GB of CUDA libraries, so the CPU build is tried first:
# from pip's own sources, then through uv, which knows where PyTorch publishes it.
.venv/local.done: .venv/core.done
	@echo "Installing torch and transformers (about 220 MB to download with torch's CPU build)"
	$(BIN)/python -c 'import torch' 2>/dev/null \
		|| $(PIP) --no-deps --no-compile '$(TORCH)+cpu' 2>/dev/null \
		|| $(UV) --torch-backend cpu '$(TORCH)' \
		|| echo "No CPU build of torch was found. Taking the default build, which can be 3 GB."
	$(call install,.[local])
	touch $@

.venv/dev.done: .venv/local.done
	$(call install,.[dev])
	touch $@
