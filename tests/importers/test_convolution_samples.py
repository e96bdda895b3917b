"""Real MIOpen and convolution files, against values worked out from their text."""

import csv
import re
from collections import Counter

import pytest

from imported_files import read_sample, reasons, sample_path


def sizes_and_calls(imported, *more):
    found = Counter()
    for key, conv in imported.problems.items():
        names = ("n", "c", "k", "input", "filter", "pad", "stride", *more)
        found[tuple(getattr(conv, name) for name in names)] += imported.calls[key]
    return found


def test_deepbench_is_width_first():
    with sample_path("deepbench_conv.csv").open() as file:
        rows = [list(map(int, row[1:])) for row in list(csv.reader(file))[1:]]
    wanted = Counter(
        (n, c, k, (h, w), (fh, fw), (ph, pw), (sh, sw))
        for w, h, c, n, k, fw, fh, pw, ph, sw, sh in rows
    )
    imported = read_sample("deepbench_conv.csv")
    assert sizes_and_calls(imported) == wanted
    assert (imported.lines, imported.skipped) == (217, {})


def test_benchdnn_has_resnet_50():
    imported = read_sample("benchdnn_conv_resnet_50.txt")
    text = sample_path("benchdnn_conv_resnet_50.txt").read_text()
    lines = [line for line in text.splitlines() if line[:1].isalpha()]
    assert (len(imported.problems), imported.calls.total(), imported.skipped) == (20, 53, {})
    for line, conv in zip(lines, imported.problems.values(), strict=True):
        given = {x: int(n) for x, n in re.findall(r"([a-z]+)(\d+)", line.partition('n"')[0])}
        assert (conv.n, conv.c, conv.k) == (50, given["ic"], given["oc"])
        squares = [(given[name],) * 2 for name in ("ih", "oh", "kh", "ph", "ph")]
        assert [conv.input, conv.output, conv.filter, conv.pad, conv.pad_end] == squares


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("miopen_longflags_resnet50_fp16.txt", "f16"), ("miopen_longflags_mobilenet_fp32.txt", "f32")],
)
def test_long_flags(name, dtype):
    wanted = Counter()
    for line in sample_path(name).read_text().splitlines():
        given = dict(re.findall(r"--(\w+) (\w+)", line))
        counts = [int(given[x]) for x in ("batchsize", "in_channels", "out_channels")]
        stems = ("in", "fil", "pad", "conv_stride")
        pairs = [(int(given[f"{x}_h"]), int(given[f"{x}_w"])) for x in stems]
        direction = {"1": "fwd", "2": "bwd_data", "4": "bwd_weights"}[given["forw"]]
        wanted[(*counts, *pairs, int(given["group_count"]), direction, given["out_layout"])] += 1
    imported = read_sample(name)
    assert sizes_and_calls(imported, "groups", "direction", "output_layout") == wanted
    assert {conv.dtype.name for conv in imported.problems.values()} == {dtype}
    assert imported.skipped == {}


def test_searches_are_not_calls():
    imported = read_sample("miopen_log_jax_issue.txt")
    assert imported.calls == {"conv 32x64x256x256 64x3x3 fwd f32 pad=1x1": 6}
    assert "LogCmdFindConvolution" in reasons(imported)


def test_an_argv_list_and_its_echo_are_one_call():
    imported = read_sample("miopen_driver_output_issue.txt")
    assert imported.calls == {"conv 1x256x256x256 512x1x1 fwd bf16": 1}
    # The driver's own count, further down in the file.
    assert [conv.flops for conv in imported.problems.values()] == [17179869184]
