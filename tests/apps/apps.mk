# What the tests of packaging and of client libraries need. Their npm packages are large, so they are locked apart.
APPS := tests/apps/node_modules/.package-lock.json

.PHONY: outside-tools

$(APPS): tests/apps/package-lock.json
	npm ci --prefix tests/apps --no-audit --no-fund

outside-tools:
	@$(NEED) native pkg-config qemu arm64 firefox nginx webkit bun

test-slow: outside-tools $(APPS)

hub = $(patsubst %,.cache/hub/%/.made,$1)

$(call hub,t5-small): .cache/generators/t5-small/expected.json
$(call hub,smollm2): .cache/cases/quantised/.made

.cache/hub/%/.made: tests/apps/hub.py .cache/python-torch/.made
	@HF_HOME="$${HF_HOME:-.cache/huggingface}" .cache/python-torch/bin/python -m tests.apps.hub $(@D)
	@touch $@

test-models: $(APPS) $(call hub,minilm t5-small smollm2 kokoro speech)
