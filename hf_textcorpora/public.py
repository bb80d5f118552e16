"""The public names. None of these modules imports torch or transformers until it is called."""

from hf_textcorpora.batching.bptt import BPTTBatches
from hf_textcorpora.batching.causal import CausalLMCollator
from hf_textcorpora.batching.masked import MaskedLMCollator
from hf_textcorpora.batching.mixing import mix
from hf_textcorpora.batching.padding import PaddingCollator
from hf_textcorpora.batching.sampler import TokenBudgetSampler
from hf_textcorpora.batching.seq2seq import Seq2SeqCollator
from hf_textcorpora.batching.spans import SpanCorruptionCollator
from hf_textcorpora.batching.streams import StreamBatches
from hf_textcorpora.batching.windows import RandomWindows
from hf_textcorpora.corpora.errors import CorpusError
from hf_textcorpora.corpora.presets.arabic_marks import diacritic_errors
from hf_textcorpora.jobs.job import Job
from hf_textcorpora.jobs.preparing import prepare
from hf_textcorpora.jobs.previews import preview
from hf_textcorpora.publishing.exporting import export
from hf_textcorpora.publishing.reporting import report
from hf_textcorpora.steps.apply import apply
from hf_textcorpora.steps.decontaminate import Decontaminate
from hf_textcorpora.steps.deduplicate import Deduplicate
from hf_textcorpora.steps.functions import Filter
from hf_textcorpora.steps.length_ratio import LengthRatio
from hf_textcorpora.steps.mask import Mask
from hf_textcorpora.steps.pack import Pack
from hf_textcorpora.steps.pad import Pad
from hf_textcorpora.steps.step import Step
from hf_textcorpora.steps.tokenize import Tokenize
from hf_textcorpora.steps.tokenize_chat import TokenizeChat
from hf_textcorpora.steps.tokenize_dialog import TokenizeDialog
from hf_textcorpora.steps.tokenize_pairs import TokenizePairs
from hf_textcorpora.tasks.diacritization import diacritize
from hf_textcorpora.tokenization.loading import load_tokenizer
from hf_textcorpora.tokenization.training import train_tokenizer

__all__ = [
    "BPTTBatches",
    "CausalLMCollator",
    "CorpusError",
    "Decontaminate",
    "Deduplicate",
    "Filter",
    "Job",
    "LengthRatio",
    "Mask",
    "MaskedLMCollator",
    "Pack",
    "Pad",
    "PaddingCollator",
    "RandomWindows",
    "Seq2SeqCollator",
    "SpanCorruptionCollator",
    "Step",
    "StreamBatches",
    "TokenBudgetSampler",
    "Tokenize",
    "TokenizeChat",
    "TokenizeDialog",
    "TokenizePairs",
    "apply",
    "diacritic_errors",
    "diacritize",
    "export",
    "load_tokenizer",
    "mix",
    "prepare",
    "preview",
    "report",
    "train_tokenizer",
]
