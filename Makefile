PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
RIVALS_BIN := $(BIN:.venv/%=.venv-rivals/%)
CORE_INSTALLED := .venv/core-installed
INSTALLED := .venv/installed
RELEASED := .benchmark-models/rattan-0.1.0

.PHONY: install demo test test-slow lint docs benchmark gpu-check gpu-tests gpu-speed gpu-iwslt15 gpu-trees gpu-quality gpu-study needs-gpu needs-data

demo: $(CORE_INSTALLED)
	$(BIN)/rattan demo

install: $(INSTALLED)

# The tests that need a real GPU are those of gpu-tests.
test: $(INSTALLED)
	$(BIN)/pytest -q -n auto -m "not slow and not gpu"

test-slow: $(INSTALLED)
	$(BIN)/pytest -q -n auto --dist worksteal -m "slow and not gpu"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python -m rattan.settings.reference > docs/settings.md

benchmark: needs-data $(INSTALLED) .venv-rivals/installed $(RELEASED)
	$(BIN)/python -m benchmarks.speed "$(DATA)" --rivals $(RIVALS_BIN)/python --released $(RELEASED) \
		--published google-t5/t5-small --minutes 5 60 \
		$(if $(MULTI30K),--multi30k "$(MULTI30K)/train" "$(MULTI30K)/val" "$(MULTI30K)/test2016")
	$(BIN)/python -m benchmarks.tree_speed "$(DATA)" --rivals $(RIVALS_BIN)/python
	$(BIN)/python -m benchmarks.gpu_kernels

# Version 0.1.0, from the repository's history, and the one package that only it needs.
$(RELEASED): | $(INSTALLED)
	$(BIN)/python -m pip install -q --no-deps --target $@ "git+file://$(CURDIR)@c67152f" noto-cjk-sans-otc==0.0.1

$(CORE_INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python tools/install_cpu_torch.py
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(INSTALLED): $(CORE_INSTALLED)
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@

.venv-rivals/installed: benchmarks/rivals.txt
	$(PYTHON) -m venv .venv-rivals
	$(RIVALS_BIN)/python tools/install_cpu_torch.py
	$(RIVALS_BIN)/python -m pip install -q -c constraints.txt torch
	$(RIVALS_BIN)/python -m pip install -q -r benchmarks/rivals.txt
	$(RIVALS_BIN)/python -m pip install -q --no-deps OpenNMT-py==3.5.1 eole==0.6.4
	touch $@

# The GPU checks install and download nothing: they run the source on the PyTorch that is there.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
RIVALS_PYTHON ?= $(firstword $(wildcard $(RIVALS_BIN)/python) $(GPU_PYTHON))
FROM_SOURCE := PYTHONPATH="$(CURDIR)/src$(if $(PYTHONPATH),:$(PYTHONPATH))" $(GPU_PYTHON)

gpu-check: gpu-tests gpu-iwslt15 gpu-speed gpu-trees

gpu-tests: needs-gpu
	$(FROM_SOURCE) -m pytest -q -m gpu

gpu-iwslt15: needs-gpu needs-data
	$(FROM_SOURCE) -m benchmarks.iwslt15 "$(DATA)"

gpu-quality: needs-gpu needs-data
	$(FROM_SOURCE) -m benchmarks.iwslt15 "$(DATA)" --preset rnn --minutes 8
	$(FROM_SOURCE) -m benchmarks.iwslt15 "$(DATA)" --preset transformer --minutes 8

gpu-study: needs-gpu needs-data
	start=$$(date +%s); $(FROM_SOURCE) -m rattan experiment nmt-report --jobs 4 --out "$$(mktemp -d)" \
		--train "$(DATA)"/train.vi* "$(DATA)"/train.en* --dev "$(DATA)"/tst2012.vi* "$(DATA)"/tst2012.en* \
		--test "$(DATA)"/tst2013.vi* "$(DATA)"/tst2013.en* && echo "$$(($$(date +%s) - start)) seconds"

gpu-speed: needs-gpu needs-data
	$(FROM_SOURCE) -m benchmarks.speed "$(DATA)" --parts training translating starting --rivals $(RIVALS_PYTHON)

gpu-trees: needs-gpu needs-data
	@if test -n "$(TREES)" || $(GPU_PYTHON) -c "import en_core_web_sm" 2>/dev/null; then \
		$(FROM_SOURCE) -m benchmarks.tree_speed "$(DATA)" $(if $(TREES),--trees "$(TREES)") \
			--reports 3 --presets dependency-dynamic constituency --rivals $(RIVALS_PYTHON); \
	else echo "Skipping gpu-trees: give TREES=FILE.conllu, or install spaCy's English model."; fi

needs-gpu:
	@$(GPU_PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('PyTorch finds no CUDA device.')"

needs-data:
	@test -d "$(DATA)" || { echo "Give DATA=FOLDER, the IWSLT15 en-vi files: see docs/speed.md."; exit 1; }
