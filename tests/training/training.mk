TASKS := .cache/training/.made

# Only its digits are wanted from mlxtend, so it comes without its dependencies.
$(TASKS): tests/training/tasks.py .cache/python-torch/.made
	@$(TORCH_PYTHON) -m pip install --quiet --disable-pip-version-check --upgrade --no-deps --target $(@D)/site mlxtend==0.25.0
	@PYTHONPATH=$(@D)/site HF_HOME="$${HF_HOME:-.cache/huggingface}" $(TORCH_PYTHON) -m tests.training.tasks $(@D)
	@touch $@

test-models: $(TASKS)
