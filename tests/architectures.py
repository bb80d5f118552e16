"""Tiny models of many architectures, without dropout."""

import torch
import transformers

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 16}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL = {"num_local_experts": 4, "num_experts_per_tok": 2}
BART = {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in [("layers", 1), ("ffn_dim", 32), ("attention_heads", 2)]
} | {"d_model": 32}
T5 = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_decoder_layers": 1, "num_heads": 2}
MAMBA = {"mamba_d_state": 4, "use_mamba_kernels": False, "attn_layer_period": 2, "attn_layer_offset": 1}
# Decoders that keep packed rows apart, those that cannot, encoders, and encoder-decoders.
APART = {
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 2},
    "llama": SIZES,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "gpt_neox": SIZES,
    "phi3": SIZES,
    "olmo2": SIZES,
    "mistral": GROUPED | {"sliding_window": 4},
    "gemma2": GROUPED | {"sliding_window": 4},
    "gemma3_text": GROUPED | {"sliding_window": 4},
    "falcon": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "alibi": True},
    "mixtral": GROUPED | LOCAL,
    "qwen3_moe": GROUPED | EXPERTS,
    "olmoe": SIZES | EXPERTS,
    "gpt_oss": GROUPED | LOCAL | {"sliding_window": 4},
}
LEAKING = {
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 2},
    "mpt": {"d_model": 32, "n_layers": 2, "n_heads": 2},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "jamba": SIZES | {"num_key_value_heads": 2, "num_experts": 2} | MAMBA,
    "lfm2": SIZES | {"num_key_value_heads": 2, "layer_types": ["conv", "full_attention"]},
}
ENCODERS = {
    "bert": SIZES,
    "roberta": SIZES,
    "distilbert": {"dim": 32, "hidden_dim": 64, "n_layers": 2, "n_heads": 2},
    "electra": SIZES | {"embedding_size": 32},
    "deberta-v2": SIZES,
    "modernbert": SIZES,
}
ENCODER_DECODERS = {"t5": T5, "mt5": T5, "bart": BART, "mbart": BART, "pegasus": BART, "m2m_100": BART}
ALL = APART | LEAKING | ENCODERS | ENCODER_DECODERS


def architecture(kind, tokenizer, attention=None, **changes):
    ids = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    ids |= {"decoder_start_token_id": tokenizer.eos_token_id} if kind in ENCODER_DECODERS else {}
    config = transformers.AutoConfig.for_model(kind, **{"vocab_size": len(tokenizer)} | ids | ALL[kind] | changes)
    for name, value in vars(config).items():
        if "drop" in name and isinstance(value, float):
            setattr(config, name, 0.0)
    auto = "MaskedLM" if kind in ENCODERS else "Seq2SeqLM" if kind in ENCODER_DECODERS else "CausalLM"
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{auto}").from_config(config, attn_implementation=attention)
