# The front door. Each target gets the tools that it needs; `make help` lists the targets.
.DEFAULT_GOAL := build
.NOTPARALLEL:
MAKEFLAGS += --no-print-directory

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# The native instruction set: auto, avx512, avx2, neon or scalar.
SIMD ?= auto
# The builds to make: `js` is the scalar one as JavaScript, and `compiler` the command. Name one for a quicker turn.
WASM ?= simd simd-threads relaxed relaxed-threads scalar js compiler
PORT ?= 8080

NEED := scripts/need.sh
BIN := node_modules/.bin
NODE_TEST := node --test --test-concurrency=1 --test-reporter=spec
C_FILES = $(shell find include src tools tests bench examples -name node_modules -prune -o -name '*.[ch]' -print 2>/dev/null)
llvm_tool = "$$(command -v $1-19 || echo "$$(brew --prefix llvm@19)/bin/$1")"
TIDY = $(call llvm_tool,clang-tidy) --quiet --extra-arg-before=-fno-caret-diagnostics

# Lets checkouts in different folders share compiled objects.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# $(call configure,folder,options) and $(call compile,folder,targets)
configure = cmake -S . -B build/$1 $(if $(shell command -v ninja),-G Ninja) --log-level=WARNING --no-warn-unused-cli $2 >/dev/null
configure_wasm = $(call configure,wasm,--toolchain cmake/wasm-toolchain.cmake)
compile = MAKEFLAGS=-s cmake --build build/$1 --parallel $(JOBS) $(if $2,--target $2)

.PHONY: help build wasm native docs demo demo-site browser test test-c test-node test-browser test-slow test-all lint format clean

help:
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{ printf "  %-21s%s\n", $$1, $$2 }'

node_modules/.package-lock.json: package-lock.json
	@$(NEED) node
	npm ci --no-audit --no-fund

wasm:
	@$(NEED) wasm node
	@$(configure_wasm)
	@$(call compile,wasm,$(addprefix dunlin-,$(WASM)))

build: node_modules/.package-lock.json wasm ## the npm package, in dist/
	@node scripts/bundle.mjs $(WASM)

native: ## libdunlin and dunlin-run, in build/native/
	@$(NEED) native
	@$(call configure,native,-DDUNLIN_SIMD=$(SIMD))
	@$(call compile,native)

docs: native node_modules/.package-lock.json .cache/python/.made ## bring the list in docs/operators.md up to date
	$(PYTHON) tools/peer_operators.py > build/peer-operators.txt
	mv build/peer-operators.txt tools/
	build/native/list-operators tools/peer-operators.txt < docs/operators.md > build/operators.md
	mv build/operators.md docs/operators.md

demo-site: build
	@rm -rf build/site
	@node dist/cli/main.mjs compile examples/demo/mnist.onnx --out build/site --name 'A compiled site' --weights int8 \
		--labels examples/demo/labels.txt --softmax --paper dark --sample examples/demo/seven.svg >/dev/null

demo: demo-site ## serve the gallery of examples on localhost
	@node scripts/demo.mjs $(PORT)

browser: node_modules/.package-lock.json
	@$(NEED) browser

test: test-c test-node test-browser ## the C core under sanitizers, and the package in Node and Chromium

test-c:
	@$(NEED) native cmocka
	@$(call configure,sanitize,-DDUNLIN_SIMD=$(SIMD) -DDUNLIN_SANITIZE=ON -DDUNLIN_TESTS=ON)
	@$(call compile,sanitize)
	ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure --no-tests=error

test-node: build native
	$(NODE_TEST) tests/node/*.test.mjs

test-browser: demo-site browser
	$(NODE_TEST) tests/browser/*.test.mjs

test-slow: build browser
	$(NODE_TEST) tests/slow/*.test.mjs

test-all: export DUNLIN_EFFORT ?= 10
test-all: test test-slow ## all that, and the slow tests

lint: node_modules/.package-lock.json ## check formatting, lint and types
	@$(NEED) native wasm cmocka clang-tools ruff
	@$(call llvm_tool,clang-format) --dry-run --Werror $(C_FILES)
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc --noEmit
	$(BIN)/tsc --project tsconfig.scripts.json
	.cache/ruff/bin/ruff check
	.cache/ruff/bin/ruff format --check
	@$(call configure,lint,-DDUNLIN_SIMD=$(SIMD) -DDUNLIN_TESTS=ON)
	@echo $(filter-out src/wasm/% %.h,$(C_FILES)) | xargs -n 1 -P $(JOBS) $(TIDY) -p build/lint
	@$(configure_wasm)
	@$(TIDY) -p build/wasm src/wasm/*.c

format: node_modules/.package-lock.json ## format every source file
	@$(NEED) clang-tools ruff
	@$(call llvm_tool,clang-format) -i $(C_FILES)
	$(BIN)/biome check --write
	.cache/ruff/bin/ruff format

clean: ## remove build/ and dist/
	rm -rf build dist

include $(wildcard bench/*.mk tests/*.mk tests/*/*.mk)
