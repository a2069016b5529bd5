PYTHON ?= python3
# cuda, vulkan or none. Without it, llama.cpp stays as it was last built.
GPU =
BIN := .venv/bin
INSTALL := $(BIN)/python scripts/install.py --gpu "$(GPU)"
DEMO_MODEL := HuggingFaceTB/SmolLM2-360M-Instruct

.PHONY: install demo test test-slow lint lint-page completions
ifneq ($(GPU),)
.PHONY: .venv/runs .venv/installed
endif

install: .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "streamgen needs Python 3.11 to 3.14. Name one, as in: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

# The demo does not wait for the test tools.
.venv/runs: pyproject.toml scripts/llama.cmake | $(BIN)/pip
	@$(INSTALL) mic,remote,serve
	@$(BIN)/python -m compileall -q cli streamers
	@touch $@

.venv/installed: pyproject.toml scripts/llama.cmake | $(BIN)/pip
	@$(INSTALL) cluster,dev,mic,remote,serve
	@$(BIN)/python -m compileall -q cli streamers
	@touch $@ .venv/runs

demo: .venv/runs
	$(BIN)/streamgen generate --no-stdin -m $(DEMO_MODEL) -n 120 --temp 0 "Why is the sky blue? Answer briefly."
	$(BIN)/streamgen transcribe -m base examples/harbour.ogg

# Tests often wait on a process, so three workers keep two cores busy.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m "not slow"

test-slow: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The transcript page's script. Only this needs Node.js.
PAGE_SCRIPT := streamers/formats/page/script
LINTERS := .cache/linters/node_modules

.cache/linters/installed: Makefile
	npm install --silent --no-audit --no-fund --no-update-notifier --no-package-lock --prefix $(@D) \
	    eslint@9.39.1 @eslint/js@9.39.1 globals@16.5.0 prettier@3.6.2
	@touch $@

lint-page: .cache/linters/installed
	NODE_PATH=$(LINTERS) $(LINTERS)/.bin/eslint --config scripts/eslint.config.cjs $(PAGE_SCRIPT)
	$(LINTERS)/.bin/prettier --print-width 100 --check $(PAGE_SCRIPT)

completions: install
	$(BIN)/python scripts/completions.py
