MODEL_FUZZERS := reader run tiles compiler train shaders
FUZZERS ?= $(MODEL_FUZZERS) checkpoint adapter context
FUZZ_SECONDS ?= 900
SEEDS := .cache/fuzz/seeds
SEED_SUITES := onnx storage values classical faults graphs differential contrib

JAZZER := tests/fuzz/npy/node_modules
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=30 -print_final_stats=1

.PHONY: fuzz fuzz-npy test-fuzz

$(SEEDS)/.made: tests/fuzz/seeds.py $(call suites,$(SEED_SUITES))
	@$(PYTHON) -m tests.fuzz.seeds $(@D) $(addprefix $(CASES)/,$(SEED_SUITES))
	@touch $@

test: test-fuzz
test-fuzz: test-c $(SEEDS)/.made
	@build/sanitize/seeded-run 3000 $(SEEDS)/*.onnx
	@build/sanitize/seeded-reader 3000 $(SEEDS)/*.onnx
	@for target in tiles compiler train shaders; do build/sanitize/seeded-$$target 500 $(SEEDS)/*.onnx || exit; done
	@build/sanitize/seeded-context 500 /dev/null
	@build/sanitize/seeded-checkpoint 3000 /dev/null
	@build/sanitize/seeded-adapter 300 /dev/null

fuzz: $(addprefix fuzz-,$(FUZZERS)) ## each of FUZZERS for FUZZ_SECONDS, under libFuzzer

fuzz-%: $(SEEDS)/.made
	@$(NEED) native cmocka libfuzzer
	@$(call configure,fuzz,-DCMAKE_C_COMPILER=$(call llvm_tool,clang) -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link \
		-DDUNLIN_SANITIZE=ON -DDUNLIN_TESTS=ON -DDUNLIN_FUZZ=ON)
	@$(call compile,fuzz,$@)
	@mkdir -p .cache/fuzz/$*
	CMOCKA_TEST_ABORT=1 build/fuzz/$@ $(FUZZ_OPTIONS) -artifact_prefix=.cache/fuzz/$*- .cache/fuzz/$* \
		$(if $(filter $(MODEL_FUZZERS),$*),$(SEEDS)) $(if $(filter train,$*),tests/training/exported)

$(JAZZER)/.package-lock.json: tests/fuzz/npy/package-lock.json
	npm ci --prefix $(<D) --no-audit --no-fund

# That reader is TypeScript, and Jazzer.js is libFuzzer for Node.
fuzz-npy: node_modules/.package-lock.json $(JAZZER)/.package-lock.json ## the same for .npy; on Linux it needs glibc 2.38
	@$(BIN)/esbuild tests/fuzz/npy/target.mjs --bundle --platform=node --log-level=warning --outfile=build/fuzz-npy.cjs
	@node tests/fuzz/npy/seeds.mjs .cache/fuzz/npy
	$(JAZZER)/.bin/jazzer build/fuzz-npy.cjs --sync .cache/fuzz/npy -- $(FUZZ_OPTIONS) -artifact_prefix=.cache/fuzz/npy-
