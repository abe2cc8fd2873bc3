#!/usr/bin/env python3
"""Has transformers make tiny CTC models, each with its logits and transcript.

The base form is in this folder. The large form and HuBERT are in subfolders, and between them use
every setting that the speech library obeys. Given a model's folder and an audio file, the script
instead writes their logits and transcript in the current folder.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from transformers import (
    AutoModelForCTC,
    HubertConfig,
    PretrainedConfig,
    PreTrainedModel,
    Wav2Vec2Config,
    Wav2Vec2CTCTokenizer,
    Wav2Vec2FeatureExtractor,
    Wav2Vec2Processor,
)

SIZES: dict[str, Any] = {
    "vocab_size": 8,
    "conv_dim": (16, 16, 12),
    "conv_kernel": (10, 3, 2),
    "conv_stride": (5, 4, 4),
    "hidden_size": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "intermediate_size": 24,
    "num_conv_pos_embeddings": 8,
    "num_conv_pos_embedding_groups": 2,
}
CHIRP = 0.1 + 0.3 * np.sin(1e-4 * np.arange(6000) ** 2)  # tests/speech/support.c makes the same


def random_model(config: PretrainedConfig, seed: int) -> PreTrainedModel:
    torch.manual_seed(seed)
    model = AutoModelForCTC.from_config(config)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def balanced(model: PreTrainedModel) -> PreTrainedModel:
    """Centres each output's logit on the chirp, so that the transcript has every symbol."""
    samples = torch.tensor(CHIRP, dtype=torch.float32)[None]
    model.lm_head.bias.data -= model.eval()(samples).logits[0].mean(0)
    return model


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False) + "\n")


def write_vocabulary(folder: Path, symbols: list[str]) -> None:
    write_json(folder / "vocab.json", {symbol: i for i, symbol in enumerate(symbols)})


def make_base(folder: Path) -> None:
    random_model(Wav2Vec2Config(**SIZES), 1).save_pretrained(folder)
    write_vocabulary(folder, ["<pad>", "|", *"ABCDEF"])


def make_large(folder: Path) -> None:
    """Shards in half, with the processor's files as transformers writes them today."""
    config = Wav2Vec2Config(
        **SIZES, do_stable_layer_norm=True, feat_extract_norm="layer", conv_bias=True
    )
    balanced(random_model(config, 2)).half().save_pretrained(folder, max_shard_size="8KB")
    write_vocabulary(folder, [*"ABC|D", "[PAD]"])  # the last two outputs are added tokens
    tokenizer = Wav2Vec2CTCTokenizer(folder / "vocab.json", pad_token="[PAD]")
    extractor = Wav2Vec2FeatureExtractor(sampling_rate=8000, do_normalize=False)
    Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)


def make_hubert(folder: Path) -> None:
    """One file in bfloat16, with the tokenizer's files as older versions wrote them."""
    config = HubertConfig(
        **SIZES | {"num_conv_pos_embeddings": 5},
        feat_proj_layer_norm=False,
        feat_extract_activation="gelu_new",
        hidden_act="relu",
        layer_norm_eps=0.01,
    )
    balanced(random_model(config, 3)).bfloat16().save_pretrained(folder)
    write_vocabulary(folder, [*"\u00c9|\u0416.A-,"])
    write_json(folder / "added_tokens.json", {"TH": 7})
    write_json(folder / "special_tokens_map.json", {"pad_token": "-"})
    write_json(
        folder / "tokenizer_config.json",
        {
            "do_lower_case": True,
            "clean_up_tokenization_spaces": True,
            "model_max_length": 10**30,
        },
    )


def transcribe(folder: Path, samples: np.ndarray, results: Path) -> None:
    has_settings = any(folder.glob("*processor_config.json"))
    extractor = (
        Wav2Vec2FeatureExtractor.from_pretrained(folder)
        if has_settings
        else Wav2Vec2FeatureExtractor()
    )
    inputs = extractor(samples, sampling_rate=extractor.sampling_rate, return_tensors="pt")
    model = AutoModelForCTC.from_pretrained(folder, dtype=torch.float32)
    logits = model(inputs.input_values).logits[0]
    rows = "\n".join(" ".join(f"{x:.7g}" for x in row) for row in logits.tolist())
    (results / "logits.txt").write_text(f" [\n{rows} ]\n")
    text = str(Wav2Vec2CTCTokenizer.from_pretrained(folder).decode(logits.argmax(1)))
    (results / "transcript.txt").write_text(" ".join(text.split()) + "\n")


if len(sys.argv) == 3:
    transcribe(Path(sys.argv[1]), soundfile.read(sys.argv[2])[0], Path.cwd())
else:
    here = Path(__file__).parent
    make_base(here)
    transcribe(here, soundfile.read(here.parent / "speech" / "word.wav")[0], here)
    for name, make in ("large", make_large), ("hubert", make_hubert):
        make(here / name)
        transcribe(here / name, CHIRP, here / name)
