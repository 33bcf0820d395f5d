# Classical models and optimised networks, as their own tools write them.
CLASSICAL_PYTHON := OMP_NUM_THREADS=1 PYTHONPATH=.cache/classical $(PYTHON)

.PHONY: test-pipelines tiny-pipelines bench-forest

.cache/classical/.made .cache/diffusers/.made: .cache/%/.made: requirements/%.txt .cache/python/.made
	rm -rf $(@D)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) -r $<
	@touch $@

$(call suites,pipelines): tests/cases/pipelines.py tests/cases/layout.py .cache/classical/.made
	@$(CLASSICAL_PYTHON) -m tests.cases $(@D)
	@touch $@

$(call suites,optimised): tests/cases/optimised.py tests/cases/layout.py .cache/python-torch/.made .cache/diffusers/.made .cache/optimum/.made
	@PYTHONPATH=.cache/diffusers:.cache/optimum $(TORCH_PYTHON) -m tests.cases $(@D)
	@touch $@

test-slow: $(call suites,pipelines)
test-models: $(call suites,optimised)

test-all: test-pipelines
test-pipelines: test-cases $(call suites,pipelines)
	@build/sanitize/dunlin-cases $(CASES)/pipelines

tiny-pipelines: .cache/classical/.made
	@$(CLASSICAL_PYTHON) -m tests.cases tests/classical/tiny-pipelines

.cache/forests/.made: bench/workloads/forests.py .cache/classical/.made
	@$(CLASSICAL_PYTHON) bench/workloads/forests.py $(@D)
	@touch $@

bench-forest: build .cache/forests/.made ## forests of 500 trees, beside onnxruntime-web
	@node bench/forest.mjs $(ARGS)
