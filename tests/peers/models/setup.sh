#!/usr/bin/env bash
# Installs real model servers, SmolLM3-3B and two other agents under DIR. It needs micromamba, and about 20 GB.
# Usage: setup.sh DIR
# Then:  OLLAMA_MODELS=DIR/models DIR/ollama/bin/ollama serve      (the model is called "small")
#        DIR/llama/bin/llama-server -m DIR/small.gguf -c 4096 --jinja
set -euo pipefail
here=$(realpath "$(dirname "$0")")
mkdir -p "$1/weights"
cd "$1"

# Apart, because each ships its own libggml, and Ollama crashes on the other's.
[ -d llama ] || micromamba create -q -y -p "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'
[ -d ollama ] || micromamba create -q -y -p "$PWD/ollama" -c conda-forge 'ollama=*=cpu*'
[ -d agents ] || /usr/bin/python3 -m venv agents
agents/bin/pip install -q 'smolagents[openai]==1.26.0' mini-swe-agent==2.4.6 gguf==0.19.0

for file in config.json tokenizer.json tokenizer_config.json chat_template.jinja model-0000{1,2}-of-00002.safetensors; do
  [ -f "weights/$file" ] || curl -fsSL --remove-on-error -o "weights/$file" "https://huggingface.co/HuggingFaceTB/SmolLM3-3B/resolve/main/$file"
done
agents/bin/python -B "$here/to_gguf.py" weights whole.gguf
llama/bin/llama-quantize whole.gguf small.gguf Q4_K_M >quantize.log 2>&1
rm whole.gguf

export OLLAMA_MODELS=$PWD/models OLLAMA_HOST=127.0.0.1:11599 OLLAMA_NO_CLOUD=1
ollama/bin/ollama serve >ollama.log 2>&1 &
trap 'kill $!' EXIT
curl -fs --retry 30 --retry-connrefused --retry-delay 1 -o /dev/null "http://$OLLAMA_HOST"
cp "$here/smollm3.modelfile" weights/Modelfile
ollama/bin/ollama create small -f weights/Modelfile
