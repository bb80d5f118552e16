"""BPE in the manner of SentencePiece, as Llama 2, Mistral and Gemma have it, through gigatoken."""

from hf_textcorpora.tokenization.engines.engine import TokenizerParts
from hf_textcorpora.tokenization.engines.giga import GigatokenEngine

PREPEND, REPLACE = {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
# Gemma's. It finds nothing to split at, since the normalizer has replaced every space.
IDLE_SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}


class ByteFallbackEngine(GigatokenEngine):
    @classmethod
    def fits(cls, parts: TokenizerParts) -> bool:
        model, stages = parts.backend.model, parts.pre_tokenizers
        if parts.model != "BPE" or not model.byte_fallback or model.ignore_merges:
            return False
        if model.dropout or model.continuing_subword_prefix or model.end_of_word_suffix:
            return False
        if parts.normalizers:
            known = parts.normalizers in ([PREPEND, REPLACE], [REPLACE]) and stages in ([], [IDLE_SPLIT])
        else:
            known = parts.pre_tokenizer_types == ["Metaspace"] and stages[0]["replacement"] == "▁"
        # Gemma has no token for the byte of a tab, but one for the tab itself.
        spellings = ([f"<0x{byte:02X}>", *[chr(byte)] * (byte < 128)] for byte in range(256))
        return known and all(any(model.token_to_id(token) is not None for token in either) for either in spellings)
