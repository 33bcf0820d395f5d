# References for LoRA. PEFT starts from the adapter that Dunlin saves, so they need the package.
ADAPTERS := .cache/adapters
PEFT_PYTHON = HF_HOME="$${HF_HOME:-.cache/huggingface}" PYTHONPATH=.cache/peft .cache/python-torch/bin/python
PEFT_SOURCES := $(addprefix tests/adapters/,peft_reference.py start.mjs) .cache/peft/.made

.PHONY: bench-lora tiny-adapters

.cache/peft/.made: requirements/peft.txt .cache/python-torch/.made
	rm -rf $(@D)
	.cache/python-torch/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) -r $<
	@touch $@

$(ADAPTERS)/quantised/.made: tests/adapters/quantise.py .cache/python/.made
	@.cache/python/bin/python -m tests.adapters.quantise $(@D)
	@touch $@

$(ADAPTERS)/families/.made: tests/adapters/tiny.py $(PEFT_SOURCES) | build
	@$(PEFT_PYTHON) -m tests.adapters.tiny --families $(@D)
	@touch $@

$(ADAPTERS)/smollm2/.made: tests/adapters/smollm2.py $(PEFT_SOURCES) .cache/chat/smollm2/.made | build
	@$(PEFT_PYTHON) -m tests.adapters.smollm2 .cache/chat/smollm2 $(@D)
	@touch $@

test-node: $(ADAPTERS)/quantised/.made
test-models: $(ADAPTERS)/families/.made $(ADAPTERS)/smollm2/.made

tiny-adapters: build $(PEFT_SOURCES)
	@$(PEFT_PYTHON) -m tests.adapters.tiny tests/adapters

bench-lora: build browser .cache/chat/smollm2/.made ## time a LoRA step of SmolLM2; ARGS="--provider webgpu" on a GPU
	@node bench/lora.mjs $(ARGS)
