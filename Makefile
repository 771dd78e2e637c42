PYTHON ?= python3
PYTHONS ?= $(PYTHON)
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --constraint constraints.txt
READY := $(VENV)/.ready
PYTEST := $(BIN)/pytest -n auto --dist worksteal

export ORT_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: run test test-all fuzz fuzz-verify lint bench install-check screenshots clean

run: $(VENV)/.installed
	@$(BIN)/graphscope tui $(ARGS)

# Many tests start a process, which would compile the source anew if Python may not cache it.
test: $(READY)
	@$(BIN)/python -m compileall -q graphscope tui samples
	$(PYTEST) -m "not slow" $(ARGS)

test-all: test $(VENV)/.torch $(VENV)/.opencl $(VENV)/.vulkan
	$(PYTEST) -m slow $(ARGS)

fuzz-verify: $(READY)
	PYTHONPATH=tests $(BIN)/python -m fuzz.verdicts $(ARGS)

fuzz: $(READY)
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(VENV)/.torch
	$(BIN)/python benchmarks/simplify.py
	$(BIN)/python benchmarks/fusion.py
	$(BIN)/python benchmarks/verify.py
	$(BIN)/python benchmarks/precision.py
	$(BIN)/python benchmarks/providers.py
	$(BIN)/python benchmarks/report.py
	$(BIN)/python benchmarks/inductor.py
	$(BIN)/python benchmarks/tui.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/latency.py
	$(BIN)/python benchmarks/decoder.py

install-check: $(READY)
	tests/install_check.sh $(BIN)/python $(PYTHONS)

# Needs rsvg-convert, chromium and the DejaVu fonts.
screenshots: $(READY)
	$(BIN)/python docs/screenshots.py

clean:
	rm -rf $(VENV) dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

# What running needs. Tests and checks add their tools and the other compilers to it.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"graphscope needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Setting up $(VENV); this happens once."
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	@touch $@

$(READY): $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	@touch $@

# By its version, since the tests rely on its bugs.
$(VENV)/.torch: $(READY)
	$(INSTALL) torch==2.13.0
	@touch $@

# PyPI's PoCL is for x86-64 only, and its LLVM may not know a newer CPU. conda-forge's is current.
$(VENV)/.opencl: $(READY)
	@$(BIN)/python -c 'from graphscope.backends.opencl import require_working_driver as f; f()' 2>/dev/null \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/$(VENV)/pocl" --channel conda-forge pocl \
		|| echo "There is no working OpenCL driver; see OpenCL in docs/backends.md."
	@touch $@

# WebGPU's tests need a Vulkan driver. lavapipe runs on the CPU, and Debian 12's is too old.
$(VENV)/.vulkan: $(READY)
	@micromamba create --yes --quiet --prefix "$(CURDIR)/$(VENV)/vulkan" --channel conda-forge \
		mesa-lavapipe libvulkan-loader || echo "There is no lavapipe, so WebGPU needs a GPU."
	@touch $@
