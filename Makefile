.PHONY: build build-tests run smoke test test-embeddings faults soak fuzz lint bench install dist check-install

# Variables from the command line reach the scripts as they were typed: make must not expand a $ in a prompt.
override PROMPT := $(value PROMPT)
override DIR := $(value DIR)
export PROMPT DIR

build:
	cargo build --workspace --locked

# The programs are built together with the tests, or Cargo would compile each library twice with different features.
build-tests:
	cargo build --workspace --locked --bins --tests

# make run PROMPT="fix the failing test" DIR=path/to/project
run:
	@scripts/run

# The real starter model fixes a failing test in three small projects.
smoke:
	@scripts/smoke

# make test ONLY=crashes
test: build-tests
	tests/interop/install.sh
	tests/agents/install.sh
	tests/e2e/page/install.sh
	scripts/provide tmux socat jq curl nvim gh git-lfs uv poetry pnpm:pnpm=10 yarn:yarn=1 go:go-nocgo
	PATH="$$PATH:$(CURDIR)/target/tools/bin" cargo test --workspace --locked --no-fail-fast -- $(ONLY)

# The built-in embedding model is not part of a default build, so it has a build and a test run of its own.
WITH_EMBEDDINGS := --workspace --locked --features agentd/embeddings,agentd-tests/embeddings --test e2e
test-embeddings:
	cargo build $(WITH_EMBEDDINGS) --bins
	cargo test $(WITH_EMBEDDINGS) -- index::embeddings

# make faults KILLS=1000 SEED=7
faults: build-tests
	tests/interop/install.sh
	FAULT_KILLS=$(or $(KILLS),1000) E2E_SEED=$(SEED) cargo test --workspace --locked --test e2e -- --nocapture faults::nothing_is_lost

# make soak MINUTES=30
soak: build-tests
	tests/interop/install.sh
	SOAK_MINUTES=$(or $(MINUTES),30) E2E_SEED=$(SEED) cargo test --workspace --locked --test e2e -- --nocapture faults::soak::memory

# make fuzz MINUTES=3 SEED=7 ONLY=rules
fuzz: build-tests
	FUZZ_SECONDS=$$((60 * $(or $(MINUTES),3))) FUZZ_SEED=$(or $(SEED),$$(date +%s)) \
		cargo test --workspace --locked --lib --no-fail-fast -- --nocapture --test-threads 1 fuzzing::fuzz_$(ONLY)

lint:
	cargo fmt --all --check
	cargo clippy --workspace --locked --all-targets -- --deny warnings
	scripts/lint

# make bench ARGS="--peers agentd --only latency"
bench:
	cargo build --workspace --locked --release --bins --examples
	tests/bench/run $(ARGS)

install:
	cargo install --locked --path daemon
	cargo install --locked --path client-cli

# make dist PROFILE=dev
dist:
	@scripts/dist

# make check-install PROFILE=dev ONLY="git archive"
check-install:
	@scripts/check-install
