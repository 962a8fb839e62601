# Needs only Python 3.11 or newer. uv goes into .tools, and the locked dependencies into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --python .tools/bin/python

# Compiled once at install, so that no start of the server has to.
export UV_COMPILE_BYTECODE := 1

.PHONY: run test lint wheels

# Flags go in ARGS, as in: make run ARGS="--port 9000"
run: $(UV)
	$(RUN) --no-default-groups --extra postgres knn-service $(ARGS)

test: $(UV)
	$(RUN) pytest -n 2 --dist loadfile $(ARGS)

lint: $(UV)
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

# Fails if an install on one of these would have to compile anything.
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
wheels: $(UV)
	for platform in $(PLATFORMS); do for version in 3.11 3.14; do \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(UV) pip compile --quiet pyproject.toml --python .tools/bin/python \
			--extra postgres --extra text --only-binary :all: \
			--python-platform $$platform --python-version $$version >/dev/null || exit 1; \
	done; done

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv==0.14.0"
