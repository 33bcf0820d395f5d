# The suites of cases that Python writes into .cache/cases, and the targets that run them.
SUITES ?= onnx storage values classical faults graphs differential contrib
FILTER ?=

CASES := .cache/cases
PYTHON := .cache/python/bin/python
TORCH_PYTHON := .cache/python-torch/bin/python
suites = $(patsubst %,$(CASES)/%/.made,$1)

.PHONY: cases test-cases test-compiled test-models

.cache/python/.made: requirements/test.txt
.cache/python-torch/.made: requirements/test.txt requirements/models.txt
.cache/python/.made .cache/python-torch/.made: requirements/versions.txt
	@$(NEED) python
	test -x $(@D)/bin/python || python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -c $< $(addprefix -r ,$(filter-out $<,$^))
	@touch $@

$(call suites,onnx storage storage-ports values): tests/cases/backend.py
$(call suites,classical): $(wildcard tests/cases/classical/*.py)
$(call suites,faults graphs large): $(addprefix tests/cases/,graph.py checked.py)
$(call suites,faults): $(wildcard tests/cases/faults/*.py) tests/cases/numpy_ops.py
$(call suites,graphs): $(wildcard tests/cases/graphs/*.py)
$(call suites,large): tests/cases/large.py
$(call suites,differential contrib differential-more): $(wildcard tests/cases/differential/*.py) tests/cases/graph.py

$(CASES)/%/.made: tests/cases/layout.py .cache/python/.made
	@$(PYTHON) -m tests.cases $(@D)
	@touch $@

$(call suites,trained): tests/cases/trained.py
$(call suites,quantised): tests/cases/quantised.py
$(call suites,quantised contrib): tests/cases/decoding.py tests/cases/llama.py

$(call suites,trained quantised): tests/cases/layout.py .cache/python-torch/.made
	@HF_HOME="$${HF_HOME:-.cache/huggingface}" $(TORCH_PYTHON) -m tests.cases $(@D)
	@touch $@

cases: $(call suites,$(SUITES))

test: test-cases
test-node test-browser test-slow: cases
test-slow: $(call suites,differential-more large storage-ports)

test-cases: cases ## the cases, natively under sanitizers; SUITES and FILTER=regex pick some
	@$(NEED) native cmocka
	@$(call configure,sanitize,-DDUNLIN_SIMD=$(SIMD) -DDUNLIN_SANITIZE=ON -DDUNLIN_TESTS=ON)
	@$(call compile,sanitize,dunlin-cases)
	@build/sanitize/dunlin-cases -k tests/conformance/known-failures.txt -f '$(FILTER)' $(addprefix $(CASES)/,$(SUITES))

# The same after the compiler of the dunlin command. `make test` has the suite with the most to fold.
test-compiled: test-cases
	@build/sanitize/dunlin-cases -c -k tests/conformance/known-failures.txt -f '$(FILTER)' $(addprefix $(CASES)/,$(COMPILED_SUITES))
test: test-compiled
COMPILED_SUITES = $(if $(DUNLIN_EFFORT),$(SUITES),graphs)

test-models: build browser $(call suites,trained quantised) ## trained models in Chromium; needs PyTorch and Hugging Face
	$(NODE_TEST) tests/models/*.test.mjs
