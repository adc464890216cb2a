PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEERS := $(VENV)/.peers
# These folders run once: they set the compile mode themselves, or test something other than the engine.
IN_ANY_MODE := $(addprefix --ignore tests/,backends compiler data gpu io manual paddle_data ranks reference runner)
# So does the zoo, for its size.
IN_ANY_MODE += -k 'not the_published_models_that'

PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses logical --maxprocesses 8 --dist loadfile

.PHONY: setup demo docs test lint format bench packages versions fuzz sanitize endure two-hosts
.PHONY: gpu-kit gpu-check gpu-rehearsal against-caffe against-fluid clean

setup: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# An editable install. It is made again, which builds the kernels again, when their source changes.
$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard csrc/*) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	$(BIN)/python examples/demo.py

# The manual, in build/site. A warning, such as that of a dead link, fails it.
docs: $(INSTALLED)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# Tests of behaviour must pass in every compile mode, so they run in all three. The first run covers threads;
# in the others, threads would only compete with the test processes.
test: lint docs
	$(BIN)/python -m compileall -q src  # many tests start a process, and the environment may forbid caching
	$(PYTEST)
	DEMITASSE_COMPILE=never DEMITASSE_THREADS=1 $(PYTEST) $(IN_ANY_MODE)
	DEMITASSE_COMPILE=always DEMITASSE_THREADS=1 $(PYTEST) $(IN_ANY_MODE)
	$(BIN)/python tools/check_packages.py wheel

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror csrc/*.cc csrc/*.h

format: $(INSTALLED)
	$(BIN)/ruff format --quiet
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i csrc/*.cc csrc/*.h

$(PEERS): | $(INSTALLED)
	$(BIN)/python -m pip install --quiet torch==2.13.0 onnx onnxruntime openvino
	touch $@

bench: $(INSTALLED) $(PEERS)
	$(BIN)/python benchmarks/race.py $(WORKLOADS)
	$(BIN)/python benchmarks/zoo_race.py --classifiers
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/many_cores.py $(WORKLOADS)
	$(BIN)/python benchmarks/input_cost.py
	$(BIN)/python benchmarks/check_cost.py
	$(BIN)/python benchmarks/front_end_cost.py $(WORKLOADS)
	$(BIN)/python benchmarks/v2_cost.py
	$(BIN)/python benchmarks/fluid_cost.py
	$(BIN)/python benchmarks/lstm_race.py
	$(BIN)/python benchmarks/dygraph_race.py
	$(BIN)/python benchmarks/ranks_race.py

# Long checks. `make test` has a quick form of the first two.
packages: $(INSTALLED)
	$(BIN)/python tools/check_packages.py archive
	$(BIN)/python tools/check_packages.py git

fuzz: $(INSTALLED)
	$(BIN)/python tools/fuzz.py $(TARGETS)

versions: $(INSTALLED)
	$(BIN)/python tools/check_packages.py tests --python $(or $(OLDEST),python3.10) --lowest
	$(BIN)/python tools/check_packages.py tests --python $(or $(NEWEST),python3.14)

sanitize: $(INSTALLED)
	$(BIN)/python tools/sanitize.py address
	$(BIN)/python tools/sanitize.py thread

endure: $(INSTALLED)
	$(BIN)/python tools/endure.py kills
	$(BIN)/python tools/endure.py memory

two-hosts: $(INSTALLED)
	$(BIN)/python tools/two_hosts.py

# For a GPU machine without a network: the wheels that one with PyTorch, JAX and CuPy tends to lack, and CIFAR-10.
GPU_PYTHON ?= 3.12
GPU_WHEELS ?= appdirs fissix lmdb nvidia-cudnn-frontend==1.18.0 platformdirs plyvel webencodings zombie-imp
gpu-kit: | $(BIN)/python
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --python-version $(GPU_PYTHON) --dest gpu-kit \
		$(foreach glibc,2_28 2_27 2_17,--platform manylinux_$(glibc)_x86_64) $(GPU_WHEELS)
	cp $(or $(CIFAR),$(error give CIFAR=FILE, an archive of CIFAR-10 named cifar*.tar.*)) gpu-kit/

gpu-check:
	$(PYTHON) tools/gpu_check $(PARTS)

gpu-rehearsal: $(INSTALLED) $(PEERS)
	$(BIN)/python tools/gpu_check --rehearse $(PARTS)

against-caffe: $(INSTALLED)
	$(BIN)/python tools/against_real_caffe.py $(or $(CAFFE),$(error give CAFFE=DIR, the environment of BVLC Caffe))

against-fluid: $(INSTALLED)
	$(BIN)/python tools/against_real_fluid.py $(or $(FLUID),$(error give FLUID=DIR, the environment of PaddlePaddle 1.8.5))

clean:
	rm -rf build $(VENV)
