.PHONY: test-docs

test: test-docs
test-docs: demo-site native browser ## the code samples in docs/
	$(NODE_TEST) tests/docs/*.test.mjs
