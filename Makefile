PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: serve test install lint format bench pins

serve: .venv/.serve
	@exec $(BIN)/hdanet serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(ARGS)

install: .venv/.serve

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# Records what .venv holds. torch's own CUDA packages follow from its version, and differ by platform.
pins: .venv/.dev
	$(BIN)/pip freeze --exclude-editable | grep -Eiv '^(nvidia|cuda|triton)' | sed 's/+.*//' > constraints.txt

$(BIN)/pip: .python-version
	@command -v $(PYTHON) >/dev/null || { echo 'HDANet needs $(PYTHON): install it, or give its path as PYTHON='; exit 1; }
	$(PYTHON) -m venv --clear .venv

.venv/.serve: .python-version pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	@touch $@

.venv/.dev: .python-version pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	@touch .venv/.serve $@
