"""A folder in the layout of Google's ByT5 repositories, with random weights."""

import json

import numpy as np
from flax import serialization, traverse_util

from fastflex_jax.regset.models import t5_folders


def write_weights(folder, params, form):
    """`form` is "pytorch_model.bin" or "flax_model.msgpack"."""
    weights = t5_folders.torch_weights(params)
    if form == "pytorch_model.bin":
        import torch

        tensors = {name: torch.tensor(np.asarray(weight)) for name, weight in weights.items()}
        for stack in ("encoder", "decoder"):
            tensors[f"{stack}.embed_tokens.weight"] = tensors["shared.weight"]
        torch.save(tensors, folder / form)
        return
    tree = {}
    for name, weight in weights.items():
        leaf = "embedding" if "shared" in name or "bias" in name else "kernel"
        leaf = leaf if weight.ndim == 2 else "weight"
        tree[*name.split(".")[:-1], leaf] = weight.T.copy() if leaf == "kernel" else weight
    (folder / form).write_bytes(serialization.msgpack_serialize(traverse_util.unflatten_dict(tree)))


def write(folder, shape, params, form):
    folder.mkdir(parents=True)
    config = {
        "architectures": ["T5ForConditionalGeneration"],
        "d_ff": shape.d_ff,
        "d_kv": shape.d_kv,
        "d_model": shape.d_model,
        "decoder_start_token_id": 0,
        "dropout_rate": 0.1,
        "eos_token_id": 1,
        "feed_forward_proj": "gated-gelu",
        "gradient_checkpointing": False,
        "is_encoder_decoder": True,
        "layer_norm_epsilon": 1e-06,
        "model_type": "t5",
        "num_decoder_layers": shape.decoder_layers,
        "num_heads": shape.heads,
        "num_layers": shape.encoder_layers,
        "pad_token_id": 0,
        "relative_attention_num_buckets": 32,
        "tie_word_embeddings": False,
        "tokenizer_class": "ByT5Tokenizer",
        "transformers_version": "4.7.0.dev0",
        "vocab_size": 384,
    }
    texts = {"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
    special = {name: {"content": text, "normalized": True} for name, text in texts.items()}
    extra = {"additional_special_tokens": [f"<extra_id_{n}>" for n in range(125)]}
    typed = {name: token | {"__type": "AddedToken"} for name, token in special.items()}
    for name, content in {
        "config.json": config,
        "tokenizer_config.json": {**typed, "extra_ids": 125, **extra},
        "special_tokens_map.json": {**special, **extra},
    }.items():
        (folder / name).write_text(json.dumps(content))
    write_weights(folder, params, form)
    return folder
