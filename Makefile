# `make run` and `make test` do all their own set-up, in .venv/.
PYTHON ?= $(shell for python in python3 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
MODEL ?= distilbert/distilbert-base-uncased-finetuned-sst-2-english
NAME ?= sentiment
REPOSITORY ?= model_repository
IMAGE ?= tritonpack
BAKE ?= yes
BIN := .venv/bin
TOOLS := .venv/tools
PIP := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
BUILT := $(REPOSITORY)/$(NAME)_v1_encode/1/manifest.json
# Any built model will do. Without one, MODEL is built.
SOME_MODEL := $(if $(wildcard $(REPOSITORY)/*_encode/1/manifest.json),.venv/base,$(BUILT))
# A mistyped REPOSITORY must not ship the default model.
SHIPPED := $(if $(or $(BUNDLES),$(and $(filter file,$(origin MODEL)),$(filter-out file,$(origin REPOSITORY)))),,$(SOME_MODEL))
BAKING := $(filter-out no 0 false,$(BAKE))
# Bundles take the repository's place.
SEALED := $(foreach bundle,$(BUNDLES),--bundle '$(bundle)')
IMAGES = $(BIN)/python scripts/images.py '$(IMAGE)' $(if $(BAKING),$(or $(SEALED),--bake '$(REPOSITORY)')) \
	$(if $(ENGINE),--engine '$(ENGINE)') $(if $(PLATFORMS),--platform '$(PLATFORMS)') \
	$(if $(BASE),--build-arg 'BASE=$(BASE)') $(IMAGE_ARGS)

# The programs that the tests of the chart, of deploy, of the images and of other CPUs run.
CONDA_PACKAGES := bubblewrap buildah=1.43 etcd=3.4 kubernetes-client=1.34 kubernetes-helm=4.2 kubernetes-server=1.34 \
	openssl traefik=3.7
CONDA_PROGRAMS := buildah bwrap etcd helm kube-apiserver kube-controller-manager kube-scheduler kubectl openssl traefik
DEBIAN_PACKAGES := mmdebstrap netavark prometheus qemu-user-static
APT := apt-get -qq -o Dir::State::Lists="$$PWD/lists" -o Dir::Cache="$$PWD/cache" -o APT::Sandbox::User=root

.PHONY: help install run serve loadtest image deploy e2e tools test lint bench bench-translation gpu-check arm-check

help:
	@echo 'install    make .venv/ (EXTRAS=torch adds PyTorch, for --verify and other architectures)'
	@echo 'run        build the default model, serve it, call it, load-test it and stop'
	@echo 'serve      serve REPOSITORY, building MODEL if it is empty (TARGETS=..., BUILD_ARGS=..., ARGS=...)'
	@echo 'loadtest   judge a running server against loadtest/sla.yaml (NAME=..., ARGS=...)'
	@echo 'image      build the server and load-test images (IMAGE=..., BUNDLES=..., BAKE=no; see docs/images.md)'
	@echo 'deploy     verify the models, push the images, and deploy them (IMAGE=REGISTRY/NAME, ARGS=...)'
	@echo 'e2e        deploy, promote a canary and roll back, on a kind cluster of its own (needs Docker and kind)'
	@echo 'tools      put the programs that some tests need in .venv/tools (needs micromamba and apt-get)'
	@echo 'test       run the tests (ARGS=...)'
	@echo 'lint       run ruff, mypy and import-linter'
	@echo 'bench      measure beside rival servers and libraries, for docs/performance.md (DATA=folder, ARGS=...)'
	@echo '           bench-translation does the same for translation'
	@echo 'gpu-check  build TensorRT plans, gate them and compare their speed, on a host with a GPU (ARGS=...)'
	@echo 'arm-check  resolve the install for aarch64, and check answers on emulated Arm CPUs (needs apt-get)'

$(BIN)/python:
	@test -n '$(PYTHON)' || { echo 'Python 3.11 or 3.12 is needed. Install one, or set PYTHON.' >&2; exit 2; }
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 2; }

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/with-%: .venv/base
	$(PIP) --editable '.[$*]'
	@touch $@

install: .venv/base $(addprefix .venv/with-,$(EXTRAS))

$(BUILT): | .venv/base
	$(BIN)/tritonpack build '$(MODEL)' --name '$(NAME)' --repository '$(REPOSITORY)' \
		$(addprefix --target ,$(TARGETS)) $(BUILD_ARGS)

run: $(BUILT)
	$(BIN)/python scripts/tour.py '$(NAME)' '$(REPOSITORY)'

serve: $(SOME_MODEL)
	exec $(BIN)/tritonpack serve --repository '$(REPOSITORY)' $(ARGS)

loadtest: .venv/base
	$(BIN)/tritonpack loadtest '$(NAME)' $(ARGS)

image: .venv/base $(if $(BAKING),$(SHIPPED))
	$(IMAGES) $(if $(filter-out no 0 false,$(PUSH)),--push)

ifeq ($(filter deploy,$(MAKECMDGOALS)) $(findstring /,$(IMAGE)),deploy )
$(error Say where the cluster can pull from: make deploy IMAGE=registry.example.com/team/tritonpack)
endif
deploy: $(if $(BUNDLES),.venv/base,.venv/with-torch) $(SHIPPED)
	$(if $(BUNDLES),,$(BIN)/python scripts/verify.py '$(REPOSITORY)' '$(MODEL)')
	images=$$($(IMAGES) --push) && set -- $$images && PATH="$$PATH:$$PWD/$(TOOLS)/bin" \
		exec $(BIN)/tritonpack deploy $(or $(SEALED),--repository '$(REPOSITORY)') \
		--image "$$1" --test-image "$$2" $(ARGS)

e2e: .venv/with-torch
	PATH="$$PWD/$(BIN):$$PATH:$$PWD/$(TOOLS)/bin" scripts/e2e.sh '$(MODEL)' $(if $(BASE),--build-arg 'BASE=$(BASE)')

$(TOOLS)/from-conda: Makefile
	micromamba create --yes --quiet --prefix "$$PWD/$(TOOLS)/conda" --override-channels -c conda-forge $(CONDA_PACKAGES)
	mkdir -p $(TOOLS)/bin && ln -sf $(addprefix ../conda/bin/,$(CONDA_PROGRAMS)) $(TOOLS)/bin
	@touch $@

# Unpacked and not installed, which needs no root and starts no service.
$(TOOLS)/from-debian: Makefile
	rm -rf $(TOOLS)/debian && mkdir -p $(addprefix $(TOOLS)/,bin debian/lists/partial debian/cache)
	cd $(TOOLS)/debian && $(APT) update && $(APT) download $(DEBIAN_PACKAGES) \
		&& for package in *.deb; do dpkg-deb --extract "$$package" . || exit; done && rm -r lists cache *.deb
	cd $(TOOLS)/bin && ln -sf ../debian/usr/bin/* ../debian/usr/lib/podman/netavark .
	@touch $@

tools: $(TOOLS)/from-conda $(TOOLS)/from-debian

test: .venv/with-torch .venv/with-dev
	@$(MAKE) --silent --keep-going tools || echo 'Not every tool was installed. Tests that lack theirs are skipped.'
	PATH="$$PWD/$(TOOLS)/bin:$$PATH" $(BIN)/python -m pytest $(ARGS)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-torch
	$(BIN)/python -m benchmarks.encoders $(if $(DATA),--data '$(DATA)') $(ARGS)

bench-translation: .venv/with-torch
	$(BIN)/python -m benchmarks.translation $(if $(DATA),--data '$(DATA)') $(ARGS)

gpu-check: .venv/with-torch .venv/with-tensorrt
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

arm-check: .venv/with-torch .venv/with-dev $(TOOLS)/from-debian
	PATH="$$PWD/$(BIN):$$PWD/$(TOOLS)/bin:$$PATH" scripts/arm_check.sh $(TOOLS)/arm64 -s $(ARGS)
