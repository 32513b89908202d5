#!/usr/bin/env bash
# Installs real model servers, a model and two other agents under DIR. It needs micromamba, and about 9 GB.
# Usage: setup.sh DIR [HUGGING_FACE_MODEL]
# Then:  OLLAMA_MODELS=DIR/models DIR/ollama/bin/ollama serve      (the model is called "small")
#        DIR/llama/bin/llama-server -m DIR/small.gguf -c 4096 --jinja
set -euo pipefail
mkdir -p "$1/weights"
cd "$1"
model=${2:-HuggingFaceTB/SmolLM2-1.7B-Instruct}

# Apart, because each ships its own libggml, and Ollama crashes on the other's.
[ -d llama ] || micromamba create -q -y -p "$PWD/llama" -c conda-forge 'llama.cpp=*=cpu*'
[ -d ollama ] || micromamba create -q -y -p "$PWD/ollama" -c conda-forge 'ollama=*=cpu*'
[ -d agents ] || /usr/bin/python3 -m venv agents
agents/bin/pip install -q 'smolagents[openai]==1.26.0' mini-swe-agent==2.4.6

for file in config.json generation_config.json tokenizer.json tokenizer_config.json model.safetensors; do
  [ -f "weights/$file" ] || curl -fsSL -o "weights/$file" "https://huggingface.co/$model/resolve/main/$file"
done

# Ollama turns safetensors into a GGUF file, which llama-server reads too.
export OLLAMA_MODELS=$PWD/models OLLAMA_HOST=127.0.0.1:11599 OLLAMA_NO_CLOUD=1
ollama/bin/ollama serve >ollama.log 2>&1 &
trap 'kill $!' EXIT
curl -fs --retry 30 --retry-connrefused --retry-delay 1 -o /dev/null "http://$OLLAMA_HOST"
echo "FROM ." >weights/Modelfile
ollama/bin/ollama create small -q q8_0 -f weights/Modelfile
ln -sf "$(ollama/bin/ollama show --modelfile small | awk '/^FROM/ {print $2}')" small.gguf
