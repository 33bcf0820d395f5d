# What the tests of packaging and of client libraries need. Their npm packages are large, so they are locked apart.
APPS := tests/apps/node_modules/.package-lock.json

.PHONY: outside-tools

$(APPS): tests/apps/package-lock.json
	npm ci --prefix tests/apps --no-audit --no-fund

outside-tools:
	@$(NEED) native pkg-config qemu firefox

test-slow: outside-tools $(APPS)
