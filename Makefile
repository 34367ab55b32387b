BIN := .venv/bin
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
DOCKER := $(shell command -v docker)
# The local stack needs Linux and a conda tool. With Docker and not those, the demo runs on Compose.
COMPOSE_ONLY := $(if $(and $(CONDA),$(filter Linux,$(shell uname -s))),,$(DOCKER))

.DEFAULT_GOAL := help
.PHONY: help setup demo up down test lint format test-images bench chaos docs lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

setup:
	@deploy/local/bootstrap.sh

demo: ## Start everything, then play read receipts, a meeting and thumbnails
ifeq ($(COMPOSE_ONLY),)
	@$(MAKE) --no-print-directory up
	@$(BIN)/python -m examples.demo
else
	docker compose run --build --rm demo
endif

up: setup ## Start the servers, the services and the demo page on loopback
	@$(BIN)/python -m devstack up

down: ## Stop what `up` or `demo` started
ifeq ($(COMPOSE_ONLY),)
	@$(MAKE) --no-print-directory setup
	@$(BIN)/python -m devstack down
else
	docker compose down
endif

test: setup ## Run the tests on real servers (ARGS go to pytest)
	$(BIN)/pytest $(ARGS)

lint: setup ## Check style, types, and that no service imports another
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup ## Fix what ruff can fix
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

test-images: setup ## Build the four images and run the demo's flows on them (needs Docker)
	$(BIN)/pytest -m images tests/test_images.py

bench: setup ## Measure beside the peers (KEYS chooses; see docs/benchmarks.md)
	$(BIN)/python -m bench $(KEYS)

chaos: setup ## Inject faults under load, and check that nothing is lost (ARGS: --help)
	$(BIN)/python -m chaos $(ARGS)

docs: setup ## Regenerate the settings, metrics and AsyncAPI references
	$(BIN)/python -m deploy.reference

lock: setup ## Rewrite the hashed requirements files (ARGS=--upgrade)
	requirements/lock.sh $(ARGS)
