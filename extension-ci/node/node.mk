# make bitcoind    print the path of BITCOIND or of the one on the PATH, or else build one, once
# make test-node   test `ufsecp index` and `ufsecp balance` through that node, on regtest

.PHONY: bitcoind test-node

bitcoind:
	@extension-ci/node/bitcoind.sh

test-node: bitcoind release venv
	extension-ci/packaging/apt-install.sh jq systemd
	.venv/bin/pytest extension-ci/node
