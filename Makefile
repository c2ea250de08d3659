PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
# The programs that tests and benchmarks compare Lateen with.
PEERS := tshark tcpreplay libdpdk-dev dpdk-dev openvswitch-switch-dpdk pkg-config \
	gcc clang nftables chromium curl iperf3 iputils-ping ethtool prometheus openssl systemd \
	nfdump tayga keepalived logrotate rsyslog etcd-server vde2 vdeplug meson gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
	containernetworking-plugins dnsmasq-base iproute2 kmod busybox-static qemu-system-x86 \
	$(if $(LATEEN_THOROUGH),qemu-system-arm qemu-user mmdebstrap buildah debootstrap)
# Those that Debian lacks.
CONDA_PEERS := grpcurl kubernetes-server kubernetes-client kubernetes-helm
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# Debian's packages are installed while Python's are, and mypy runs while tests wait.
MAKEFLAGS += --jobs=2 --output-sync=none

.PHONY: demo test suite test-all lint peers api manifests clean

demo: .venv/installed
	$(BIN)/lateen generate -o sample.pcap --packets 1M --flows 10k --replies 0.4 \
		--dst 203.0.113.80/32 --protocol tcp
	$(BIN)/lateen replay natlb sample.pcap -c examples/natlb.yaml --two-way -o out.pcap

test: lint suite

suite: .venv/installed-dev peers
	$(BIN)/pytest -n auto --dist loadfile

test-all:
	LATEEN_THOROUGH=1 $(MAKE) test

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	nice $(BIN)/mypy
	nice $(BIN)/lint-imports

peers: build/tools/bin/helm build/p4runtime-shell/installed
	@if ! command -v apt-get >/dev/null; then \
		echo "Tests that need these are skipped unless they are installed: $(PEERS)"; \
	elif ! dpkg -s $(PEERS) >/dev/null 2>&1; then \
		$(SUDO) apt-get update && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(PEERS); \
	fi

build/tools/bin/helm:
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(CURDIR)/build/tools -c conda-forge $(CONDA_PEERS); \
	else echo "Without micromamba, tests that need these are skipped unless they are installed: $(CONDA_PEERS)"; fi

# It needs an older protobuf than Lateen does.
build/p4runtime-shell/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile p4runtime-shell==0.0.6
	touch $@

API_OUT ?= .
api:
	$(BIN)/python -m grpc_tools.protoc -Icontrolplane/api=proto/lateen/v1 \
		--python_out=$(API_OUT) --pyi_out=$(API_OUT) \
		controlplane/api/control.proto controlplane/api/netmon.proto
	$(BIN)/python -m grpc_tools.protoc -Inf/nids/remote=proto/lateen/v1 \
		--python_out=$(API_OUT) --pyi_out=$(API_OUT) nf/nids/remote/detector.proto

MANIFESTS_OUT ?= packaging/kubernetes/lateen.yaml
manifests:
	PATH="$$PATH:build/tools/bin" helm template lateen packaging/helm --namespace lateen --include-crds \
		--set agent.image=lateen-agent:0.1.0 > $(MANIFESTS_OUT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Byte-compiled here, because some machines forbid Python to do it on first use.
.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q lateen dataplane nf controlplane testbed
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

clean:
	rm -rf .venv build *.egg-info sample.pcap out.pcap
