# Builds of the C tests that look for more than wrong answers.
.PHONY: test-races coverage

test-all: test-races
test-races: cases ## the threads under ThreadSanitizer
	@$(NEED) native cmocka
	@$(call configure,races,-DDUNLIN_SIMD=$(SIMD) -DDUNLIN_TESTS=ON "-DCMAKE_C_FLAGS=-g -fsanitize=thread -DDN_CHECKS_RACES")
	@$(call compile,races,test_threads dunlin-cases plant-race)
	build/races/plant-race vload 2>&1 | grep -q 'data race'
	build/races/plant-race used-lane 2>&1 | grep -q 'data race'
	build/races/plant-race unused-lane
	build/races/test_threads
	build/races/dunlin-cases -i -t 3 -k tests/conformance/known-failures.txt $(addprefix $(CASES)/,faults graphs contrib)

coverage: cases browser vulkan build/relay-player.mjs ## the share of the lines in src/ that the native tests reach
	@$(NEED) native cmocka libfuzzer
	@$(call configure,coverage,-DCMAKE_C_COMPILER=$(call llvm_tool,clang) -DDUNLIN_SIMD=$(SIMD) -DDUNLIN_TESTS=ON \
		"-DCMAKE_C_FLAGS=-fprofile-instr-generate -fcoverage-mapping")
	@$(call compile,coverage)
	@rm -rf build/coverage/counts
	@export LLVM_PROFILE_FILE="$(CURDIR)/build/coverage/counts/%m.profraw"; \
		ctest --test-dir build/coverage --parallel $(JOBS) --output-on-failure >/dev/null && \
		build/coverage/dunlin-cases -i -k tests/conformance/known-failures.txt $(addprefix $(CASES)/,$(SUITES)) && \
		build/coverage/dunlin-cases -i -c -k tests/conformance/known-failures.txt $(CASES)/graphs && \
		node tests/gpu/run.mjs --folder build/coverage --share 1/15 && \
		node tests/gpu/run.mjs --folder build/coverage --share 1/30 --webgl
	@$(call llvm_tool,llvm-profdata) merge build/coverage/counts/*.profraw -o build/coverage/all.profdata
	@$(call llvm_tool,llvm-cov) report --instr-profile build/coverage/all.profdata --show-region-summary=false \
		--show-branch-summary=false build/coverage/dunlin-cases $$(printf -- '--object %s ' build/coverage/test_*) --sources src
