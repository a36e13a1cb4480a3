PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
OUT ?= bench.json
BIN := $(VENV)/bin

.PHONY: demo test bench results recipes augmentation schemes install

demo: install
	$(BIN)/python main.py --config=configs/demo.py

test: $(VENV)/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/shellcheck launch/*.sh tests/stand_ins/* .ci/run
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: $(VENV)/.bench-tools
	$(BIN)/python -m benchmarks.cpu --out $(OUT) --only $(ONLY)

# These run only the cells that docs/results.csv lacks, and then rewrite the tables in docs/.
SWEEP := $(BIN)/python -m launch.sweep --record docs/results.csv --out workdirs/results
SPLITS := --vary data.split 1 2 3
PARAPHRASER := --vary augment.paraphraser workdirs/paraphraser/model
PROTOCOL := configs/snips_paraphrase.py configs/atis_paraphrase.py $(PARAPHRASER)
ADAPTERS := --vary train.rank 16 --vary train.learning_rate 1e-3 --vary train.batch_size 8 \
	--vary train.epochs 10

results: install
	$(SWEEP) configs/conll_5shot.py --vary data.k 5 10 20 50 $(SPLITS) --into docs/results.md conll
	$(SWEEP) configs/conll_5shot_no_oada.py configs/conll_5shot_t5.py configs/mit_movie_5shot.py \
		configs/genia_5shot.py $(SPLITS) --into docs/results.md others

RECIPE_CORPORA := conll2003 mit_movie snips wnut17
recipes: $(VENV)/.bench-tools
	$(SWEEP) configs/recipe_balanced.py --vary data.corpus $(RECIPE_CORPORA) $(SPLITS) \
		--vary data.evaluate_size 700 --into docs/recipes.md balanced
	$(SWEEP) configs/recipe_balanced.py --vary data.corpus genia --vary data.evaluate_size 300
	$(SWEEP) configs/recipe_fast.py --vary data.corpus $(RECIPE_CORPORA) \
		--vary data.evaluate_size 700 --into docs/recipes.md fast
	$(SWEEP) configs/recipe_best.py --vary data.corpus conll2003 mit_movie \
		--vary data.k 5 50 10 20 $(SPLITS) --vary data.evaluate_size 700 --into docs/recipes.md best
	$(BIN)/python -m benchmarks.roberta_tagger $(RECIPE_CORPORA) --size 700

# A cell that is not in the record needs the paraphraser of configs/paws_paraphraser_small.py.
augmentation: install
	$(SWEEP) $(PROTOCOL) --vary augment.copies 0 1 2 --into docs/augmentation.md protocol
	$(SWEEP) $(PROTOCOL) $(ADAPTERS) --vary augment.filter True False --into docs/augmentation.md filter
	$(SWEEP) configs/conll_5shot_paper.py $(PARAPHRASER) $(SPLITS) --vary data.evaluate_on dev \
		--vary data.evaluate_size 400 --vary train.steps 64 --vary oada.assignment hungarian \
		--vary augment.methods '' tokens entities paraphrase melm entda \
		--into docs/augmentation.md augmenters
	$(SWEEP) configs/conll_10percent.py --vary oada.augmentation False \
		--vary augment.methods '' tokens entities melm entda
	$(SWEEP) configs/conll_10percent.py --vary oada.augmentation True --vary augment.methods '' entda

SCHEMES := configs/conll_5shot_pointer.py configs/conll_5shot_unilm.py configs/conll_5shot_slots.py
schemes: install
	$(SWEEP) $(SCHEMES) --vary data.evaluate_size 700 \
		--vary oada.augmentation True False $(SPLITS) --into docs/schemes.md conll
	$(SWEEP) $(SCHEMES) --vary data.evaluate_size 300 --vary data.corpus mit_movie genia \
		--into docs/schemes.md others
	$(SWEEP) configs/mit_movie_icl.py --vary data.evaluate_size 50 --vary data.k 1 2 3 \
		--vary model.backbone google/flan-t5-small google/flan-t5-base \
		--vary oada.augmentation False True --into docs/in-context.md icl

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

$(VENV)/.test-tools: $(VENV)/.installed requirements-test.txt
	$(BIN)/pip install --quiet -r requirements-test.txt
	touch $@

$(VENV)/.bench-tools: $(VENV)/.installed requirements-bench.txt
	$(BIN)/pip install --quiet -r requirements-bench.txt
	touch $@
