PYTHON ?= python3
VENV ?= .venv
OUT ?= bench.json
BIN := $(VENV)/bin

.PHONY: demo test bench install

demo: install
	$(BIN)/python main.py --config=configs/demo.py

test: $(VENV)/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/shellcheck launch/*.sh tests/stand_ins/* .ci/run
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: $(VENV)/.bench-tools
	$(BIN)/python -m benchmarks.cpu --out $(OUT) --only $(ONLY)

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed requirements-test.txt
	$(BIN)/pip install --quiet -r requirements-test.txt
	touch $@

$(VENV)/.bench-tools: $(VENV)/.installed requirements-bench.txt
	$(BIN)/pip install --quiet -r requirements-bench.txt
	touch $@
