"""Predicting the next token: of a whole text, of the second text of a pair, or of an assistant's turns."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import processors

from hf_textcorpora.batching.causal import CausalLMCollator
from hf_textcorpora.core.arguments import check_count
from hf_textcorpora.core.counts import Counts
from hf_textcorpora.core.sequences import IGNORED
from hf_textcorpora.core.strings import count_words, utf8_bytes
from hf_textcorpora.core.tables import tables_of, text_at
from hf_textcorpora.corpora.shapes.conversations import Conversations
from hf_textcorpora.corpora.shapes.shape import SingleTexts, TextPairs
from hf_textcorpora.steps.pack import Pack
from hf_textcorpora.steps.pipeline import Pipeline
from hf_textcorpora.steps.running_text import ContinueRows
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize_dialog import TokenizeDialog
from hf_textcorpora.tasks.chats import ChatTask
from hf_textcorpora.tasks.scoring import perplexity
from hf_textcorpora.tasks.sliding import sliding_windows
from hf_textcorpora.tasks.texts import TextTask
from hf_textcorpora.tokenization.framing import Frame
from hf_textcorpora.tokenization.specials import FastTokenizer, is_python_only

PROMPT_TOKENS = 12


class CausalLM(ChatTask, TextTask):
    name = "causal_lm"
    shapes = (SingleTexts, TextPairs, Conversations)
    auto_class, model_table = "AutoModelForCausalLM", "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES"
    hub_name, peft_task = "text-generation", "CAUSAL_LM"
    shifts_labels = takes_packed_rows = True

    @cached_property
    def _tokenizing(self) -> Step:
        if isinstance(self.shape, TextPairs):
            return TokenizeDialog(
                self.tokenizer, *self.shape.text_columns, max_length=self.max_length, overflow="split"
            )
        return self.tokenize(template=self.shape.title_column is None or self.max_length is None)

    def steps(self, *, training: bool) -> list[Step]:
        steps = self.chat_steps() if self.is_chat else [self._tokenizing]
        if self.max_length is None:
            return steps
        if self.shape.continuous:
            separating = self.between_titles(Frame.of(self.specials), scored=training)
            return [*steps, *separating, Pack(self.max_length, overlap=int(not training))]
        if isinstance(self.shape, SingleTexts):
            steps.append(ContinueRows(self.max_length))
        return [*steps, Pack(self.max_length, "best_fit")] if self.pack else steps

    def collator(self) -> CausalLMCollator:
        collator = CausalLMCollator(self.tokenizer)
        collator.expects_packed = self.packs_by_best_fit and self.max_length is not None
        return collator

    def targets_in(self, table: pa.Table) -> int | None:
        """Every token but the first of each row."""
        if table.column_names != ["input_ids"]:
            return None
        return int(np.maximum(pc.list_value_length(table["input_ids"]).to_numpy() - 1, 0).sum())

    @classmethod
    def model_class_for(cls, config: Any) -> str | None:
        return None if _sees_later_tokens(config) else super().model_class_for(config)

    def check_model(self, model: Any) -> None:
        super().check_model(model)
        if _sees_later_tokens(model.config):
            raise ValueError(
                f"The task is causal_lm, but {type(model).__name__} attends to later tokens. Set is_decoder=True."
            )

    def strided_rows(self, texts: Any, stride: int) -> Iterable[pa.Table]:
        length = self.max_length or 0
        check_count("stride", stride, most=length)
        # Without a length, rows are neither cut nor packed.
        whole = replace(self, max_length=None, pack=False)
        steps = whole.all_steps(training=False)
        if self.shape.title_column is not None:
            steps = self.all_steps(training=False)[:-1]
        tables = Pipeline.of(steps).run(partial(tables_of, texts), Counts())
        # A window's first token has nothing before it, so windows share at least that one.
        return sliding_windows(tables, length, min(stride, length - 1), joined=self.shape.continuous)

    def text_metrics(self, nats: float, tables: Iterable[pa.Table], word_separator: str) -> dict[str, float]:
        """The end of a text counts as one of each unit, and the first of concatenated text is not scored."""
        if self.is_chat:
            return {}
        sizes = np.full(3, -int(self.shape.continuous))
        for table in tables:
            texts = text_at(table, self.shape.text_columns[-1])
            spaced = texts if word_separator == " " else pc.replace_substring(texts, word_separator, " ")
            sizes += [pc.sum(pc.utf8_length(texts)).as_py(), len(utf8_bytes(texts).values), count_words(spaced)]
            sizes += len(table) * (self.shape.title_column is None)
        characters, size, count = np.maximum(sizes, 1).tolist()
        bits = nats / math.log(2)
        return {
            "bits_per_character": bits / characters,
            "bits_per_byte": bits / size,
            "word_perplexity": perplexity(nats, count),
        }

    def small_config(self, width: int) -> Any:
        from hf_textcorpora.tasks.models import small_decoder

        return small_decoder(self.specials, self.vocab_size, self.max_length, width)

    def sample(self, model: Any, batch: dict[str, Any]) -> dict[str, str]:
        from hf_textcorpora.tasks.running import generated

        ids, first_target = batch["input_ids"][0], int((batch["labels"][0] != IGNORED).int().argmax())
        prompt = ids[: min(PROMPT_TOKENS, len(ids) // 2 + 1) if isinstance(self.shape, SingleTexts) else first_target]
        made = generated(model, prompt, do_sample=True)[len(prompt) :]
        return {"input": self.tokenizer.decode(prompt), "output": self.tokenizer.decode(made, skip_special_tokens=True)}

    def tokenizer_for_prompts(self) -> FastTokenizer:
        """No end token follows the text that a model is to continue."""
        tokenizer = super().tokenizer_for_prompts()
        if self.specials.suffix and not is_python_only(tokenizer):
            backend = tokenizer.backend_tokenizer
            prefix = [(backend.id_to_token(number), number) for number in self.specials.prefix]
            single = [*(token for token, _ in prefix), "$A"]
            backend.post_processor = processors.TemplateProcessing(single, [*single, "$B"], prefix)
        return tokenizer


def _sees_later_tokens(config: Any) -> bool:
    from hf_textcorpora.tasks.models import classes_in

    is_encoder = config.model_type in classes_in("MODEL_FOR_MASKED_LM_MAPPING_NAMES")
    return is_encoder and not getattr(config, "is_decoder", False)
