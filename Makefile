PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test install lint format bench pins

serve: .venv/.serve
	@exec $(BIN)/hdanet serve $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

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

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("HDANet needs Python 3.11 or later: set PYTHON" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e .
	@touch $@

# spandrel comes without torchvision, which must match torch's build. The tests have a stand-in for it.
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	$(BIN)/pip install --no-deps -c constraints.txt spandrel einops
	@touch .venv/.serve $@
