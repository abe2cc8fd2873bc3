"""The networks of cu-transformer-speed-test in PyTorch, with random weights.

They take every shortcut that PyTorch offers. Projections are merged, the CPU's weights are
prepacked, the cache's length is a constant, rotary angles come from a table, and beams are never
reordered.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

Step = Callable[[], Tensor]
functional = torch.nn.functional


@dataclass(frozen=True)
class Case:
    """The fields of network_sizes and network_case, in networks/network.h."""

    layers: int
    width: int
    heads: int
    key_heads: int
    hidden: int
    features: int = 0
    frames: int = 0
    vocabulary: int = 0
    context: int = 0
    cached: int = 0
    batch: int = 1
    beams: int = 1
    new_tokens: int = 1

    @property
    def depth(self) -> int:
        return self.width // self.heads


@dataclass(frozen=True)
class Builder:
    """Creates tensors on the device, in the types that suit a weight format."""

    case: Case
    device: str
    format: str
    compiler: Callable[[Any], Any]  # applied to a layer's function, which all the layers share

    @property
    def dtype(self) -> torch.dtype:
        if self.device == "cpu":
            return torch.bfloat16 if self.format == "bfloat16" else torch.float32
        return {"float": torch.float32, "bfloat16": torch.bfloat16}.get(self.format, torch.float16)

    def normal(self, *sizes: int, scale: float = 1, mean: float = 0) -> Tensor:
        return torch.empty(sizes, dtype=self.dtype, device=self.device).normal_(mean, scale)

    def cache(self, sequences: int, rows: int) -> Tensor:
        """Keys and then values, each with the heads outermost."""
        return self.normal(2, sequences, self.case.key_heads, rows, self.case.depth)

    def rotation(self, first: int, count: int) -> Tensor:
        """The cosines and the signed sines of `count` positions."""
        pairs = self.case.depth // 2
        frequencies = 10000 ** -(torch.arange(pairs, device=self.device) / pairs)
        angles = torch.arange(first, first + count, device=self.device)[:, None] * frequencies
        cosines, sines = angles.cos(), angles.sin()
        table = torch.stack([torch.cat([cosines, cosines], 1), torch.cat([-sines, sines], 1)])
        return table.to(self.dtype)


# ---- Shared layers ----


class Linear:
    """On the CPU, half and int8 weights go to FBGEMM, and the others to oneDNN."""

    def __init__(self, b: Builder, inputs: int, outputs: int, bias: bool = True) -> None:
        self.kind = b.format if b.device == "cpu" else "plain"
        self.bias = b.normal(outputs, scale=0.1) if bias else None
        weights = b.normal(outputs, inputs, scale=inputs**-0.5)
        if self.kind == "int8":
            step = weights.abs().max().item() / 127
            weights = torch.quantize_per_tensor(weights, step, 0, torch.qint8)
            weights = torch.ops.quantized.linear_prepack(weights, self.bias)
        elif self.kind == "half":
            weights = torch.ops.quantized.linear_prepack_fp16(weights, self.bias)
        elif self.kind != "plain":
            weights = torch.ops.mkldnn._reorder_linear_weight(weights)
        self.weights = weights

    def __call__(self, x: Tensor) -> Tensor:
        if self.kind == "plain":
            return functional.linear(x, self.weights, self.bias)
        if self.kind == "int8":
            return torch.ops.quantized.linear_dynamic(x, self.weights)
        if self.kind == "half":
            return torch.ops.quantized.linear_dynamic_fp16(x, self.weights)
        return torch.ops.mkldnn._linear_pointwise(x, self.weights, self.bias, "none", [], "")


class Convolution:
    """A 2-D convolution of height 1 can keep the channels last, and so needs no transposes."""

    def __init__(self, b: Builder, inputs: int, taps: int, stride: int, groups: int = 1) -> None:
        shape = b.case.width, inputs // groups, 1, taps
        weights = b.normal(*shape, scale=(shape[1] * taps) ** -0.5)
        self.weights = weights.to(memory_format=torch.channels_last)
        self.bias = b.normal(b.case.width, scale=0.1)
        self.options = (1, stride), (0, taps // 2), 1, groups

    def __call__(self, x: Tensor) -> Tensor:
        image = x[:, None].permute(0, 3, 1, 2)
        return functional.conv2d(image, self.weights, self.bias, *self.options)[:, :, 0].mT


class Norm:
    def __init__(self, b: Builder) -> None:
        self.scale = b.normal(b.case.width, scale=0.1, mean=1)
        self.offset = b.normal(b.case.width, scale=0.1)

    def __call__(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, self.scale.shape, self.scale, self.offset)

    def rms(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.scale.shape, self.scale, 1e-5)


class Block:
    """A pre-norm residual block, which applies `mix` between two linear layers."""

    def __init__(self, b: Builder, projected: int, mixed: int) -> None:
        self.norm = Norm(b)
        self.enter, self.leave = Linear(b, b.case.width, projected), Linear(b, mixed, b.case.width)

    def __call__(self, x: Tensor, mix: Callable[[Tensor], Tensor], weight: float = 1) -> Tensor:
        return x.add(self.leave(mix(self.enter(self.norm(x)))), alpha=weight)


def split_heads(c: Case, x: Tensor) -> Tensor:
    return x.unflatten(2, (-1, c.depth)).transpose(1, 2)


def split_qkv(c: Case, qkv: Tensor, rotation: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    qk, values = split_heads(c, qkv).split([c.heads + c.key_heads, c.key_heads], 1)
    if rotation is not None:
        swapped = qk.unflatten(3, (2, -1)).flip(3).flatten(3)
        qk = torch.addcmul(qk * rotation[0], swapped, rotation[1])
    return qk[:, : c.heads], qk[:, c.heads :], values


def attend(queries: Tensor, keys: Tensor, values: Tensor, causal: bool = False) -> Tensor:
    """With one token, the heads that share keys become the queries of one head."""
    sequences, heads, tokens, depth = queries.shape
    if tokens == 1:
        queries = queries.reshape(sequences, keys.shape[1], -1, depth)
    y = functional.scaled_dot_product_attention(
        queries, keys, values, is_causal=causal, enable_gqa=queries.shape[1] != keys.shape[1]
    )
    return (y if tokens == 1 else y.transpose(1, 2)).reshape(sequences, tokens, heads * depth)


def attend_to_cache(c: Case, qkv: Tensor, cache: Tensor, rotation: Tensor | None = None) -> Tensor:
    queries, keys, values = split_qkv(c, qkv, rotation)
    end = c.cached + 1
    cache[0, :, :, end - c.new_tokens : end] = keys
    cache[1, :, :, end - c.new_tokens : end] = values
    return attend(queries, cache[0, :, :, :end], cache[1, :, :, :end], c.new_tokens > 1)


class Vocabulary:
    """The input and output embeddings. PyTorch cannot gather prepacked rows, so they are untied."""

    def __init__(self, b: Builder) -> None:
        c = b.case
        self.tokens = torch.randint(
            c.vocabulary, (c.batch * c.beams, c.new_tokens), device=b.device
        )
        self.embedding = b.normal(c.vocabulary, c.width, scale=c.width**-0.5)
        # cuBLAS is slow on rows of an odd length.
        self.output, self.size = (
            Linear(b, c.width, -(-c.vocabulary // 64) * 64, False),
            c.vocabulary,
        )

    def embed(self) -> Tensor:
        return functional.embedding(self.tokens, self.embedding)

    def predict(self, x: Tensor) -> Tensor:
        logits = self.output(x)[:, : self.size]
        self.next_tokens = logits.argmax(1)
        return logits


# ---- The networks ----


def whisper_encoder(b: Builder) -> Step:
    c = b.case
    features, positions = b.normal(c.batch, 2 * c.frames, c.features), b.normal(c.frames, c.width)
    stem, norm = [Convolution(b, c.features, 3, 1), Convolution(b, c.width, 3, 2)], Norm(b)
    layers = [
        (Block(b, 3 * c.width, c.width), Block(b, c.hidden, c.hidden)) for _ in range(c.layers)
    ]

    def layer(x: Tensor, attention: Block, feed_forward: Block) -> Tensor:
        x = attention(x, lambda qkv: attend(*split_qkv(c, qkv, None)))
        return feed_forward(x, functional.gelu)

    run_layer = b.compiler(layer)

    def step() -> Tensor:
        x = functional.gelu(stem[1](functional.gelu(stem[0](features)))) + positions
        for parameters in layers:
            x = run_layer(x, *parameters)
        return norm(x).flatten(0, 1)

    return step


def whisper_decoder(b: Builder) -> Step:
    c = b.case
    vocabulary, positions, norm = Vocabulary(b), b.normal(c.context, c.width), Norm(b)
    shapes = (3 * c.width, c.width), (c.width, c.width), (c.hidden, c.hidden)
    layers = [
        (
            [Block(b, *shape) for shape in shapes],
            b.cache(c.batch * c.beams, c.context),
            b.cache(c.batch, c.frames),
        )
        for _ in range(c.layers)
    ]

    def layer(x: Tensor, blocks: list[Block], cache: Tensor, memory: Tensor) -> Tensor:
        def attend_to_memory(queries: Tensor) -> Tensor:
            beams = split_heads(c, queries.view(c.batch, c.beams, c.width))
            return attend(beams, memory[0], memory[1]).reshape(queries.shape)

        x = blocks[0](x, lambda qkv: attend_to_cache(c, qkv, cache))
        x = blocks[1](x, attend_to_memory)
        return blocks[2](x, functional.gelu)

    run_layer = b.compiler(layer)

    def step() -> Tensor:
        x = vocabulary.embed() + positions[c.cached]
        for parameters in layers:
            x = run_layer(x, *parameters)
        return vocabulary.predict(norm(x[:, 0]))

    return step


def conformer(b: Builder) -> Step:
    c = b.case
    features, rotation = b.normal(c.batch, 4 * c.frames, c.features), b.rotation(0, c.frames)
    subsampling = [Convolution(b, c.features, 3, 2), Convolution(b, c.width, 3, 2)]
    feed_forward = c.hidden, c.hidden
    shapes = feed_forward, (3 * c.width, c.width), (2 * c.width, c.width), feed_forward
    layers = [
        ([Block(b, *shape) for shape in shapes], Convolution(b, c.width, 31, 1, c.width), Norm(b))
        for _ in range(c.layers)
    ]

    def layer(x: Tensor, blocks: list[Block], depthwise: Convolution, norm: Norm) -> Tensor:
        x = blocks[0](x, functional.silu, 0.5)
        x = blocks[1](x, lambda qkv: attend(*split_qkv(c, qkv, rotation)))
        x = blocks[2](x, lambda y: functional.silu(depthwise(functional.glu(y))))
        return norm(blocks[3](x, functional.silu, 0.5))

    run_layer = b.compiler(layer)

    def step() -> Tensor:
        x = subsampling[1](subsampling[0](features).relu_()).relu_()
        for parameters in layers:
            x = run_layer(x, *parameters)
        return x.flatten(0, 1)

    return step


def llama(b: Builder) -> Step:
    c = b.case
    vocabulary, norm = Vocabulary(b), Norm(b)
    rotation = b.rotation(c.cached + 1 - c.new_tokens, c.new_tokens)
    projected = c.width + 2 * c.key_heads * c.depth
    shapes = (c.width, projected), (c.width, c.width), (c.width, 2 * c.hidden), (c.hidden, c.width)
    layers = [
        (
            [Norm(b), Norm(b)],
            [Linear(b, *shape, False) for shape in shapes],
            b.cache(c.batch, c.context),
        )
        for _ in range(c.layers)
    ]

    def layer(x: Tensor, norms: list[Norm], linears: list[Linear], cache: Tensor) -> Tensor:
        qkv, out, gate_and_up, down = linears
        x = x + out(attend_to_cache(c, qkv(norms[0].rms(x)), cache, rotation))
        gates, values = gate_and_up(norms[1].rms(x)).chunk(2, 2)
        return x + down(functional.silu(gates) * values)

    run_layer = b.compiler(layer)

    def step() -> Tensor:
        x = vocabulary.embed()
        for parameters in layers:
            x = run_layer(x, *parameters)
        return vocabulary.predict(norm.rms(x[:, -1]))

    return step


# ---- The cases ----

WHISPERS = {
    "whisper-large": Case(32, 1280, 20, 20, 5120, 128, 1500, 51866, 448, 100),
    "whisper-base": Case(6, 512, 8, 8, 2048, 80, 1500, 51865, 448, 100),
}
CONFORMER = Case(17, 512, 8, 8, 2048, 80, 250)
LLAMAS = {
    "llama-1b": Case(16, 2048, 32, 8, 8192, 0, 0, 128256, 512, 255),
    "llama-135m": Case(30, 576, 9, 3, 1536, 0, 0, 49152, 512, 255),
}
TINY = Case(2, 64, 4, 4, 96, 10, 21, 101, 16, 9)

CASES = {
    "conformer-encoder": (conformer, CONFORMER),
    "conformer-clips": (conformer, replace(CONFORMER, batch=16)),
    "tiny-whisper-beams": (whisper_decoder, replace(TINY, batch=2, beams=3)),
    "tiny-whisper-clips": (whisper_encoder, replace(TINY, batch=3)),
    "tiny-conformer-clips": (conformer, replace(TINY, batch=3)),
    "tiny-llama-batch": (llama, replace(TINY, key_heads=2, batch=3)),
    "tiny-llama-prompt": (llama, replace(TINY, key_heads=2, batch=2, new_tokens=10)),
}
for model, sizes in WHISPERS.items():
    CASES[f"{model}-token"] = whisper_decoder, sizes
    CASES[f"{model}-beams"] = whisper_decoder, replace(sizes, beams=5)
    CASES[f"{model}-batch"] = whisper_decoder, replace(sizes, batch=32)
    CASES[f"{model}-encoder"] = whisper_encoder, sizes
    CASES[f"{model}-clips"] = whisper_encoder, replace(sizes, batch=16)
for model, sizes in LLAMAS.items():
    CASES[f"{model}-token"] = llama, sizes
    CASES[f"{model}-batch"] = llama, replace(sizes, batch=32)
    CASES[f"{model}-prompt"] = llama, replace(sizes, new_tokens=256)


def captured(step: Step) -> Step:
    """The step as a CUDA graph. A first run on a side stream compiles and plans its kernels."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = step()

    def replay(_owner_of_the_weights: Step = step) -> Tensor:
        graph.replay()
        return output

    return replay


def create_step(name: str, device: str, weight_format: str, compiler: Callable[[Any], Any]) -> Step:
    network, case = CASES[name]
    step = network(Builder(case, device, weight_format, compiler))
    return step if device == "cpu" else captured(step)
