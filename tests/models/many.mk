# tests/models/many.test.mjs opens the benchmark's CLIP.
test-models: $(WORKLOADS)
