PYTHON ?= python3
# cuda, vulkan or none. Without it, llama.cpp stays as it was last built.
GPU =
BIN := .venv/bin
INSTALL := $(BIN)/python scripts/install.py --gpu "$(GPU)"
DEMO_MODEL := HuggingFaceTB/SmolLM2-360M-Instruct

.PHONY: install demo test lint completions
ifneq ($(GPU),)
.PHONY: .venv/runs .venv/installed
endif

install: .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "streamgen needs Python 3.11 to 3.14. Name one, as in: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

# The demo does not wait for the test tools.
.venv/runs: pyproject.toml | $(BIN)/pip
	@$(INSTALL) mic,serve
	@$(BIN)/python -m compileall -q cli streamers
	@touch $@

.venv/installed: pyproject.toml | $(BIN)/pip
	@$(INSTALL) cluster,dev,mic,serve
	@$(BIN)/python -m compileall -q cli streamers
	@touch $@ .venv/runs

demo: .venv/runs
	$(BIN)/streamgen generate --no-stdin -m $(DEMO_MODEL) -n 120 --temp 0 "Why is the sky blue? Answer briefly."
	$(BIN)/streamgen transcribe -m base examples/harbour.ogg

# Tests often wait on a process, so three workers keep two cores busy.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

completions: install
	$(BIN)/python scripts/completions.py
