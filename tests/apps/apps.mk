# What the tests of packaging and of client libraries need.
.PHONY: outside-tools

outside-tools:
	@$(NEED) native pkg-config qemu firefox

test-slow: outside-tools
