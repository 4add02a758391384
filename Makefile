# Needs Python, make and git. uv does the rest, and is installed under .tools/ if it is missing.

PYTHON ?= python3
TOOLS ?= .tools
ifndef UV
UV := $(or $(shell command -v uv),$(TOOLS)/uv/bin/uv)
endif
UV_IF_LOCAL := $(filter $(TOOLS)/%,$(UV))

# uv downloads Python 3.12 only if it finds none. pyenv's is found even where its shims are not.
export PATH := $(PATH)$(addprefix :,$(lastword $(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/3.12*/bin)))
export NO_MKDOCS_2_WARNING := 1

# `make test RUN=` uses the active environment as it is: one with a CPU-only torch, say.
RUN ?= "$(UV)" run --locked
# The site has an environment of its own, so that reading it downloads no torch.
SITE_RUN ?= UV_PROJECT_ENVIRONMENT="$(TOOLS)/site" "$(UV)" run --locked --only-group site
WORKERS ?= 2

.PHONY: help serve site setup test test-gpu record stale lint format

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "make %-9s %s\n", $$1, $$2}'

serve: $(UV_IF_LOCAL) ## serve the course in both languages at http://127.0.0.1:8000
	$(SITE_RUN) mkdocs serve --no-strict $(ARGS)

site: $(UV_IF_LOCAL) ## build both languages into site/; a warning is an error
	$(SITE_RUN) mkdocs build --strict $(ARGS)

setup: $(UV_IF_LOCAL) ## create .venv, with torch, Triton and the test tools
	"$(UV)" sync --locked

test: $(if $(RUN),$(UV_IF_LOCAL)) ## run the tests and every notebook on the CPU
	HARNESS_MIN_DEVICE=cpu $(RUN) pytest -n $(WORKERS) --dist worksteal $(ARGS)

test-gpu: $(if $(RUN),$(UV_IF_LOCAL)) ## run the GPU tests and the exercise solutions on a GPU
	$(RUN) pytest tests -m gpu --require-gpu $(ARGS)

record: $(if $(RUN),$(UV_IF_LOCAL)) ## run every notebook on a GPU, and keep the outputs for the site
	$(RUN) pytest notebooks --record $(ARGS)

stale: $(UV_IF_LOCAL) ## list the notebooks that need recording; fails if there are any
	$(SITE_RUN) python -m docs.theme.recording.notebooks

lint: $(if $(RUN),$(UV_IF_LOCAL)) ## check style, format, imports and types
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) lint-imports --no-cache
	$(RUN) mypy

format: $(if $(RUN),$(UV_IF_LOCAL)) ## format the code
	$(RUN) ruff format .

# Debian and Ubuntu ship Python without venv's pip, but may have pip itself.
$(TOOLS)/uv/bin/uv:
	$(PYTHON) -m venv $(TOOLS)/uv && $(TOOLS)/uv/bin/python -m pip install --quiet uv \
	|| $(PYTHON) -m pip install --quiet --upgrade --target $(TOOLS)/uv uv \
	|| { echo "Could not install uv. That needs a network, and $(PYTHON) with venv or pip" \
	     "(Debian: apt install python3-venv)." >&2; exit 1; }
