# The trained model that the tests of chat and of adapters use.
SMOLLM2 := .cache/chat/smollm2/.made

.PHONY: chat bench-prompt

$(SMOLLM2): tests/chat/smollm2.py .cache/builders/.made
	@HF_HOME="$${HF_HOME:-.cache/huggingface}" PYTHONPATH=.cache/builders .cache/python-torch/bin/python -m tests.chat.smollm2 $(@D)
	@touch $@

test-models: $(SMOLLM2)

chat: build $(SMOLLM2) ## serve the chat example; needs PyTorch and Hugging Face
	@node scripts/demo.mjs $(PORT) 'chat/?model=./model'

bench-prompt: build browser $(SMOLLM2) ## time that model's prompt and decoding, and give its perplexity; ARGS=--help lists the options
	@node bench/prompt.mjs $(ARGS)
