"""G1 to G6 and G9: attention kernels, several devices, odd vocabularies, adapters, offloading and half precision."""

import copy
from collections import OrderedDict
from functools import cache
from itertools import pairwise

import accelerate
import peft
import pytest
import torch
import transformers
from architectures import architecture
from datasets import Dataset
from support import arguments, forked, letters, tiny_model
from transformers import modeling_flash_attention_utils as flash

import hf_textcorpora as htc

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"


@cache
def dialogs(pack=False, streaming=False):
    rows = Dataset.from_dict(
        {
            "post": ["ab"[: 1 + row % 2] for row in range(24)],
            "response": ["tide rose"[: 1 + row * 5 % 9] for row in range(24)],
        }
    )
    rows = rows.to_iterable_dataset() if streaming else rows
    return htc.prepare({"train": rows, "validation": rows}, tokenizer=letters(), max_length=24, pack=pack)


def attend(q, k, v, causal=True, **_):
    found = torch.nn.functional.scaled_dot_product_attention(
        *(x.transpose(-3, -2) for x in (q, k, v)), is_causal=causal
    )
    return found.transpose(-3, -2)


def attend_varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, causal=True, softmax_scale=None):
    edges = cu_seqlens_q.tolist()
    assert (edges[0], edges[-1], cu_seqlens_q.dtype) == (0, len(q), torch.int32)
    assert max_seqlen_q == cu_seqlens_q.diff().max()
    if GPU:
        # The real kernel, which torch ships.
        from torch.nn.attention.varlen import varlen_attn

        sides = (x.bfloat16() for x in (q, k, v))
        return varlen_attn(
            *sides, cu_seqlens_q, cu_seqlens_k, int(max_seqlen_q), int(max_seqlen_k), window_size=(-1, 0)
        ).to(q.dtype)
    return torch.cat([attend(q[a:b], k[a:b], v[a:b], causal) for a, b in pairwise(edges) if b > a])


@pytest.fixture
def with_attention(monkeypatch):
    """Only flash attention's kernels are stand-ins. The code of `transformers` around them is real."""
    monkeypatch.setattr(
        flash, "_lazy_imports", lambda *_, **__: (attend, attend_varlen, None, flash._pad_input, flash._unpad_input)
    )
    monkeypatch.setattr(flash, "_loaded_implementation", None)

    def with_attention(kind):
        model = architecture("llama", letters(), initializer_range=0.3).to(DEVICE)
        model.config._attn_implementation = kind
        return model

    with torch.compiler.set_stance("default" if GPU else "force_eager"):
        yield with_attention


def one_step(model, job, folder, size, **settings):
    settings = {
        "per_device_train_batch_size": size,
        "optim": "sgd",
        "learning_rate": 0.1,
        "max_grad_norm": 0,
    } | settings
    return job.trainer(model, arguments(folder, max_steps=1, **settings))


@pytest.mark.parametrize("kind", ["eager", "sdpa", "flex_attention", "flash_attention_2"])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_g1_packed_rows_get_their_unpacked_logits(with_attention, kind, size):
    model, plain, rows = with_attention(kind), with_attention("eager"), dialogs(True).dataset["train"].to_list()[-size:]
    batch = dialogs(True).collator(rows)
    tolerance = 0.2 if GPU and "flash" in kind else 2e-2 if GPU else 1e-4
    with torch.no_grad():
        logits = model(
            **{name: cell.to(DEVICE) if torch.is_tensor(cell) else cell for name, cell in batch.items()}
        ).logits
        for row, found in zip(rows, logits, strict=True):
            parts = torch.tensor([row["input_ids"]], device=DEVICE).split(row["seq_lengths"], 1)
            wanted = torch.cat([plain(part).logits[0] for part in parts])
            torch.testing.assert_close(found[: len(wanted)], wanted, atol=tolerance, rtol=0)
    assert dialogs(True).evaluate(model, batch_size=size)["loss"] == pytest.approx(
        dialogs().evaluate(plain)["loss"], rel=tolerance / 10
    )


@pytest.mark.parametrize("kind", ["flash_attention_2", *["flex_attention"] * GPU])
def test_g1_packed_rows_train_to_the_unpacked_weights(with_attention, kind, tmp_path):
    packed, plain = with_attention(kind), with_attention("eager")
    one_step(packed, dialogs(True), tmp_path, 24).train()
    one_step(plain, dialogs(), tmp_path, 24).train()
    torch.testing.assert_close(packed.state_dict(), plain.state_dict(), atol=3e-3 if GPU else 1e-5, rtol=0)


class SeveralDevices(torch.nn.Module):
    """Cuts and joins as `DataParallel` does, on one device."""

    count = 4

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, **batch):
        parts = [cell.chunk(self.count) if torch.is_tensor(cell) else [cell] * self.count for cell in batch.values()]
        outputs = [self.module(**dict(zip(batch, part, strict=True))) for part in zip(*parts, strict=False)]
        assert sum(len(output.logits) for output in outputs) == len(batch["input_ids"])
        return OrderedDict(
            loss=torch.stack([out.loss for out in outputs]), logits=torch.cat([out.logits for out in outputs])
        )


@pytest.mark.parametrize(("kind", "pack"), [("sdpa", False), ("sdpa", True), ("flash_attention_2", True)])
def test_g2_data_parallel_gives_the_gradients_of_one_large_batch(with_attention, kind, pack, tmp_path, monkeypatch):
    several, one = with_attention(kind), with_attention("eager")
    one_step(one, dialogs(), tmp_path, 24).train()
    monkeypatch.setattr(torch.nn, "DataParallel", SeveralDevices)
    monkeypatch.setattr(transformers.TrainingArguments, "n_gpu", SeveralDevices.count)
    trainer = one_step(several, dialogs(pack), tmp_path, 6)
    trainer.train()
    torch.testing.assert_close(several.state_dict(), one.state_dict(), atol=3e-3 if GPU else 1e-5, rtol=0)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(dialogs().evaluate(one)["loss"], rel=1e-2 if GPU else 1e-5)


def test_g2_the_edges_of_packed_rows_never_make_data_parallel_drop_a_row():
    for rows in range(1, 20):
        for packed in range(1, 4):
            batch = dialogs().collator([{"input_ids": [1, 2] * packed, "position_ids": [0, 1] * packed}] * rows)
            for devices in range(2, 9):
                assert len(batch["cu_seq_lens_q"].chunk(devices)) >= len(batch["input_ids"].chunk(devices))


def saved(folder, of, **changes):
    tiny_model("llama", of, **changes).save_pretrained(folder)
    of.save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("streaming", [False, True])
def test_g3_only_ids_that_the_model_lacks_and_other_tokenizers_are_refused(streaming, tmp_path):
    def job_of(of, last="tide"):
        rows = Dataset.from_dict({"text": ["the tide rose"] * 2000 + [last]})
        return htc.prepare(rows.to_iterable_dataset() if streaming else rows, tokenizer=of, max_length=64, validation=0)

    larger = copy.deepcopy(letters())
    larger.add_tokens(["<image>"])
    gemma, deepseek = saved(tmp_path / "a", larger, vocab_size=32), saved(tmp_path / "b", letters(), vocab_size=2417)
    for model, of in [(gemma, larger), (deepseek, letters()), (deepseek, larger)]:
        assert job_of(of).evaluate(model, "train")["loss"] > 0
    with pytest.raises(ValueError, match="the id 32, but the model's vocabulary has 32 ids"):
        job_of(larger, "<image>").evaluate(gemma, "train")
    other = htc.train_tokenizer(Dataset.from_dict({"text": [" abcdefghijklmnopqrstuvwxy!"]}), "char")
    assert len(other) == len(letters())
    with pytest.raises(ValueError, match="differs from the one that was saved with"):
        job_of(other).trainer(deepseek, arguments(tmp_path, max_steps=1))
    deepseek.resize_token_embeddings(len(other))
    assert job_of(other).evaluate(deepseek, "train")["loss"] > 0


@pytest.mark.parametrize("with_metrics", [False, True])
@pytest.mark.parametrize("kind", ["router logits", "prompt tuning", "prefix tuning"])
def test_g4_outputs_of_other_forms_give_the_right_loss(kind, with_metrics, tmp_path):
    job, model = dialogs(), architecture("mixtral", letters(), initializer_range=0.3, router_aux_loss_coef=0.0)
    if kind == "router logits":
        model.config.output_router_logits = True
    else:
        config = peft.PromptTuningConfig if kind == "prompt tuning" else peft.PrefixTuningConfig
        model = peft.get_peft_model(model, config(task_type="CAUSAL_LM", num_virtual_tokens=3))
    with torch.no_grad():
        wanted = pytest.approx(model.eval()(**job.collator(job.dataset["train"].to_list())).loss.item(), rel=1e-4)
    metrics = {"compute_metrics": lambda found: {"rows": len(found.label_ids)}} if with_metrics else {}
    trainer = job.trainer(model, arguments(tmp_path, max_steps=1, per_device_eval_batch_size=24), **metrics)
    assert trainer.evaluate()["eval_loss"] == wanted and job.evaluate(model)["loss"] == wanted
    trainer.train()


def test_g5_a_model_is_not_run_before_it_is_placed(tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.TrainingArguments, "place_model_on_device", False)
    job, model = dialogs(True), architecture("llama", letters())
    wanted = job.evaluate(model)
    with torch.device("meta"):
        empty = architecture("lfm2", letters())
    trainer = job.trainer(empty, arguments(tmp_path, max_steps=1, use_cpu=True))
    empty.to_empty(device="cpu").init_weights()
    with pytest.raises(ValueError, match="lets packed rows see each other"):
        trainer.train()
    offloaded = accelerate.disk_offload(model, str(tmp_path / "weights"), torch.device(DEVICE))
    assert next(offloaded.parameters()).is_meta and job.evaluate(offloaded) == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", ["bloom", "jamba", "lfm2", "qwen3_moe"])
def test_g6_the_packing_check_does_not_depend_on_the_dtype(kind, dtype, tmp_path):
    model = architecture(kind, letters()).to(dtype).requires_grad_(False)
    if kind == "qwen3_moe":
        with torch.inference_mode():
            assert dialogs(True).evaluate(model)["tokens"] == dialogs().evaluate(model)["tokens"]
        return
    with pytest.raises(ValueError, match="lets packed rows see each other"):
        dialogs(True).trainer(model, arguments(tmp_path))


@pytest.mark.parametrize("streaming", [False, True])
def test_g9_auto_find_batch_size_tries_a_smaller_one(streaming, tmp_path):
    model, sizes = architecture("llama", letters()), []

    def run_out_of_memory(_, __, batch):
        sizes.append(len(batch["input_ids"]))
        if sizes[-1] > 5:
            raise RuntimeError("CUDA out of memory.")

    model.register_forward_pre_hook(run_out_of_memory, with_kwargs=True)
    one_step(model, dialogs(streaming=streaming), tmp_path, 8, auto_find_batch_size=True).train()
    assert sizes == [8, 7, 6, 5]


def test_g9_a_half_precision_loss_stays_finite(tmp_path):
    job = htc.prepare(
        Dataset.from_dict({"text": ["tide rose " * 4000]}), tokenizer=letters(), max_length=129, validation=0
    )
    model = architecture("llama", letters())
    model.register_forward_hook(lambda _, __, output: {"loss": (output.loss * 2).half()})
    assert 6 < one_step(model, job, tmp_path, 128).train().training_loss < 8


def peak_of_an_evaluation(folder):
    import resource

    of = copy.deepcopy(letters())
    job = htc.prepare(Dataset.from_dict({"text": ["tide rose " * 400]}), tokenizer=of, max_length=2048, validation=0)
    model = architecture("llama", of, vocab_size=150_000, hidden_size=8)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    job.evaluate(model, "train")
    job.trainer(model, arguments(folder, use_cpu=True)).evaluate(job.dataset["train"])
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / (2048 * 150_000 * 4))


def test_an_evaluation_holds_the_logits_of_one_long_row_at_a_time(tmp_path):
    result = forked(peak_of_an_evaluation, tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.split()[-1]) < 1.4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_sampling_strategy": "group_by_length"}, "train_sampling_strategy='group_by_length' needs a dataset"),
        ({"accelerator_config": {"dispatch_batches": True}}, "dispatch_batches=True"),
    ],
)
def test_settings_that_a_stream_cannot_have_are_refused_by_name(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        one_step(architecture("llama", letters()), dialogs(streaming=True), tmp_path, 8, **settings).train()


def test_settings_of_the_loader_work(tmp_path):
    def batches(job, **settings):
        trainer = one_step(architecture("llama", letters()), job, tmp_path, 10, **settings)
        return [batch["input_ids"].tolist() for _, batch in zip(range(3), trainer.get_train_dataloader(), strict=False)]

    stream = dialogs(streaming=True)
    assert list(map(len, batches(stream))) == [10, 10, 4]
    assert list(map(len, batches(stream, dataloader_drop_last=True))) == [10, 10, 10]
    assert batches(stream, dataloader_num_workers=2, dataloader_pin_memory=True) == batches(stream)
    job = copy.copy(dialogs())
    job.dataset = {"train": job.dataset["train"].add_column("size", [*range(24)])}
    assert batches(job, train_sampling_strategy="group_by_length", length_column_name="size") != batches(job)


def test_a_resumed_run_in_bf16_equals_an_uninterrupted_one(tmp_path):
    def weights(checkpoint):
        model = architecture("llama", letters(), attention="eager")
        settings = {"save_strategy": "steps", "save_steps": 3, "per_device_train_batch_size": 3, "use_cpu": not GPU}
        args = arguments(tmp_path, max_steps=7, bf16=True, learning_rate=0.01, gradient_checkpointing=True, **settings)
        dialogs(True).trainer(model, args).train(checkpoint)
        return model.state_dict()

    torch.testing.assert_close(weights(None), weights(str(tmp_path / "checkpoint-3")), atol=0, rtol=0)


def test_a_stock_trainer_cannot_strip_the_edges_of_a_packed_stream(tmp_path):
    job = dialogs(True, True)

    def train(kind):
        args = arguments(tmp_path, max_steps=1, accelerator_config={"dispatch_batches": False})
        return transformers.Trainer(architecture(kind, letters()), args, job.collator, job.dataset["train"]).train()

    assert train("llama").training_loss > 0
    with pytest.raises(ValueError, match="would see each other"):
        train("bloom")
