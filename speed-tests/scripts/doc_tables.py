"""Builds the tables of the docs. Each function builds the table with its own name."""

import math
import statistics
from collections.abc import Callable

from figures import (
    Figures,
    Table,
    largest_error,
    limits,
    number,
    peer_ratios,
    percentages,
    select,
    spaced,
    span,
    tera_operations,
    times,
)
from speed_results import LIBRARY, Result, ResultsError

WHY = "Why"
CUBE, ODD_CUBE, SQUARE, ARRAY = "4096x4096x4096", "4095x4095x4095", "8192x8192", "128x1024x1024"
FORMATS = ["float", "half", "bfloat16", "int8"]
PRODUCT_TYPES = {
    "float": "float",
    "float/fp32": "float, FP32 mode",
    "float/tf32": "float, TF32 mode",
    "float/half": "float, half mode",
    "float/split": "float, split mode",
    "double": "double",
    "half": "half",
    "half/half-sums": "half, accumulating in half",
    "half-float": "half -> float",
    "bfloat16": "bfloat16",
    "bfloat16-float": "bfloat16 -> float",
    "int8-int32": "int8 -> int32",
    "int8-float": "int8 -> float",
    "complex-int8": "complex int8 -> complex float",
    "complex-float": "complex float",
    "complex-double": "complex double",
}


def headlines(f: Figures) -> Table:
    def on_gpu(title: str, peer: str, operation: str, shape: str, variant: str = "") -> list[str]:
        ours, theirs = (
            f.gpu(operation, shape, variant=variant, implementation=who) for who in (LIBRARY, peer)
        )
        gain = theirs[0].median_us / ours[0].median_us
        return [f"H100: {title}", f"{times(ours)} us", f"{peer} {times(theirs)} us", number(gain)]

    def network(title: str) -> list[str]:
        ours, theirs, gain = f.others["gpu-networks"][title].values()
        return [f"H100: {title}", f"{ours} us", f"PyTorch {theirs} us", gain]

    def on_cpu(title: str, group: str, case: str) -> list[str]:
        ours, theirs, gain = f.others[group][case].values()
        return [f"One core: {title}", f"{ours} s", f"{theirs} s", gain]

    def whisper(title: str, our_weights: str, their_weights: str) -> list[str]:
        ours, theirs = (
            f.others["cpu-whisper"][case]["Whole program, ms"]
            for case in (f"{LIBRARY}, {our_weights}", f"whisper.cpp, {their_weights}")
        )
        gain = float(theirs.replace(",", "")) / float(ours.replace(",", ""))
        return [f"One core: {title}", f"{ours} ms", f"whisper.cpp {theirs} ms", number(gain)]

    [vector_gain] = f.others["cpu-vector"]["The geometric mean of its 32 lines"].values()
    return [
        ["What was measured", LIBRARY, "Baseline", "Speed-up"],
        on_gpu("float AddMatMat, 4096^3", "cuBLAS", "AddMatMatEx", CUBE, "NN"),
        on_gpu("softmax of rows, 32768 x 4096", "cuDNN", "SoftMaxPerRow", "32768x4096"),
        on_gpu("softmax of rows, 512 x 262144", "cuDNN", "SoftMaxPerRow", "512x262144"),
        network("Whisper large-v3, one token"),
        network("Whisper large-v3, the encoder on 30 s"),
        ["One core: cu-vector-speed-test, geometric mean", "", "Kaldi", vector_gain],
        whisper("Whisper base on 24 s of speech", "half", "half"),
        whisper("the same in int8, against 4 bits", "int8", "4 bits"),
        on_cpu("a Kaldi chain model on 36 s", "cpu-nnet3", "TDNN-F on 36 s, float"),
        on_cpu("the same in int8", "cpu-nnet3", "TDNN-F on 36 s, int8"),
        on_cpu("MFCCs of 56 minutes", "cpu-speech", "MFCCs of 56 minutes"),
    ]


def gpu_limits(f: Figures) -> Table:
    rate = f.gpu("Sum", "16")[0].copy_gb_per_second
    return [*f.group("gpu-limits", "Limit"), ["A copy, read plus written", f"{rate:,.0f} GB/s"]]


def vectors(f: Figures) -> Table:
    table = [["Operation", "Size", "Float", "NVIDIA library, float", "Double", "Kaldi, double"]]
    vector_sizes = {"16 to 1024": "16 1024", "2^20": "1048576", "2^26": "67108864"}
    matrix_sizes = {"16 to 1024": "16x16 1024x1024", "8192": SQUARE}
    peers = {"Sum": "CUB", "VecVec": "cuBLAS", "ApplySoftMax": "", "AddDiagMatMat": ""}
    for operation, peer in peers.items():
        for size, shape in (matrix_sizes if operation == "AddDiagMatMat" else vector_sizes).items():
            theirs = peer and f"{peer} {times(f.gpu(operation, shape, implementation=peer))}"
            kaldi = f.other("kaldi-gpu-vectors", operation, "Kaldi") if "to" in size else ""
            single, double = (times(f.gpu(operation, shape, type=t)) for t in ("float", "double"))
            table.append([operation, size, single, theirs, double, kaldi])
    single, double = (f.other("gpu-vecvecone", "VecVecOne", t) for t in ("float", "double"))
    return [*table, ["Create, Set, VecVec, free", "16 to 1024", single, "", double, ""]]


def softmax(f: Figures) -> Table:
    table = [["Softmax along", "Shape", "Softmax", "Log-softmax", "Unaligned", "cuDNN", "Limit"]]
    rows = "1024x1024 262144x64 16384x1024 32768x4096 19200x6024 4096x32768 512x262144"
    for lines, kind, variant, shapes in [
        ("Rows", "PerRow", "", rows),
        ("Columns", "PerCol", "", "262144x64 16384x1024 131072x1024"),
        ("First axis", "AlongAxis", "axis0", ARRAY),
        ("Middle axis", "AlongAxis", "axis1", ARRAY),
    ]:
        for shape in shapes.split():
            outer, _, width = shape.rpartition("x")
            ours = f.gpu(f"SoftMax{kind}", shape, variant=variant)
            others = [
                f.gpu(f"LogSoftMax{kind}", shape, variant=variant),
                f.gpu(f"SoftMax{kind}", f"{outer}x{int(width) - 1}", variant=variant),
                f.gpu(f"SoftMax{kind}", shape, variant=variant, implementation="cuDNN"),
            ]
            table.append([lines, spaced(shape), times(ours), *map(times, others), limits(ours)])
    return table


def softmax_types(f: Figures) -> Table:
    table = [["Type", "Rows of 4096", "Columns of 32768", "Middle axis", "Limit"]]
    for name in ("double", "half", "bfloat16"):
        rows, columns = (f.gpu(f"SoftMaxPer{k}", "32768x4096", type=name) for k in ("Row", "Col"))
        axis = f.gpu("SoftMaxAlongAxis", ARRAY, type=name, variant="axis1")
        table.append([name, times(rows), times(columns), times(axis), limits(rows)])
    return table


def softmax_sweep(f: Figures) -> Table:
    table = [["Baseline", "Geometric mean", "Over 100 MB only", "Worst point"]]
    for peer, title in {
        "cuDNN": "cuDNN",
        "PyTorch compiled": "PyTorch, compiled",
        "PyTorch": "PyTorch, eager",
        "unfused": "Four unfused kernels",
        "textbook": "One block for each softmax",
    }.items():
        points = peer_ratios(f.sweep, peer)
        large = [point for point in points if point[0].gb_per_second * point[0].median_us > 1e5]
        means = (statistics.geometric_mean(ratio for _, ratio in some) for some in (points, large))
        row, worst = min(points, key=lambda point: point[1])
        lines = {"SoftMaxPerRow": "rows", "SoftMaxPerCol": "columns"}.get(row.operation)
        where = f"{lines or row.variant.replace('axis', 'axis ')} of {spaced(row.shape)}"
        table.append([title, *(f"{mean:.2f}" for mean in means), f"{worst:.2f}, {where}"])
    return table


def products(f: Figures) -> Table:
    table = [["Types and mode", "4096^3", "cuBLAS", "4095^3, unpadded rows", "cuBLAS"]]
    for name, title in PRODUCT_TYPES.items():
        cells = [
            tera_operations(
                f.gpu("AddMatMatEx", shape, optional=shape != CUBE, type=name, implementation=who)
            )
            for shape in (CUBE, ODD_CUBE)
            for who in (LIBRARY, "cuBLAS")
        ]
        table.append([title, *cells[:3], cells[3] or (cells[2] and "refused")])
    return table


def small_products(f: Figures) -> Table:
    def cell(shape: str, name: str) -> str:
        ours = f.gpu("AddMatMatEx", shape, type=name, variant="NN")
        theirs = [ratio * row.median_us for row, ratio in points if row in ours]
        return f"{times(ours)} ({span(theirs) or 'refused'})"

    points = peer_ratios(f.products, "cuBLAS")
    types = ("float", "half", "int8-int32")
    shapes = dict.fromkeys(row.shape for row in f.products)
    rows = [[spaced(shape), *(cell(shape, name) for name in types)] for shape in shapes]
    return [["m x n x k", *(PRODUCT_TYPES[name] for name in types)], *rows]


def gpu_weights(f: Figures) -> Table:
    def line(title: str, shape: str, show: Callable[[list[Result]], str]) -> list[str]:
        def cell(name: str, who: str) -> str:
            return show(f.gpu("AddMatWeights", shape, variant=name, implementation=who))

        return [title, *(f"{cell(name, LIBRARY)} ({cell(name, 'cuBLAS')})" for name in FORMATS)]

    compared = select(f.layers, {"implementation": "cuBLAS"})
    rows = [line(spaced(s), s, times) for s in dict.fromkeys(row.shape for row in compared)]
    return [["m x n x k", *FORMATS], *rows, line("Error at 4096^3", CUBE, largest_error)]


def slower_products(f: Figures) -> Table:
    excess = [1 / ratio - 1 for _, ratio in peer_ratios(f.products, "cuBLAS")]
    counts = [str(len(excess)), str(sum(x > 0.05 for x in excess)), f"{max(excess):.0%} slower"]
    return [["Cases", "Over 5% slower than cuBLAS", "Worst case"], counts]


def product_errors(f: Figures) -> Table:
    table = [["Types and mode", "Error"]]
    for name, title in PRODUCT_TYPES.items():
        table.append([title, largest_error(f.gpu("AddMatMatEx", CUBE, type=name))])
    return table + f.group("split-error", "")[1:]


def dense(f: Figures) -> Table:
    table = [["Operation", LIBRARY, "Share of copy bandwidth", "Kaldi"]]
    for operation, variant, title in [
        ("CopyFromMat", "N", ""),
        ("CopyFromMat", "T", "CopyFromMat, transposed"),
        ("Scale", "", ""),
        ("Tanh", "", ""),
        ("AddMat", "N", ""),
        ("AddVecToRows", "same", ""),
        ("RepeatRow", "same", "CopyRowsFromVec, repeating a row"),
        ("AddRowSumMat", "", ""),
        ("TraceMatMat", "N", "TraceMatMat, the slower transposition"),
        ("CopyRows", "", ""),
        ("CopyCols", "", ""),
        ("CopyToRows", "", ""),
        ("GroupPnorm", "p=2", "GroupPnorm, p = 2"),
        ("ComputeLstmNonlinearity", "plain", ""),
        ("NormalizePerRow", "plain", ""),
        ("DiffSoftmaxPerRow", "", ""),
        ("SetRandn", "", ""),
    ]:
        rows = f.gpu(operation, SQUARE, variant=variant)
        kaldi = "" if variant == "T" else f.other("kaldi-gpu", operation, "Kaldi")
        table.append([title or operation, times(rows), percentages(rows), kaldi])
    return table


def factorisations(f: Figures) -> Table:
    names = ("Cholesky", "SymInvertPosDef", "Invert", "Eig")
    rows = [[n, times(f.gpu(n, "2048x2048")), f.other("kaldi-gpu", n, "Kaldi")] for n in names]
    return [["2048 x 2048", LIBRARY, "Kaldi"], *rows]


def small_factorisations(f: Figures) -> Table:
    shapes = ("16x16", "64x64", "256x256")
    names = ("Cholesky", "SolvePosDef", "Invert", "Eig", "Svd")
    rows = [[n, *(times(f.gpu(n, shape)) for shape in shapes)] for n in names]
    return [["Operation", *(shape.replace("x", " x ") for shape in shapes)], *rows]


def graphs(f: Figures) -> Table:
    table = [["Program", "Eager", "Recorded", "Optimised", "Deferred", "PyTorch in a CUDA graph"]]
    for title, operation, shape, name in [
        ("TDNN-F, 1 utterance", "Tdnnf", "82x1536", "float"),
        ("TDNN-F, 1 utterance, half mode", "Tdnnf", "82x1536", "float/half"),
        ("TDNN-F, 128 utterances", "Tdnnf", "10496x1536", "float"),
        ("TDNN-F, 128 utterances, half mode", "Tdnnf", "10496x1536", "float/half"),
        ("TDNN-F, 1 utterance, float weights", "Weights", "82x1536", "float"),
        ("TDNN-F, 1 utterance, half weights", "Weights", "82x1536", "float/half"),
        ("TDNN-F, 128 utterances, float weights", "Weights", "10496x1536", "float"),
        ("TDNN-F, 128 utterances, half weights", "Weights", "10496x1536", "float/half"),
        ("8448 x 1536 x 320, bias, ReLU, batch norm and bypass", "Layer", "8448x1536", "float"),
        ("GMM scoring, 200 frames", "Gmm", "200x13", "float"),
        ("100 dependent vector operations", "Chain", "1x256", "float"),
        ("Five elementwise calls, 8192 x 8192", "FiveMaps", SQUARE, "float"),
    ]:
        ways = ("eager", "recorded", "optimised", "deferred")
        ours = (times(f.gpu(operation, shape, type=name, implementation=way)) for way in ways)
        theirs = f.other("pytorch-graph", shape, "PyTorch") if name == "float" else ""
        table.append([title, *ours, theirs])
    return table


def training(f: Figures) -> Table:
    table = [["Batch", "Eager", "Optimised", "Deferred", "Eager, on cuBLAS", "PyTorch"]]
    columns = [("float", way) for way in ("eager", "optimised", "deferred")]
    columns += [("float/fp32", "eager"), ("float", "PyTorch")]
    for batch, shape in [("8", "560x1536"), ("128", "8960x1536")]:
        rows = (f.gpu("Training", shape, type=name, implementation=who) for name, who in columns)
        table.append([batch, *map(times, rows)])
    return table


def lengths(f: Figures) -> Table:
    table = [["Frames", "Eager", "Deferred"]]
    for title, shape in [("101 to 300", "300x1536"), ("1,401 to 1,600", "1600x1536")]:
        ways = ("eager", "deferred")
        ours = (f.gpu("Lengths", shape, type="float", implementation=way) for way in ways)
        table.append([title, *map(times, ours)])
    first = f.gpu("Lengths", "300x1536", implementation="first")
    return [*table, ["300, the first call of a process", "", times(first)]]


def against_pytorch(f: Figures, heading: str, operation: str, titles: dict[str, str]) -> Table:
    def cell(shape: str, name: str, who: str) -> str:
        return times(f.gpu(operation, shape, type=name, implementation=who))

    columns = [("float", LIBRARY), ("float", "PyTorch")]
    columns += [("half", who) for who in (LIBRARY, "PyTorch", "cuDNN")]
    rows = [[title, *(cell(shape, *c) for c in columns)] for shape, title in titles.items()]
    return [[heading, *(name if who == LIBRARY else who for name, who in columns)], *rows]


def gpu_attention(f: Figures) -> Table:
    titles = {
        "1x499x499": "1 sequence, 12 heads, 499 frames",
        "16x499x499": "16 sequences, 12 heads, 499 frames",
        "8x1500x1500": "8 sequences, 20 heads, 1500 frames",
        "1x1x1500": "One query, 6 heads, 1500 keys",
    }
    return against_pytorch(f, "Attention, head dimension 64", "Attention", titles)


def gpu_convolution(f: Figures) -> Table:
    titles = {
        "160000x1x512": "160000 frames, 1 -> 512, 10 taps, stride 5",
        "31999x512x512": "31999 frames, 512 -> 512, 3 taps, stride 2",
        "499x768x768": "499 frames, 768 -> 768, 128 taps, 16 groups",
        "16000x512x512": "16000 frames, 512 channels, depthwise, 31 taps",
    }
    return against_pytorch(f, "Convolution", "Conv1d", titles)


def gpu_speech(f: Figures) -> Table:
    table = [["Task", "float", "half"]]
    for title, operation, shape, variant, way in [
        ("Layer norm, 65536 x 768", "LayerNormPerRow", "65536x768", "", LIBRARY),
        ("GELU, 65536 x 768", "Gelu", "65536x768", "", LIBRARY),
        ("Real FFT, 360000 x 512", "RealFftPerRow", "360000x512", "forward", LIBRARY),
        ("Real FFT, 360000 x 400", "RealFftPerRow", "360000x400", "forward", LIBRARY),
        ("80 filterbanks of 10 s", "Fbank", "1x160000", "", "eager"),
        ("80 filterbanks of an hour", "Fbank", "1x57600000", "", "eager"),
        ("wav2vec2-base on 10 s, deferred", "Wav2vec2", "160000x1", "", "deferred"),
    ]:
        wanted = {"variant": variant, "implementation": way}
        half = f.gpu(operation, shape, optional=True, type="half float/half", **wanted)
        single = f.gpu(operation, shape, optional=False, **wanted)
        table.append([title, times(single), times(half)])
    return table


def skinny(f: Figures) -> Table:
    """A row's rate counts only its elements, but the rows' padding also uses bandwidth."""

    def with_padding(row: Result) -> str:
        cols = row.sizes[1]
        return f"{row.fraction_of_copy * math.ceil(cols / 4) * 4 / cols:.0%}"

    shapes = list(dict.fromkeys(row.shape for row in f.skinny))
    table = [["Operation", *map(spaced, shapes)]]
    for operation, variant, title in [
        ("MatrixSet", "", "Set"),
        ("CopyFromMat", "N", ""),
        ("CopyFromMat", "T", "CopyFromMat, transposed"),
        ("AddVecToRows", "same", ""),
        ("CopyRows", "", ""),
        ("AddRowSumMat", "", ""),
        ("AddColSumMat", "", ""),
        ("FindRowMaxId", "", ""),
        ("SoftMaxPerRow", "", ""),
        ("SoftMaxPerCol", "", ""),
        ("LayerNormPerRow", "", ""),
        ("TopKPerRow", "", ""),
    ]:
        rows = select(f.skinny, {"operation": operation, "variant": variant})
        table.append([title or operation, *map(with_padding, rows)])
    return table


def cpu_weights(f: Figures) -> Table:
    table = [["m x n x k", *FORMATS]]
    for shape in dict.fromkeys(row.shape for row in f.cpu()):
        table.append([spaced(shape), *(times(f.cpu(shape=shape, variant=v)) for v in FORMATS)])
    return [*table, ["Error", *(largest_error(f.cpu(variant=v)) for v in FORMATS)]]


def cpu_weights_speed_up(f: Figures) -> Table:
    def line(title: str, ours: list[Result], theirs: list[Result]) -> list[str]:
        their_times = {(row.shape, row.variant): row.median_us for row in theirs}
        cells = [title]
        for name in FORMATS:
            rows = select(ours, {"variant": name})
            ratios = [their_times[row.shape, name] / row.median_us for row in rows]
            cells.append(f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f})")
        return cells

    def against_onednn(title: str, cache: str) -> list[str]:
        return line(title, f.cpu(cache=cache), f.cpu(cache=cache, implementation="oneDNN"))

    return [
        ["Speed-up", *FORMATS],
        against_onednn("Over oneDNN, with the weights in the cache", "warm"),
        against_onednn("Over oneDNN, with the weights in main memory", "cold"),
        line("Two cores over one, for m of 37 or more", f.cpu(2), f.cpu()),
    ]


def cpu_few_rows(f: Figures) -> Table:
    table = [["m x n x k", "b transposed", "b not transposed"]]
    for shape in dict.fromkeys(row.shape for row in f.cpu(operation="AddMatMat")):
        plain = (f.cpu(operation="AddMatMat", shape=shape, variant=v) for v in ("NT", "NN"))
        table.append([spaced(shape), *map(times, plain)])
    return table


def cpu_attention(f: Figures) -> Table:
    titles = {
        "1x1x100": "One query, 100 keys",
        "32x1x1500": "32 sequences of one query, 1500 keys",
        "32x5x1500": "32 sequences of 5 queries, 1500 keys",
        "1x1500x1500": "1500 queries, 1500 keys",
    }
    table = [["8 heads of 64 columns", "Type", "AVX-512", "PyTorch", "AVX2", "PyTorch, AVX2"]]
    for shape, title in titles.items():
        for name in ("float", "half", "bfloat16"):
            cells = [title if name == "float" else "", name]
            for isa in ("avx512", "avx2"):
                rows = [row for row in f.cpu_attention if row.device_name.endswith(isa)]
                for who in (LIBRARY, "PyTorch"):
                    wanted = {"shape": shape, "type": name, "implementation": who}
                    cells.append(times(select(rows, wanted)))
            table.append(cells)
    return table


def cpu_networks(f: Figures) -> Table:
    def cell(case: str, weights: str) -> str:
        rows = select(f.cpu_networks, {"operation": case, "variant": weights})
        [(ours, speed_up)] = peer_ratios(rows, "PyTorch")
        return f"{number(ours.median_us / 1e3)} ({speed_up:.2f})"

    cases = {
        "whisper-base-encoder": "Whisper base, the encoder on 30 s",
        "whisper-base-token": "Whisper base, one token",
        "whisper-base-beams": "Whisper base, one token of 5 beams",
        "conformer-encoder": "Conformer of 104M weights, on 10 s",
        "llama-135m-prompt": "Llama of 135M weights, a prompt of 256 tokens",
        "llama-135m-token": "The same Llama, one token",
        "llama-135m-batch": "The same Llama, one token of 32 sequences",
    }
    rows = [[title, *(cell(case, name) for name in FORMATS)] for case, title in cases.items()]
    return [["Network", *FORMATS], *rows]


def break_even(f: Figures) -> Table:
    """Scales a CPU time down, or up, to the time of the GPU's smallest call that was measured."""
    table = [["Operation", "The GPU is faster from about"]]
    for case, work, smallest, dimensions in [
        ("ApplySoftMax, 1024", 1024, f.gpu("ApplySoftMax", "1024"), 1),
        ("SoftMaxPerRow, 1024 x 1024", 1024**2, f.gpu("SoftMaxPerRow", "1024x1024"), 2),
        ("AddDiagMatMat, 1024 x 1024", 1024**2, f.gpu("AddDiagMatMat", "16x16", variant="NN"), 2),
        ("AddMatMat, 1024^3", 1024**3, f.gpu("AddMatMatEx", "82x1536x160", variant="NN"), 3),
        ("VecVec, 65536", 65536, f.gpu("VecVec", "1024"), 1),
        ("Sum, 65536", 65536, f.gpu("Sum", "1024"), 1),
    ]:
        cpu = float(f.others["cpu"][case][LIBRARY].replace(",", ""))
        side = float(f"{(work * smallest[0].median_us / cpu) ** (1 / dimensions):.1g}")
        size = " x ".join([f"{side:,.0f}"] * dimensions) + (" elements" if dimensions == 1 else "")
        table.append([case.split(",")[0], size])
    return table


def gpu_slow(f: Figures) -> Table:
    table = [["Operation", "Share of copy bandwidth", WHY]]
    for title, operations, variants in [
        ("IsUnit, IsDiagonal, LogSumExp", "IsUnit IsDiagonal MatrixLogSumExp", ""),
        ("MaxWithIndex, MinWithIndex, VecMatVec", "MaxWithIndex MinWithIndex VecMatVec", ""),
        ("Splice", "Splice", ""),
        ("Softmax of columns", "SoftMaxPerCol LogSoftMaxPerCol ApplySoftMaxPerCol", ""),
        ("BackpropLstmNonlinearity", "BackpropLstmNonlinearity", "plain scaled"),
        ("General powers", "Pow MatrixApplyPow PowAbs ApplyPowAbs", " abs signed"),
        ("LogSumExpColumnRanges", "LogSumExpColumnRanges", ""),
        ("Softmax of one huge vector", "ApplySoftMax ApplyLogSoftMax", ""),
        ("Softmax along an axis of length 1", "SoftMaxAlongAxis LogSoftMaxAlongAxis", "axis0"),
        ("IsSymmetric", "IsSymmetric", ""),
        ("RotaryEmbedding of one head", "RotaryEmbedding", ""),
        ("RandCategorical", "RandCategorical", ""),
        ("Norms with a general p", "Norm GroupPnorm DiffGroupPnorm", "p=2.5"),
        ("CopyRowsFromWeights", "CopyRowsFromWeights", ""),
        ("FFTs of rows", "RealFftPerRow ComplexFftPerRow", "forward inverse"),
        ("TopKPerRow", "TopKPerRow", ""),
    ]:
        rows = f.gpu(operations, f"{SQUARE} 67108864 1x{SQUARE}", variant=variants)
        table.append([title, percentages(rows), ""])
    return table


def gpu_few_bytes(f: Figures) -> Table:
    names = ["Trace", "AddElements", "CompObjfAndDeriv"]
    return [names, [times(f.gpu(name, SQUARE)) for name in names]]


def cpu_slow(f: Figures) -> Table:
    headings, *rows = f.group("cpu-slow", "Operation")
    return [[*headings, WHY], *([*row, ""] for row in rows)]


MAKERS: list[Callable[[Figures], Table]] = [
    *(headlines, gpu_limits, vectors, softmax, softmax_types, softmax_sweep, products),
    *(small_products, slower_products, gpu_weights, product_errors, dense, factorisations),
    *(small_factorisations, graphs, training, lengths),
    *(gpu_attention, gpu_convolution, gpu_speech, skinny),
    *(
        cpu_weights,
        cpu_weights_speed_up,
        cpu_few_rows,
        cpu_attention,
        cpu_networks,
        break_even,
        gpu_slow,
        gpu_few_bytes,
        cpu_slow,
    ),
]
# Groups of other-runs.csv that are shown as they are, with the heading of their first column.
GROUPS = {
    "gpu-deferred": "Deferred call and dimension",
    "gpu-networks": "Network",
    "gpu-whisper": "Whisper",
    "gpu-nnet3": "TDNN-F with float weights",
    "cpu": "Operation",
    "cpu-vector": "cu-vector-speed-test",
    "cpu-16": "At dimension 16",
    "cpu-two-cores": "4096 x 4096",
    "cpu-graphs": "Five elementwise calls, 8192 x 8192",
    "cpu-products": "Threads",
    "cpu-weights-memory": "Time over one read",
    "cpu-weights-avx2": "m x n x k",
    "cpu-speech": "Task",
    "cpu-ivectors": "Task",
    "cpu-ctranslate2": "Task",
    "cpu-nnet3": "Model and weights",
    "cpu-nnet3-streams": "Real-time streams",
    "nnet3-memory": "Kilobytes for a stream",
    "cpu-whisper": "Program and weights",
    "whisper-formats": "Weights",
    "cpu-fft": "Frames x samples",
    "cpu-resampling": "Input and output rates, in Hz",
    "model-errors": "Error of",
    "files": "Task",
    "programs": "Measurement",
    "counters": "Operation",
}


def make_tables(figures: Figures) -> dict[str, Table]:
    try:
        made = {make.__name__.replace("_", "-"): make(figures) for make in MAKERS}
        return made | {name: figures.group(name, heading) for name, heading in GROUPS.items()}
    except (KeyError, ValueError) as error:
        raise ResultsError(f"a figure is missing or is not a number: {error}") from None
