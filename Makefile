PYTHON ?= python3
BIN := .venv/bin
# Pinned for development only. The package itself accepts a wide range of torch versions.
TORCH := torch==2.13.0

.PHONY: demo test sweep wheel-check lowest bench cards tokenizers

demo: .venv/train
	$(BIN)/hf-textcorpora demo

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2

sweep: .venv/vocabularies
	SWEEP=1 $(BIN)/pytest -q -n 2 tests/jobs/test_sweep.py tests/tokenization/test_engines.py

wheel-check:
	PYTHON=$(PYTHON) TORCH=$(TORCH) bash .ci/check-install wheel

lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install -q uv
	.venv-lowest/bin/uv pip install -q --python .venv-lowest $$(grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | grep -v hatchling | tr -d '"' | sed 's/>=/==/') -e ".[dev]"
	.venv-lowest/bin/pytest -q -n 2

bench: .venv/bench
	PEERS_PYTHON=$(CURDIR)/.venv-peers/bin/python TOKENIZERS_ONE_PYTHON=$(CURDIR)/.venv-tokenizers-1/bin/python $(BIN)/python benchmarks/run.py $(ONLY)

cards: .venv/train
	$(BIN)/python -m hf_textcorpora.publishing.cards

tokenizers: .venv/train
	$(BIN)/python -m hf_textcorpora.tokenization.recipes

.venv/train: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(TORCH) -e ".[train]"
	touch $@

.venv/dev: .venv/train
	$(BIN)/pip install -q -e ".[lora,xlsx,jax,spark,dev]"
	touch $@

# Only the vocabulary files are wanted. If it could import mistral-common, transformers would load other tokenizers.
.venv/vocabularies: .venv/dev
	$(BIN)/pip install -q --no-deps --upgrade --target $@ mistral-common==1.13.1 llama-models==0.3.0
	touch $@

# transformers cannot be installed beside tokenizers 1.0, so that peer has an environment of its own. The others share one.
.venv/bench: .venv/vocabularies
	$(PYTHON) -m venv .venv-tokenizers-1
	.venv-tokenizers-1/bin/pip install -q "tokenizers>=1.0,<2" numpy pyarrow
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q $(TORCH) litdata grain rensa "datatrove[processing]" "tokenizers<1" orjson spacy
	touch $@
