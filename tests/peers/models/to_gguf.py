"""Turns SmolLM3's published weights into a GGUF file, which Ollama cannot do for it: to_gguf.py FOLDER OUT."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

gguf, numpy = import_module("gguf"), import_module("numpy")


def tensors(path: Path) -> Iterator[tuple[str, Any]]:
    """A safetensors file is a length, that much JSON, and data. Here that is bfloat16: the top half of a float32."""
    data = numpy.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            halves = data[start:][slice(*entry["data_offsets"])].view("<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def add_weights(out: Any, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for path in sorted(folder.glob("*.safetensors")):
        for name, values in tensors(path):
            if heads := rotated.get(name.split(".")[-2]):  # llama.cpp wants each rotated pair of rows side by side
                values = values.reshape(heads, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            out.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values.astype("<f2") if values.ndim > 1 else values)


def add_vocabulary(out: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"], gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smaug-bpe")
    out.add_token_list([tokens[number][0] for number in sorted(tokens)])
    out.add_token_types([tokens[number][1] for number in sorted(tokens)])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(out)


def main(folder: Path, path: str) -> None:
    config, out = json.loads((folder / "config.json").read_bytes()), gguf.GGUFWriter(path, "smollm3")
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_vocabulary(out, folder)
    add_weights(out, folder, config)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
