#!/usr/bin/env python3
"""Adds PyTorch's times, eager and compiled, to a speed test's CSV file.

It times the problems that the file has a warm-cache cumatrix row for on this machine's GPU, in the
way that the speed tests do, and skips those that it has timed before. The networks of
cu-transformer-speed-test run as CUDA graphs on a GPU.
"""

import argparse
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from peers import pytorch_networks
from scripts.speed_results import LIBRARY, Result, ResultsError, append_result, read_results

EAGER, COMPILED = "PyTorch", "PyTorch compiled"
DTYPES = {
    "float": torch.float32,
    "double": torch.float64,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
}
SOFTMAXES = {
    f"{form}{name}{lines}": (function, axis)
    for name, function in (("SoftMax", torch.softmax), ("LogSoftMax", torch.log_softmax))
    for form, lines, axis in (
        ("Apply", "", 0),
        ("", "PerRow", 1),
        ("", "PerCol", 0),
        ("", "AlongAxis", None),
    )
}
SCALARS = {"Sum", "VecVec"}
LAYERS = {"Attention", "Conv1d", "Training"}
NETWORKS = set(pytorch_networks.CASES)
OPERATIONS = {*SOFTMAXES, *SCALARS, *LAYERS, *NETWORKS, "AddDiagMatMat", "Gelu", "LayerNormPerRow"}

Operation = Callable[..., torch.Tensor]


def training_step(x: torch.Tensor, *parameters: torch.Tensor) -> torch.Tensor:
    """The step of training-step.c, by autograd. Returns the first layer's new weights."""
    leaves = [parameter.detach().requires_grad_() for parameter in parameters]
    weights, biases = leaves[:16], leaves[16:]
    batch = len(x) // 70
    for layer in range(8):
        now, later = weights[2 * layer : 2 * layer + 2]
        y = torch.addmm(biases[layer // 2], x[:-batch], now) if layer % 2 else x[:-batch] @ now
        y = y.addmm_(x[batch:], later)
        x = y.relu_() if layer in (1, 3, 5) else y
    labels = torch.arange(len(x), device=x.device) % x.shape[1]
    gradients = torch.autograd.grad(torch.nn.functional.cross_entropy(x, labels), leaves)
    return torch._foreach_add(parameters, gradients, alpha=-0.01)[0]


def to_pytorch(ours: Result) -> tuple[Operation, list[torch.Tensor]]:
    """A row's problem in PyTorch's terms."""

    def normal(*sizes: int) -> torch.Tensor:
        device = "cuda" if ours.device == "gpu" else "cpu"
        return torch.randn(sizes, dtype=DTYPES[ours.type], device=device)

    def operand(transposed: bool = False) -> torch.Tensor:
        return normal(*ours.sizes[::-1]).T if transposed else normal(*ours.sizes)

    functional = torch.nn.functional
    more_sizes = [int(size) for size in re.findall(r"\d+", ours.variant)]
    if ours.operation == "Attention":
        (sequences, queries, keys), (heads, depth) = ours.sizes, more_sizes
        return lambda q, k, v: functional.scaled_dot_product_attention(q, k, v), [
            normal(sequences, rows, heads, depth).transpose(1, 2) for rows in (queries, keys, keys)
        ]
    if ours.operation == "Conv1d":
        (frames, inputs, outputs), (taps, stride, groups) = ours.sizes, more_sizes
        padding = taps // 2 if stride == 1 else 0
        return lambda x, w: functional.conv1d(x, w, None, stride, padding, 1, groups), [
            normal(1, inputs, frames),
            normal(outputs, inputs // groups, taps),
        ]
    if ours.operation == "Training":
        shapes = [(1536, 160), (1536, 160), (160, 1536), (160, 1536)] * 4 + [(1536,)] * 4
        return training_step, [operand(), *(normal(*shape) / 26.5 for shape in shapes)]
    if ours.operation == "Gelu":
        return lambda a: functional.gelu(a), [operand()]
    if ours.operation == "LayerNormPerRow":
        return lambda a, scale, offset: functional.layer_norm(a, scale.shape, scale, offset), [
            operand(),
            normal(ours.sizes[1]),
            normal(ours.sizes[1]),
        ]
    if ours.operation == "Sum":
        return lambda a: a.sum(), [operand()]
    if ours.operation == "VecVec":
        return lambda a, b: a.dot(b), [operand(), operand()]
    if ours.operation == "AddDiagMatMat":
        return lambda a, b: (a * b).sum(1), [
            operand(ours.variant[0] == "T"),
            operand(ours.variant[1] == "N"),
        ]
    function, fixed_axis = SOFTMAXES[ours.operation]
    axis = int(ours.variant[-1]) if fixed_axis is None else fixed_axis
    return lambda a: function(a, axis), [operand()]


def compile_for_one_shape(operation: Operation) -> Operation:
    torch.compiler.reset()  # after a few shapes PyTorch would fall back to eager
    # Tuning done while other processes compile would be poor, so it is not kept.
    options = {"autotune_local_cache": False}
    compiled: Operation = torch.compile(operation, dynamic=False, fullgraph=True, options=options)
    return compiled


def time_calls(
    call: Callable[[], object], on_gpu: bool, seconds: float, samples: int
) -> list[float]:
    """Microseconds for a call, in each sample."""
    synchronize = torch.cuda.synchronize if on_gpu else lambda: None

    def sample(calls: int) -> float:
        synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        synchronize()
        return time.perf_counter() - start

    calls, wanted = 1, seconds / samples
    while (elapsed := sample(calls)) < wanted / 2:
        calls *= 2
    calls = math.ceil(calls * wanted / elapsed)
    return [sample(calls) / calls * 1e6 for _ in range(samples)]


def checked_operation(ours: Result, implementation: str) -> Callable[[], object]:
    operation, operands = to_pytorch(ours)
    exact = operation(*(x.double() for x in operands))
    if implementation == COMPILED:
        operation = compile_for_one_shape(operation)
    if not (operation(*operands) - exact).norm() <= 0.02 * exact.norm():
        raise ResultsError(f"{implementation} is wrong for {ours.operation} {ours.shape}")

    def call() -> object:
        return operation(*operands).item() if ours.operation in SCALARS else operation(*operands)

    return call


def checked_network(ours: Result, implementation: str) -> Callable[[], object]:
    compiler = compile_for_one_shape if implementation == COMPILED else lambda layer: layer
    device = "cuda" if ours.device == "gpu" else "cpu"
    step = pytorch_networks.create_step(ours.operation, device, ours.variant, compiler)
    output = step()
    if output.shape != ours.sizes or not output.isfinite().all():
        raise ResultsError(f"{implementation} is wrong for {ours.operation}")
    return step


def checked_call(ours: Result, implementation: str) -> Callable[[], object]:
    checked = checked_network if ours.operation in NETWORKS else checked_operation
    return checked(ours, implementation)


def fill_compiler_cache(ours: Result) -> None:
    checked_call(ours, COMPILED)


def measure(ours: Result, implementation: str, seconds: float) -> Result:
    call = checked_call(ours, implementation)
    times = time_calls(call, ours.device == "gpu", seconds, ours.samples)
    median = statistics.median(times)
    speed = ours.median_us / median
    return replace(
        ours,
        implementation=implementation,
        error="",
        samples=len(times),
        median_us=median,
        stddev_us=statistics.stdev(times),
        calls_per_second=1e6 / median,
        gflops=ours.gflops * speed,
        gb_per_second=ours.gb_per_second * speed,
        fraction_of_limit=ours.fraction_of_limit * speed,
    )


def implementations(ours: Result, compile_networks: bool) -> tuple[str, ...]:
    if ours.operation not in NETWORKS:
        return (EAGER,) if ours.operation in LAYERS else (EAGER, COMPILED)
    if ours.device == "gpu" and ours.variant == "int8":
        return ()
    # On the CPU the compiler does not take prepacked weights, and is slower without them.
    return (EAGER, COMPILED) if compile_networks and ours.device == "gpu" else (EAGER,)


def missing_rows(
    results: list[Result], on_cpu: bool, compile_networks: bool
) -> list[tuple[Result, str]]:
    if not on_cpu and not torch.cuda.is_available():
        raise ResultsError("PyTorch sees no GPU; --cpu times the CPU's rows")
    ours = [
        row
        for row in results
        if (row.implementation, row.cache) in ((LIBRARY, "warm"), ("eager", "warm"))
        and row.operation in OPERATIONS
        and row.type in DTYPES
        and row.layout != "unaligned"
        and (row.device == "cpu" if on_cpu else row.device_name == torch.cuda.get_device_name())
    ]
    if not ours:
        raise ResultsError(
            "the file has no row for this device with an operation that this script can time"
        )
    done = {(row.problem, row.implementation) for row in results}
    return [
        (row, name)
        for row in ours
        for name in implementations(row, compile_networks)
        if (row.problem, name) not in done
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="the file to read and append to")
    parser.add_argument(
        "--cpu", action="store_true", help="time the CPU's rows; OMP_NUM_THREADS should match them"
    )
    parser.add_argument("--seconds", type=float, default=0.05, help="how long to time each for")
    parser.add_argument("--jobs", type=int, default=1, help="processes that compile beforehand")
    parser.add_argument(
        "--compile-networks", action="store_true", help="on a GPU, also time compiled networks"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.seconds <= 60:
        parser.error("--seconds must be above 0, and at most 60")

    torch.backends.cudnn.allow_tf32 = False  # so that a float convolution has float's accuracy
    missing = missing_rows(read_results(arguments.csv), arguments.cpu, arguments.compile_networks)
    if arguments.jobs > 1 and missing:
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        with multiprocessing.get_context("spawn").Pool(arguments.jobs) as pool:
            pool.map(fill_compiler_cache, [row for row, name in missing if name == COMPILED], 1)
    for number, (ours, implementation) in enumerate(missing, 1):
        theirs = measure(ours, implementation, arguments.seconds)
        append_result(arguments.csv, theirs)
        print(
            f"[{number} of {len(missing)}] {ours.operation}<{ours.type}> {ours.shape} "
            f"{ours.variant}: {implementation} {theirs.median_us:.1f} us, "
            f"{theirs.median_us / ours.median_us:.2f} x our time",
            flush=True,
        )


if __name__ == "__main__":
    try:
        main()
    except (ResultsError, OSError) as error:
        sys.exit(f"time_pytorch.py: {error}")
