# Each target sets up what it needs, then makes one call of the command line.

# The Python of .python-version, which is the newest that onnxruntime and cocotb are built for.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
BIN := $(VENV)/bin
DESIGN ?= neuron
BOARD ?= icebreaker
PORT ?= board
ON ?= fast
ifeq ($(ON),amaranth)
BITS ?= 200
VALUES ?= 0,16,32,48,64,80,96,112,127
endif

FAMILY = $(if $(filter ulx3s%,$(BOARD)),ecp5,$(if $(filter tangnano%,$(BOARD)),gowin,ice40))
# An older wheel is better than a newer release that would need a compiler.
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --prefer-binary
SIZE = $(if $(BITS),--bits "$(BITS)") $(if $(VALUES),--values "$(VALUES)")

.NOTPARALLEL:
.PHONY: report sim live bitstream flash compare test lint bench reference help

report: $(VENV)/has-core ## reproduce both papers, in build/report.html (the default)
	$(BIN)/bitneuron reproduce $(ARGS)

sim: $(VENV)/has-core ## sweep a design: [DESIGN=neuron] [ON=amaranth] [BITS=] [VALUES=]
	$(BIN)/bitneuron sweep "$(DESIGN)" --on "$(ON)" $(SIZE) $(ARGS)

live: $(VENV)/has-core ## watch the curves fill in: [DESIGN=] [ON=]
	$(BIN)/bitneuron live "$(DESIGN)" --on "$(ON)" $(ARGS)

bitstream: $(VENV)/has-$(FAMILY) ## build for a board: [BOARD=icebreaker] [DESIGN=]
	$(BIN)/bitneuron build "$(DESIGN)" --board "$(BOARD)" $(ARGS)

flash: $(VENV)/has-$(FAMILY) ## build, and program the board: [BOARD=] [DESIGN=]
	$(BIN)/bitneuron flash "$(DESIGN)" --board "$(BOARD)" $(ARGS)

compare: $(VENV)/has-core ## check a board against theory and simulation: [PORT=virtual]
	$(BIN)/bitneuron compare "$(DESIGN)" --on "$(PORT)" $(SIZE) $(ARGS)

test: $(VENV)/has-dev ## run every test
	@.ci/need iverilog icebox_vlog verilator gcc
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: $(VENV)/has-dev ## run ruff, import-linter and mypy
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

bench: $(VENV)/has-dev ## time everything, beside Verilator: [ARGS=--help]
	@.ci/need g++
	$(BIN)/python -m benchmarks $(ARGS)

reference: $(VENV)/has-core ## write the manual's Python API and library of blocks, from the docstrings
	$(BIN)/python docs/generate.py

help: ## list these targets; ARGS= adds options to any of them
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-10s %s\n", $$1, $$2 }' Makefile

$(BIN)/python:
	@$(PYTHON) -m venv $(VENV)

EXTRAS_dev := [dev,ice40,ecp5,gowin]
EXTRAS_ice40 := [ice40]
EXTRAS_ecp5 := [ecp5]
EXTRAS_gowin := [gowin]

# Only development is pinned: a pinned version may have no wheel for a user's Python.
# Most of its thousands of files are never imported, so none is compiled ahead.
OPTIONS_dev := --constraint constraints.txt --no-compile
$(VENV)/has-dev: constraints.txt

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	@echo 'Installing bitneuron$(EXTRAS_$*) in $(VENV), once'
	@$(INSTALL) $(OPTIONS_$*) --editable ".$(EXTRAS_$*)"
	@touch $@
