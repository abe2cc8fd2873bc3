#!/usr/bin/env python3
"""Has transformers make a tiny wav2vec2 in this folder, with its logits and transcript.

Given a model's folder and an audio file, it writes those two for them in the current folder.
"""

import json
import sys
from pathlib import Path

import soundfile
import torch
from transformers import (
    Wav2Vec2Config,
    Wav2Vec2CTCTokenizer,
    Wav2Vec2FeatureExtractor,
    Wav2Vec2ForCTC,
)


def make_model(folder: Path) -> None:
    symbols = ["<pad>", "|", *"ABCDEF"]
    torch.manual_seed(1)
    model = Wav2Vec2ForCTC(
        Wav2Vec2Config(
            vocab_size=len(symbols),
            conv_dim=(16, 16, 12),
            conv_kernel=(10, 3, 2),
            conv_stride=(5, 4, 4),
            hidden_size=16,
            num_attention_heads=2,
            num_hidden_layers=2,
            intermediate_size=24,
            num_conv_pos_embeddings=8,
            num_conv_pos_embedding_groups=2,
        )
    )
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "vocab.json").write_text(json.dumps({s: i for i, s in enumerate(symbols)}) + "\n")


def transcribe(folder: Path, audio: Path, results: Path) -> None:
    samples, rate = soundfile.read(audio)
    inputs = Wav2Vec2FeatureExtractor()(samples, sampling_rate=rate, return_tensors="pt")
    logits = Wav2Vec2ForCTC.from_pretrained(folder)(inputs.input_values).logits[0]
    rows = "\n".join(" ".join(f"{x:.7g}" for x in row) for row in logits.tolist())
    (results / "logits.txt").write_text(f" [\n{rows} ]\n")
    text = Wav2Vec2CTCTokenizer(folder / "vocab.json").decode(logits.argmax(1))
    (results / "transcript.txt").write_text(" ".join(text.split()) + "\n")


if len(sys.argv) == 3:
    transcribe(Path(sys.argv[1]), Path(sys.argv[2]), Path.cwd())
else:
    here = Path(__file__).parent
    make_model(here)
    transcribe(here, here.parent / "speech" / "word.wav", here)
