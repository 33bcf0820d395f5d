# Text generators as Optimum exports them. The trained ones go in .cache/generators.
GENERATORS := .cache/generators
EXPORT_GENERATORS = HF_HOME="$${HF_HOME:-.cache/huggingface}" PYTHONPATH=.cache/optimum \
	.cache/python-torch/bin/python -m tests.generation.export

.PHONY: bench-generation translate tiny-generators tiny-decoders

.cache/optimum/.made .cache/builders/.made .cache/speech/.made: .cache/%/.made: requirements/%.txt .cache/python-torch/.made
	rm -rf $(@D)
	.cache/python-torch/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) -r $<
	@touch $@

$(GENERATORS)/%/expected.json: tests/generation/export.py tests/generation/reference.py .cache/optimum/.made
	@$(EXPORT_GENERATORS) $(@D)

test-models: $(GENERATORS)/t5-small/expected.json $(GENERATORS)/distilgpt2/expected.json

WHISPER = HF_HOME="$${HF_HOME:-.cache/huggingface}" .cache/python-torch/bin/python -m tests.generation.whisper $(@D)

$(GENERATORS)/whisper-optimum/expected.json: tests/generation/whisper.py .cache/optimum/.made .cache/speech/.made
	@PYTHONPATH=.cache/optimum:.cache/speech $(WHISPER)

$(GENERATORS)/whisper-builder/expected.json: tests/generation/whisper.py .cache/builders/.made .cache/speech/.made
	@PYTHONPATH=.cache/builders:.cache/speech $(WHISPER)

test-models: $(GENERATORS)/whisper-optimum/expected.json $(GENERATORS)/whisper-builder/expected.json

translate: build $(GENERATORS)/t5-small/expected.json ## serve the T5 example; needs PyTorch and Hugging Face
	@node scripts/demo.mjs $(PORT) translate

bench-generation: build browser $(GENERATORS)/t5-small/expected.json ## time T5's steps; ARGS="--provider webgpu" on a GPU
	@node bench/generation.mjs $(ARGS)

# choices.json has the answers of transformers' logits processors.
tiny-generators: .cache/optimum/.made
	@$(EXPORT_GENERATORS) tests/generation/tiny-t5 tests/generation/tiny-gpt2
	@.cache/python-torch/bin/python -m tests.generation.choices

tiny-decoders: .cache/builders/.made
	@PYTHONPATH=.cache/builders .cache/python-torch/bin/python -m tests.generation.tiny_decoders
	@PYTHONPATH=.cache/builders .cache/python-torch/bin/python -m tests.generation.tiny_vision
