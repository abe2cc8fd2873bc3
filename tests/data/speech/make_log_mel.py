#!/usr/bin/env python3
"""Has transformers compute Whisper's features of a part of word.wav, for log-mel.safetensors."""

import wave
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from transformers import WhisperFeatureExtractor

folder = Path(__file__).parent
with wave.open(str(folder / "word.wav")) as recording:
    word = np.frombuffer(recording.readframes(recording.getnframes()), np.int16)

# Both ends are loud, so that their reflection matters, and the silence between them is floored.
samples = np.concatenate([word[3500:4400], np.zeros(600), word[1000:2020]]).astype(np.float32)
samples = samples[: len(samples) // 160 * 160]
tensors = {"samples": samples[None, :]}
for name, scale, bins in [("loud", 2**-15, 80), ("loud", 2**-15, 128), ("quiet", 2**-25, 80)]:
    extractor = WhisperFeatureExtractor(feature_size=bins)
    features = extractor(samples * scale, sampling_rate=16000, padding="do_not_pad").input_features
    tensors[f"{name}-{bins}"] = np.ascontiguousarray(features[0].T)
save_file(tensors, folder / "log-mel.safetensors")
