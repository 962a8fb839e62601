# Needs only Python 3.11 or newer. uv goes into .tools, and the locked dependencies into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --python .tools/bin/python

# Compiled once at install, so that no start of the server has to.
export UV_COMPILE_BYTECODE := 1

.PHONY: run test lint

# Flags go in ARGS, as in: make run ARGS="--port 9000"
run: $(UV)
	$(RUN) --no-default-groups --extra postgres knn-service $(ARGS)

test: $(UV)
	$(RUN) pytest $(ARGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv==0.14.0"
