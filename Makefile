PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

export ORT_DISABLE_TELEMETRY := 1
export OPENVINO_TELEMETRY_OPTOUT := 1
export HF_HUB_DISABLE_TELEMETRY := 1

.PHONY: run test lint bench wheel-check screenshots clean

run: $(READY)
	@$(BIN)/graphscope tui $(ARGS)

test: $(READY)
	$(BIN)/pytest -n auto $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python benchmarks/simplify.py
	$(BIN)/python benchmarks/fusion.py
	$(BIN)/python benchmarks/verify.py
	$(BIN)/python benchmarks/tui.py

# An editable install hides packaging faults, so try the wheel away from the checkout.
wheel-check: $(READY)
	set -e; work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	$(BIN)/python -m build --wheel --outdir "$$work/dist" .; \
	$(PYTHON) -m venv "$$work/env"; \
	"$$work/env/bin/pip" install --quiet -c constraints.txt "$$work"/dist/*.whl; \
	cd "$$work"; \
	env/bin/graphscope dump --dot > sample.dot; \
	grep -q 'subgraph cluster' sample.dot; \
	env/bin/graphscope dump --svg > sample.svg; \
	grep -q '<svg' sample.svg; \
	env/bin/graphscope list lessons | grep -q cycles; \
	env/bin/python -c 'import graphscope_tui.app, importlib.resources as r; \
		assert (r.files("graphscope.backends.opencl") / "kernels.cl").is_file(); \
		assert (r.files("graphscope_tui") / "app.tcss").is_file()'

# Needs rsvg-convert and the DejaVu fonts.
screenshots: $(READY)
	$(BIN)/python docs/screenshots.py

clean:
	rm -rf $(VENV) dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"graphscope needs Python 3.11 or later: try make PYTHON=python3.11")'
	@echo "Setting up $(VENV); this happens once."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
