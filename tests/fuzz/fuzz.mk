FUZZERS ?= reader run checkpoint
FUZZ_SECONDS ?= 900
SEEDS := .cache/fuzz/seeds
SEED_SUITES := onnx storage faults graphs differential contrib

.PHONY: fuzz test-fuzz

$(SEEDS)/.made: tests/fuzz/seeds.py $(call suites,$(SEED_SUITES))
	@$(PYTHON) -m tests.fuzz.seeds $(@D) $(addprefix $(CASES)/,$(SEED_SUITES))
	@touch $@

test: test-fuzz
test-fuzz: test-c $(SEEDS)/.made
	@build/sanitize/seeded-run 3000 $(SEEDS)/*.onnx
	@build/sanitize/seeded-reader 3000 $(SEEDS)/*.onnx
	@build/sanitize/seeded-checkpoint 3000 /dev/null

fuzz: $(SEEDS)/.made ## each of FUZZERS for FUZZ_SECONDS, under libFuzzer
	@$(NEED) native cmocka libfuzzer
	@$(call configure,fuzz,-DCMAKE_C_COMPILER=$(call llvm_tool,clang) -DCMAKE_C_FLAGS=-fsanitize=fuzzer-no-link \
		-DDUNLIN_SANITIZE=ON -DDUNLIN_TESTS=ON -DDUNLIN_FUZZ=ON)
	@$(call compile,fuzz,$(addprefix fuzz-,$(FUZZERS)))
	@set -e; for name in $(FUZZERS); do \
		mkdir -p .cache/fuzz/$$name; \
		case $$name in reader|run) seeds=$(SEEDS);; *) seeds=;; esac; \
		CMOCKA_TEST_ABORT=1 build/fuzz/fuzz-$$name -max_total_time=$(FUZZ_SECONDS) -max_len=16384 -timeout=30 \
			-print_final_stats=1 -artifact_prefix=.cache/fuzz/$$name- .cache/fuzz/$$name $$seeds; \
	done
