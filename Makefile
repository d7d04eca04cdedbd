PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lab

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# The example does not fit, which is exit status 1.
demo: .venv/installed
	$(BIN)/podfit check --example gpu-cluster || [ $$? -eq 1 ]
	@echo
	$(BIN)/podfit lift --example gpu-cluster
	@echo
	$(BIN)/podfit report --example gpu-cluster --output podfit-report.html >/dev/null || [ $$? -eq 1 ]

lab: .venv/installed
	$(BIN)/podfit lab notebooks

# Many tests start Python. Compiling first saves each of them the work, where Python may not write bytecode.
test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m compileall -q toolkit
	$(BIN)/pytest -n 2 --dist worksteal

.PHONY: control-plane conformance

control-plane: .control-plane/bin/kube-scheduler .control-plane/bin/helm

.control-plane/bin/helm: | .control-plane/bin/kube-scheduler
	micromamba install --yes --quiet --prefix "$(CURDIR)/.control-plane" --override-channels --channel conda-forge \
		--freeze-installed kubernetes-helm=4

.control-plane/bin/kube-scheduler:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.control-plane" --override-channels --channel conda-forge \
		kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4

SEEDS ?= 300
FIRST_SEED ?= 1000

conformance: .venv/installed control-plane
	$(BIN)/python -m tests.conformance.run table
	$(BIN)/python -m tests.conformance.run compare --seeds $(SEEDS) --first $(FIRST_SEED)

.PHONY: twins

twins: .venv/installed
	PODFIT_SEEDS=1000 $(BIN)/pytest -n 2 $(foreach question,consolidate evictions headroom \
		taints_to_break taints_to_reserve,tests/questions/test_$(question)_against_brute_force.py)

.PHONY: conformance-profiles profiles-twins

profiles-twins: .venv/installed
	PODFIT_SEEDS=2500 $(BIN)/pytest tests/rules/test_questions_with_profiles.py

conformance-profiles: .venv/installed control-plane
	$(BIN)/python -m tests.conformance.run profiles --seeds $(SEEDS) --first $(FIRST_SEED)

.PHONY: conformance-scores

conformance-scores: .venv/installed control-plane
	$(BIN)/python -m tests.conformance.scores --first $(FIRST_SEED)

.PHONY: conformance-disruptions

DISRUPTION_SEEDS ?= 200

conformance-disruptions: .venv/installed control-plane
	$(BIN)/python -m tests.conformance.disruptions --first $(FIRST_SEED) --seeds $(DISRUPTION_SEEDS)

.PHONY: conformance-commands

COMMAND_SEEDS ?= 10

conformance-commands: .venv/installed control-plane
	$(BIN)/python -m tests.cluster.compare_commands --first $(FIRST_SEED) --seeds $(COMMAND_SEEDS)

.PHONY: conformance-rollouts

ROLLOUT_SEEDS ?= 200

conformance-rollouts: .venv/installed control-plane
	$(BIN)/python -m tests.rollouts.live --first $(FIRST_SEED) --seeds $(ROLLOUT_SEEDS)

.PHONY: room-twins conformance-room

ROOM_SEEDS ?= 30

room-twins: .venv/installed
	PODFIT_FIRST_SEED=$(FIRST_SEED) PODFIT_SEEDS=$(SEEDS) $(BIN)/pytest tests/questions/test_make_room_against_brute_force.py

conformance-room: .venv/installed control-plane
	PODFIT_FIRST_SEED=$(FIRST_SEED) PODFIT_SEEDS=$(ROOM_SEEDS) $(BIN)/pytest tests/questions/test_make_room_live.py

.PHONY: drain-plan-twins

drain-plan-twins: .venv/installed
	PODFIT_FIRST_SEED=$(FIRST_SEED) PODFIT_SEEDS=$(SEEDS) $(BIN)/pytest tests/drain_plans/test_against_twin.py

.PHONY: bench

bench: .venv/installed control-plane
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m tests.benchmarks.run $(SECTIONS)

.PHONY: schema

# Read the diff: a new field that can change where a pod fits belongs in _UNMODELLED of read/fields.py.
schema: .venv/installed
	$(BIN)/python -m tests.read.make_schema

.PHONY: map-image

map-image: .venv/installed
	$(BIN)/python docs/images/draw_map.py
