PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
BIN := $(VENV)/bin

SCENARIOS := $(notdir $(patsubst %/molecule.yml,%,$(wildcard tests/molecule/*/molecule.yml)))

.PHONY: help setup demo check lint-ansible lint-python unit test bench lab-up lab-down $(SCENARIOS:%=test-%)

help:
	@echo "make demo      boot four local hosts, deploy, verify and run an example"
	@echo "make check     linters and unit tests; needs no root"
	@echo "make test      those, and every scenario on lab hosts"
	@echo "make test-X    one scenario: $(SCENARIOS)"
	@echo "make bench     measure beside the baselines"
	@echo "make lab-up    boot four bare hosts; make lab-down removes them"

setup: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	@sh lab/setup-venv.sh $(PYTHON) $(VENV)
	@touch $@

demo: setup
	@sh lab/demo.sh

check: setup
	@$(MAKE) --no-print-directory --jobs=2 --output-sync lint-ansible lint-python unit

lint-ansible: setup
	$(BIN)/ansible-lint --offline

lint-python: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	MYPYPATH=roles/ray_node/files:src $(BIN)/mypy -m supervisor

unit: setup
	$(BIN)/pytest -q

# One lab at a time, whatever --jobs says.
test: check
	@$(MAKE) --no-print-directory --jobs=1 $(SCENARIOS:%=test-%)

# The lab goes down when its owner, this shell, ends: however it ends.
$(SCENARIOS:%=test-%): test-%: setup
	@$(BIN)/python -m lab prepare
	LAB_OWNER=$$$$ MOLECULE_GLOB='tests/molecule/*/molecule.yml' \
		$(BIN)/molecule --base-config tests/molecule/base.yml test --scenario-name $*

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

lab-up: setup
	$(BIN)/python -m lab up

lab-down: setup
	$(BIN)/python -m lab down
