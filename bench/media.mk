.PHONY: bench-media

bench-media: build browser ## time a 720p frame to a drawn mask on WebGPU; needs a real GPU
	@node bench/media.mjs $(ARGS)
