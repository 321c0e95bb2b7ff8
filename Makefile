# Each target does its own set-up. A fresh clone needs only Python 3.11 or later and make.
PYTHON ?= python3
VENV ?= .venv
READY := $(VENV)/.ready
IMPORTER := $(VENV)/galaxy-importer

# ansible-lint and the tests start Ansible's commands by name.
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: help demo portal test test-all lint docs format engine soak bench

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile

demo: $(READY) ## take a tour on a stand-in cluster
	$(VENV)/bin/tenure demo

portal: $(READY) ## try the web portal on a stand-in cluster
	$(VENV)/bin/tenure demo --portal

test: $(READY) ## run the tests, but for the slow ones and those that need what this machine lacks
	$(VENV)/bin/pytest --numprocesses=2 --dist=worksteal -m 'not slow' $(PYTEST_ARGS)

test-all: $(READY) ## run the slow tests too
	$(VENV)/bin/pytest --numprocesses=2 --dist=worksteal $(PYTEST_ARGS)

lint: $(READY) $(IMPORTER)/.ready ## check style, types, playbooks and the collection
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache
	$(VENV)/bin/ansible-lint --offline
	scripts/check-collection $(IMPORTER)

docs: $(READY) ## write the collection's documentation and the list of error codes
	$(VENV)/bin/python scripts/collection_docs.py
	$(VENV)/bin/python scripts/error_docs.py

format: $(READY) ## fix what ruff can
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

engine: ## install podman and a base image (Debian and Ubuntu)
	scripts/install-engine

soak: $(READY) ## run the soak test
	$(VENV)/bin/python -m tests.soak

bench: $(READY) ## run the benchmarks, or those in ONLY
	$(VENV)/bin/python -m benchmarks $(ONLY)

$(READY): pyproject.toml requirements.txt requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement requirements-dev.txt --editable '.[demo,portal]'
	touch $@

$(IMPORTER)/.ready: scripts/galaxy-importer.txt | $(READY)
	$(PYTHON) -m venv $(IMPORTER)
	$(IMPORTER)/bin/pip install --quiet --requirement $<
	touch $@
