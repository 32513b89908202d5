#!/bin/sh
# Installs the programs that these checks need into the folder given. It needs micromamba and Go.
set -eu
mkdir -p "${1:?usage: setup.sh FOLDER}"
cd "$1"
micromamba create -y -q -p "$PWD/node" -c conda-forge nodejs=22 # the conformance suite crashes on Node 20
PATH="$PWD/node/bin:$PATH" npm install --prefix . --ignore-scripts --no-audit --no-fund \
	@modelcontextprotocol/conformance@0.2.0-alpha.12 \
	@modelcontextprotocol/server-everything@2026.8.31 \
	@modelcontextprotocol/server-filesystem@2026.8.31
sdk=github.com/modelcontextprotocol/go-sdk
GOBIN="$PWD/bin" go install $sdk/conformance/everything-server@v1.8.0 $sdk/examples/server/sse@v1.8.0
