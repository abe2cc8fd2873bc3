#!/usr/bin/env python3
"""Times examples/wav2vec2, which must be on the PATH, against ONNX Runtime on one core.

Each line has an implementation, its weights, the network's best of five runs in seconds, and the
relative Frobenius distance of its logits from transformers'.
"""

import argparse
import os
import re
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import Wav2Vec2FeatureExtractor, Wav2Vec2ForCTC

RUNS = 5


def run_ours(folder: Path, audio: Path, weights: str, work: Path) -> tuple[float, np.ndarray]:
    logits = work / "logits.txt"
    options = ["--use-gpu=no", "--verbose=1", f"--weights={weights}", f"--logits={logits}"]
    command = ["wav2vec2", *options, str(folder), str(audio)]
    logs = (
        subprocess.run(command, capture_output=True, text=True, check=True) for _ in range(RUNS)
    )
    seconds = min(float(re.findall(r"took ([\d.]+) s", log.stderr)[0]) for log in logs)
    return seconds, np.array(logits.read_text().strip(" []\n").split(), float)


def run_theirs(model: Path, samples: np.ndarray) -> tuple[float, np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def run() -> np.ndarray:
        return np.ravel(session.run(None, {"samples": samples})[0])

    return min(timeit.repeat(run, number=1, repeat=RUNS)), run()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model, as Hugging Face ships it")
    parser.add_argument("audio", type=Path, help="mono, at 16 kHz")
    arguments = parser.parse_args()

    audio, rate = soundfile.read(arguments.audio)
    samples = Wav2Vec2FeatureExtractor()(
        audio, sampling_rate=rate, return_tensors="pt"
    ).input_values
    model = Wav2Vec2ForCTC.from_pretrained(arguments.folder)
    wanted = model(samples).logits.detach().numpy().ravel()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        torch.onnx.export(model, (samples,), work / "float", input_names=["samples"], dynamo=False)
        quantize_dynamic(work / "float", work / "int8", op_types_to_quantize=["MatMul"])
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for weights in ("float", "int8"):
            for implementation, (seconds, logits) in {
                "cumatrix": run_ours(arguments.folder, arguments.audio, weights, work),
                "onnxruntime": run_theirs(work / weights, samples.numpy()),
            }.items():
                error = np.linalg.norm(logits - wanted) / np.linalg.norm(wanted)
                print(implementation, weights, f"{seconds:.3f} {error:.1e}")


if __name__ == "__main__":
    main()
