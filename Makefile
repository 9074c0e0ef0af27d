# Each target makes the virtual environment and installs what it needs.
PYTHON ?= python3
BIN = .venv/bin
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
DEBIAN_PACKAGES = default-jre-headless postgresql chromium slurm-wlm munge

.PHONY: demo test lint docs integration system-packages benchmark fuzz pictures

demo: .venv/has-core
	$(BIN)/scalers demo

test: .venv/has-test
	$(BIN)/pytest -q -n auto

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-docs
	$(BIN)/python docs/site_pages.py
	$(BIN)/zensical build --strict --clean

integration: .venv/has-integration .venv-airflow/has-airflow .azurite/has-azurite .mysql/has-mysql .onnxruntime/has-onnxruntime system-packages
	$(BIN)/pytest -q tests/integration

benchmark: .venv/has-benchmark .venv-ray/has-ray
	$(BIN)/python -m tests.benchmarks $(ARGS)

fuzz: .venv/has-fuzz
	$(BIN)/python -m tests.fuzz -max_total_time=600

pictures: .venv/has-benchmark
	$(BIN)/python docs/draw_methods.py
	$(BIN)/python -m docs.draw_drift

system-packages:
	@dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1 || { \
	    $(SUDO) apt-get update -qq && \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(DEBIAN_PACKAGES); }

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

# Airflow pins many packages, so it lives apart and calls the `scalers` command, as in production.
.venv-airflow/has-airflow:
	$(PYTHON) -m venv .venv-airflow
	.venv-airflow/bin/pip install -q 'apache-airflow>=3,<4'
	touch $@

# Ray is a peer in the benchmark, which runs it in a process of its own, with no network. It reads no
# file without aiohttp, which it does not declare.
.venv-ray/has-ray:
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/pip install -q 'ray[data]>=2.60' aiohttp
	touch $@

# Microsoft's emulator of Azure Storage. Later versions need Node.js 22.
.azurite/has-azurite:
	npm install --silent --ignore-scripts --no-audit --prefix .azurite azurite@3.35
	touch $@

# The package holds its CPU binaries. Its install script would only download those for GPUs.
.onnxruntime/has-onnxruntime:
	npm install --silent --ignore-scripts --no-audit --prefix .onnxruntime onnxruntime-node@1
	touch $@

# Debian has only MariaDB, whose SQL differs.
.mysql/has-mysql:
	micromamba create --quiet --yes --prefix $(CURDIR)/.mysql --channel conda-forge 'mysql-server>=8.4'
	touch $@
