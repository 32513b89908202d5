#!/usr/bin/env bash
# Keeps a real server's answers as fixtures: capture.sh NAME ROOT_URL MODEL MODEL_WITH_TOOLS
# The context must be 4,096 tokens.
set -euo pipefail
out=$(dirname "$0")/../../fixtures/$1
mkdir -p "$out"
ask() { # file, root URL, model, user message, more fields
  curl -s "$2/v1/chat/completions" -H 'Content-Type: application/json' -w '%{http_code}' -o "$out/$1.txt" >"$out/status" -d @- <<JSON
{"model": "$3", "stream": true, "stream_options": {"include_usage": true}, "temperature": 0, "max_tokens": 40 ${5:-},
 "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "$4"}]}
JSON
  mv "$out/$1.txt" "$out/$1.$(cat "$out/status").txt"
  rm "$out/status"
}
tools=', "tools": [{"type": "function", "function": {"name": "memory_get", "description": "Recall a value.",
  "parameters": {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}}}]'
ask text "$2" "$3" "Name the capital of Norway."
ask call "$2" "$4" "Call memory_get with the key city." "$tools"
ask tagged-call "$2" "$4" "Call memory_get with the key city. Start with <tool_call>" "$tools"
ask no-tools "$2" "$3" "Say hi." "$tools"
ask unknown-model "$2" missing "Say hi."
ask overflow "$2" "$3" "$(printf 'word %.0s' $(seq 9000))"
