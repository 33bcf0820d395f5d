TASKS := .cache/training/.made

# Only its digits are wanted from mlxtend, so it comes without its dependencies.
$(TASKS): tests/training/tasks.py .cache/python-torch/.made
	@$(TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --no-deps --target $(@D)/site mlxtend==0.25.0
	@PYTHONPATH=$(@D)/site HF_HOME="$${HF_HOME:-.cache/huggingface}" $(TORCH_PYTHON) -m tests.training.tasks $(@D)
	@touch $@

FROM_SCRATCH := .cache/training/digits/reference.json

$(FROM_SCRATCH): tests/training/from_scratch.py $(TASKS)
	@PYTHONPATH=.cache/training/site $(TORCH_PYTHON) -m tests.training.from_scratch $(@D)

TRAINING_EXPORTS := .cache/training-exports/.made

$(TRAINING_EXPORTS): $(addprefix tests/training/,exports.py architectures.py pitfalls.py) .cache/python-torch/.made
	@rm -rf $(@D)
	@$(TORCH_PYTHON) -m tests.training.exports $(@D)
	@touch $@

test-models: $(TASKS) $(FROM_SCRATCH) $(TRAINING_EXPORTS)
