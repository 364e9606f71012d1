# Each target does all of its own set-up, in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)
PROTOC = .venv/protoc/bin/python -m grpc_tools.protoc -Iprotos protos/understudy/v1/*.proto \
	--python_out=$(1) --pyi_out=$(1) --grpc_python_out=$(1)

# One process more than two cores, since many tests wait for servers. A file stays in one process,
# so that its servers start once.
PYTEST = $(BIN)/pytest --numprocesses 3 --dist loadfile
QUICK = tests/service/gateway tests/service/model_server tests/service/runtime \
	tests/service/shoppers tests/service/state tests/models/catalog tests/models/rankings \
	tests/models/test_cases.py tests/end_to_end/test_gateway.py

.PHONY: demo quick test slow lint stubs stubs-are-current reference lock bench drill redis

demo: .venv/has-base
	$(BIN)/understudy up $(ORDERS)

quick: .venv/has-test redis
	$(PYTEST) -m "not slow" $(QUICK)

test: .venv/has-test redis
	$(PYTEST) -m "not slow"

slow: .venv/has-dev redis
	$(PYTEST) -m slow

lint: .venv/has-dev stubs-are-current
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy
	$(BIN)/python -m scripts.reference --check

reference: .venv/has-dev
	$(BIN)/python -m scripts.reference

bench: .venv/has-bench redis
	$(BIN)/python -m benchmarks.speed $(ORDERS) --chart docs/images/overload.png

drill: .venv/has-test redis
	$(BIN)/python -m benchmarks.drill

stubs: .venv/protoc
	$(call PROTOC,service)
	cp protos/understudy/v1/recommendation.proto examples/node/

stubs-are-current: .venv/protoc
	rm -rf .venv/stubs && mkdir .venv/stubs && $(call PROTOC,.venv/stubs)
	diff -r -x __init__.py -x __pycache__ .venv/stubs/understudy/v1 service/understudy/v1
	diff protos/understudy/v1/recommendation.proto examples/node/recommendation.proto

# An old generator on purpose: its stubs work with every later grpcio and protobuf.
.venv/protoc: | $(BIN)/python
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet grpcio-tools==1.66.2 || { rm -rf $@; exit 1; }

lock: .venv/has-base
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt

redis:
	@scripts/install-redis

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.$(if $(filter base,$*),,[$*])'
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
