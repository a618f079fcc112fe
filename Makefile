PYTHON ?= python3
BIN = .venv/bin
LAB = _lab
export PATH := $(CURDIR)/.venv/bin:$(PATH)
EXPORTED = find empulse_nb -name '*.py' | sort | xargs cksum
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo exported test quick test-oldest test-newest lab export course grade docs bench

demo: .venv/has-core  ## Train on real data and print the money saved
	$(BIN)/python -m empulse_nb

exported: .venv/has-dev  ## Fail if exporting the notebooks changes the package
	@before=$$($(EXPORTED)); $(MAKE) -s export; [ "$$before" = "$$($(EXPORTED))" ] || \
		{ echo "Exporting the notebooks changed empulse_nb/. Edit notebooks only, run 'make export' and commit."; exit 1; }

test: exported  ## Run every check
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy empulse_nb
	XDG_CACHE_HOME=$$(mktemp -d) $(ONE_THREAD) $(BIN)/nbdev_test
	$(ONE_THREAD) $(BIN)/pytest -q -n auto

quick: .venv/has-dev  ## Run the tests that join the parts, in well under a minute
	$(ONE_THREAD) $(BIN)/pytest -q -n auto -m quick

test-newest:  ## Run pytest on the newest scikit-learn, even where an extra holds it back. Needs the newest Python
	$(PYTHON) -m venv .venv/newest
	.venv/newest/bin/pip install -q -e ".[dev]"
	.venv/newest/bin/pip install -q --upgrade --no-deps scikit-learn
	$(ONE_THREAD) .venv/newest/bin/pytest -q -n auto

test-oldest:  ## Run pytest with every requirement at its lower bound
	$(PYTHON) -m venv .venv/oldest
	sed -n 's/^ *\([a-z-]*\)\(\[.*\]\)\{0,1\}>=/\1==/p' settings.ini > .venv/oldest/bounds.txt
	.venv/oldest/bin/pip install -q -c .venv/oldest/bounds.txt -e ".[dev]"
	$(ONE_THREAD) .venv/oldest/bin/pytest -q -n auto

lab: .venv/has-lab  ## Open a student's copy of the book in JupyterLab, at the tutorials
	$(BIN)/python -m course.book "$(LAB)"
	$(BIN)/jupyter lab --ServerApp.root_dir="$(LAB)" --LabApp.default_url=/lab/tree/tutorials $(LAB_OPTIONS)

export: .venv/has-dev  ## Write the package from the notebooks
	$(BIN)/nbdev_export
	$(BIN)/ruff format -q empulse_nb

course: .venv/has-dev  ## Build the teacher's kit in _course/
	$(BIN)/python -m course

grade: .venv/has-dev  ## Grade the folder SUBMISSIONS, which holds one folder of notebooks for each student
	$(BIN)/python -m course.grade "$(SUBMISSIONS)"

docs: course  ## Build README.md and the site in _docs/
	$(BIN)/python -m website

bench: .venv/has-dev  ## Time everything beside empulse, and rewrite the book's tables of figures
	$(BIN)/pip install -q empulse==0.13.1
	$(BIN)/python -m benchmarks --write

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/has-%: settings.ini setup.py | .venv/bin/python
	$(BIN)/pip install -q -e ".$(if $(filter core,$*),,[$*])"
	touch $@
