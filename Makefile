PYTHON ?= python3
BIN := .venv/bin
TOOLS := .tools
UV := $(or $(shell command -v uv),$(TOOLS)/uv/bin/uv)
PYTHON_VERSION := $(shell cat .python-version)
VENV_READY := .venv/.python-$(PYTHON_VERSION)-ready
RUN_READY := .venv/.run-ready
DEV_READY := .venv/.dev-ready
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix

# Like pip, trust the system's certificates, and allow time for large wheels.
export UV_SYSTEM_CERTS ?= true
export UV_HTTP_TIMEOUT ?= 180

.PHONY: run run-triton setup constraints test lint test-wheel test-deploy protos lint-protos

run: $(RUN_READY)
	$(BIN)/icdserve serve

run-triton: $(RUN_READY)
	$(BIN)/icdserve serve --triton local

setup: $(DEV_READY)

# These depend on timing, so nothing runs beside them.
SERIAL_TESTS := tests/gateway tests/loadtest

test: $(DEV_READY)
	chromium=$$(tests/find_browser.sh) && firefox=$$(tests/find_firefox.sh) && \
		CHROMIUM=$$chromium FIREFOX=$$firefox OMP_NUM_THREADS=1 $(BIN)/pytest \
		--numprocesses 2 --dist loadfile $(addprefix --ignore ,tests/deploy $(SERIAL_TESTS))
	OMP_NUM_THREADS=1 $(BIN)/pytest $(SERIAL_TESTS)

lint: $(DEV_READY) lint-protos
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protos: $(DEV_READY) lint-protos
	$(BIN)/python protos/generate.py core

lint-protos: $(TOOLS)/buf
	$(TOOLS)/buf/bin/buf lint protos
	$(TOOLS)/buf/bin/buf format --diff --exit-code protos

test-wheel: $(DEV_READY)
	tests/install.sh

DEPLOY_TOOLS := etcd kubernetes-client kubernetes-helm kubernetes-server prometheus rclone

test-deploy: $(DEV_READY) $(addprefix $(TOOLS)/,$(DEPLOY_TOOLS))
	$(BIN)/pytest tests/deploy

# conda-forge's build has no promtool. Debian's is only unpacked, so that no service starts.
$(TOOLS)/prometheus:
	@command -v apt-get >/dev/null || { echo "Put prometheus and promtool in $@/bin."; exit 1; }
	mkdir -p $@.part/lists/partial
	apt-get -qq -o Dir::State::Lists=$(abspath $@.part/lists) -o Dir::Cache=$(abspath $@.part) update
	cd $@.part && apt-get -qq -o Dir::State::Lists=$$PWD/lists -o Dir::Cache=$$PWD download prometheus
	dpkg-deb --extract $@.part/prometheus_*.deb $@.part/root
	mv $@.part/root/usr $@ && rm -rf $@.part

# Run outside the checkout, where pyenv would apply .python-version to python3.
$(TOOLS)/uv/bin/uv:
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/$(TOOLS)/uv" \
	  || { echo "Install uv, or python3 with its venv module (Debian: python3-venv)."; exit 1; }
	$(TOOLS)/uv/bin/pip install --quiet --constraint constraints.txt uv

# uv finds or downloads the interpreter; failing that, conda-forge has it.
CREATE_VENV = $(UV) venv --quiet --clear .venv --python
$(VENV_READY): | $(UV)
	@$(BIN)/python --version 2>/dev/null | grep -qF " $(PYTHON_VERSION)." \
	  || $(CREATE_VENV) $(PYTHON_VERSION) \
	  || { command -v micromamba >/dev/null \
	    && $(CONDA_CREATE) "$(CURDIR)/$(TOOLS)/python" python=$(PYTHON_VERSION) \
	    && $(CREATE_VENV) $(TOOLS)/python/bin/python; } \
	  || { echo "Install Python $(PYTHON_VERSION): it is not on PATH, and its download failed."; exit 1; }
	touch $@

INSTALL = $(UV) pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable

$(RUN_READY): pyproject.toml constraints.txt $(VENV_READY) | $(UV)
	$(INSTALL) .
	touch $@

$(DEV_READY): pyproject.toml constraints.txt $(VENV_READY) | $(UV)
	$(INSTALL) '.[dev]'
	touch $@ $(RUN_READY)

# Pins the latest release of each library that pyproject.toml allows.
constraints: $(VENV_READY) | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --all-extras --no-annotate \
	  --custom-compile-command "make constraints" --output-file constraints.txt pyproject.toml

# $(TOOLS)/NAME is the conda-forge package NAME, with its programs in $(TOOLS)/NAME/bin.
$(TOOLS)/%:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $*."; exit 1; }
	$(CONDA_CREATE) "$(abspath $@)" $*

# Retrains the shipped weights. DATA is the directory of public data sets; see docs/accuracy.md.
.PHONY: weights
weights: $(DEV_READY)
	$(BIN)/python -m icdserve_training.pretrained en $(DATA) runs/weights-en
	$(BIN)/python -m icdserve_training.pretrained zh $(DATA) runs/weights-zh
	rm -r runs/weights-en runs/weights-zh
