# Each target makes the virtual environment and installs what it needs.
PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin
SUDO = $(if $(filter 0,$(shell id -u)),,sudo)
DEBIAN_PACKAGES = default-jre-headless postgresql chromium slurm-wlm munge

.PHONY: demo test test-3.15 lint docs integration system-packages benchmark fuzz pictures

demo: $(VENV)/has-core
	$(BIN)/scalers demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto $(TESTS)

# .python-version names 3.14, since onnxruntime and Ray have no builds for 3.15 yet. scalers runs on both.
test-3.15:
	$(MAKE) test PYTHON=python3.15 VENV=.venv-3.15

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/python docs/site_pages.py
	$(BIN)/zensical build --strict --clean

integration: $(VENV)/has-integration .venv-airflow/has-airflow node_modules/has-packages .mysql/has-mysql system-packages
	$(BIN)/pytest -q tests/integration

benchmark: $(VENV)/has-benchmark $(VENV)/has-dask-ml .venv-ray/has-ray
	$(BIN)/python -m tests.benchmarks $(ARGS)

fuzz: $(VENV)/has-fuzz
	$(BIN)/python -m tests.fuzz -max_total_time=600

pictures: $(VENV)/has-benchmark
	$(BIN)/python docs/draw_methods.py
	$(BIN)/python -m docs.draw_drift

system-packages:
	@dpkg -s $(DEBIAN_PACKAGES) >/dev/null 2>&1 || { \
	    $(SUDO) apt-get update -qq && \
	    $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $(DEBIAN_PACKAGES); }

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

# dask-ml requires Numba, which would hold NumPy back. Its scalers do not use it.
$(VENV)/has-dask-ml: | $(BIN)/pip
	$(BIN)/pip install -q --no-deps 'dask-ml>=2025.1'
	touch $@

# Airflow pins many packages, so it lives apart and calls the `scalers` command, as in production.
.venv-airflow/has-airflow:
	$(PYTHON) -m venv .venv-airflow
	.venv-airflow/bin/pip install -q 'apache-airflow>=3.4,<4'
	touch $@

# Ray is a peer in the benchmark, which runs it in a process of its own, with no network. It needs
# aiohttp and typing-extensions, which it does not declare.
.venv-ray/has-ray:
	$(PYTHON) -m venv .venv-ray
	.venv-ray/bin/pip install -q 'ray[data]>=2.61' aiohttp typing-extensions
	touch $@

# onnxruntime-node holds its CPU binaries. Its install script would only download those for GPUs.
node_modules/has-packages: package.json
	npm install --silent --ignore-scripts --no-audit --no-package-lock --engine-strict
	touch $@

# Debian has only MariaDB, whose SQL differs.
.mysql/has-mysql:
	micromamba create --quiet --yes --prefix $(CURDIR)/.mysql --channel conda-forge 'mysql-server>=8.4'
	touch $@
