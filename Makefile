# `make run` and `make test` do all their own set-up, in .venv/.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
MODEL ?= distilbert/distilbert-base-uncased-finetuned-sst-2-english
NAME ?= sentiment
REPOSITORY ?= model_repository
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
BUILT := $(REPOSITORY)/$(NAME)_v1_encode/1/manifest.json

.PHONY: help install run serve loadtest test lint bench

help:
	@echo 'install   make .venv/ (EXTRAS=torch adds PyTorch, for --verify and other architectures)'
	@echo 'run       build the default model, serve it, call it, load-test it and stop'
	@echo 'serve     serve REPOSITORY, building the default model if it is missing (ARGS=...)'
	@echo 'loadtest  judge a running server against loadtest/sla.yaml (NAME=..., ARGS=...)'
	@echo 'test      run the tests (ARGS=...)'
	@echo 'lint      run ruff, mypy and import-linter'
	@echo 'bench     measure beside the textbook Triton recipe (DATA=folder)'

$(BIN)/python:
	@test -n '$(PYTHON)' || { echo 'Python 3.11 or 3.12 is needed. Install one, or set PYTHON.' >&2; exit 2; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 2; }

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/with-%: .venv/base
	$(PIP) --editable '.[$*]'
	@touch $@

install: .venv/base $(addprefix .venv/with-,$(EXTRAS))

$(BUILT): | .venv/base
	$(BIN)/tritonpack build '$(MODEL)' --name '$(NAME)' --repository '$(REPOSITORY)'

run: $(BUILT)
	$(BIN)/python scripts/tour.py '$(NAME)' '$(REPOSITORY)'

serve: $(if $(wildcard $(REPOSITORY)/*_encode/1/manifest.json),.venv/base,$(BUILT))
	exec $(BIN)/tritonpack serve --repository '$(REPOSITORY)' $(ARGS)

loadtest: .venv/base
	$(BIN)/tritonpack loadtest '$(NAME)' $(ARGS)

test: .venv/with-torch .venv/with-dev
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-torch
	$(BIN)/python -m benchmarks.served $(if $(DATA),--data '$(DATA)') $(ARGS)
