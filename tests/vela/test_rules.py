"""Each rule of the verifier, on a stream that keeps it and on one that breaks it."""

import random
from dataclasses import replace

import pytest

from accelcheck_vela.stream.commands import Undecodable, commands, unwrap
from accelcheck_vela.stream.corrupt import rewritten
from accelcheck_vela.stream.program import SourceOperator
from accelcheck_vela.stream.verifier import verify
from vela.assembler import BYTES, SHRAM, dma, feature_map, kernel, payload, program, tensor, wait

A, B, C, BUFFER = 0, BYTES, 2 * BYTES, 0x1800
BUFFERED = {"WEIGHT_REGION": 1, "WEIGHT_BASE": BUFFER}
ABS, ADD = ("OP_ELEMENTWISE", 6), ("OP_ELEMENTWISE", 1)
TALL = {"KERNEL_HEIGHT_M1": 4, "IFM_PAD_BOTTOM": 4}
BRICKS = {"OFM_PRECISION": 0x41, "OFM_STRIDE_C": 128}
TABLE = [*dma(1024, 0x3800, 256, (0, SHRAM)), *wait("DMA")]


def findings(*programs, npu=None):
    return [result.describe(each) for result in verify(programs, npu) for each in result.findings]


def with_layers(made, *layers):
    offsets = [each.offset for each in commands(unwrap(made.payload)[1]) if each.name == "OP_CONV"]
    return replace(made, layers=dict(zip(offsets, layers, strict=True)))


SOUND = {
    "two kernels": program(kernel(A, B), kernel(B, C, BLOCKDEP=3), outputs=(tensor("y", C),)),
    "the largest safe dependency": program(kernel(A, B), kernel(B, C, BLOCKDEP=1, **TALL)),
    "any dependency after a wait": program(kernel(A, B), wait("KERNEL"), kernel(B, C, BLOCKDEP=3, **TALL)),
    "buffered weights": program(dma(160, BUFFER, 256), wait("DMA"), kernel(A, B, **BUFFERED)),
    "U55 has one transfer at a time": program(dma(160, BUFFER, 256), dma(0, 0x1C00, 16), kernel(A, B, **BUFFERED)),
    "two kernels at a time": program(kernel(A, B), kernel(B, C), kernel(C, B), dma(0, A, 16)),
    "in place": program(kernel(A, A, ABS)),
    "a broadcast": program(kernel(A, B, ADD, **feature_map("IFM2", 0x3F0), IFM2_BROADCAST=3)),
    "rows in reverse": program(kernel(A, B, IFM_BASE0=896, IFM_STRIDE_Y=2**32 - 128)),
    "single bytes on U65": program(dma(3, BUFFER + 1, 5), npu="u65-256"),
    "a table": program(TABLE, kernel(A, B, ABS, ACTIVATION=16), npu="u55-32"),
    "a transfer between the columns of a map": program(
        kernel(A, B, OFM_STRIDE_X=32, OFM_STRIDE_Y=256), dma(0, B + 16, 16)
    ),
    "a strided transfer": program(
        dma(A, B, 16, (1, 1 | 1 << 9), SIZE0=64, SKIP0=16),
        wait("DMA"),
        kernel(B, A, IFM_STRIDE_X=32, IFM_STRIDE_Y=256),
        npu="u65-256",
    ),
}
BROKEN = {
    "bounds: it writes region 1 0x1e00..0x2200 (OFM), and region 1 ends at 0x2000": program(kernel(A, 0x1E00)),
    "bounds: it reads region 0 0xff0..0x10f0 (weights)": program(kernel(A, B, WEIGHT_BASE=0xFF0)),
    "region 5 does not exist": program(kernel(A, B, IFM_REGION=5)),
    "bounds: it reads region 1 -0x380..0x80 (IFM)": program(kernel(A, B, IFM_STRIDE_Y=2**32 - 128)),
    "bounds: it reads region 0 0x2000..0x2010 (weights)": program(
        kernel(A, B, PARALLEL_MODE=1, WEIGHT1_BASE=0x2000, WEIGHT1_LENGTH=16, SCALE1_LENGTH=0), npu="u65-512"
    ),
    "bounds: 'y' is in region 1 0x2000..0x2400": program(kernel(A, B), outputs=(tensor("y", 0x2000),)),
    "constants: it writes region 0 0x400..0x800 (OFM)": program(kernel(A, B, OFM_REGION=0)),
    "constants: it writes region 0 0x0..0x10 (destination)": program(dma(A, 0, 16, (1, 0))),
    "alignment: its OFM address, 0x408, is not a multiple of 16": program(kernel(A, B + 8, **BRICKS)),
    "alignment: its OFM brick stride, 0x88": program(kernel(A, B, **BRICKS | {"OFM_STRIDE_C": 136})),
    "alignment: its weights' address, 0xa8": program(kernel(A, B, WEIGHT_BASE=168)),
    "alignment: its scales' length, 0x96": program(kernel(A, B, SCALE_LENGTH=150)),
    "alignment: its length, 0x5": program(dma(0, BUFFER, 5)),
    "alignment: its destination address, 0xb801": program(dma(0, 0xB801, 16, (0, SHRAM)), npu="u65-256"),
    "overlap: its strides put two elements of its OFM at one address": program(kernel(A, B, OFM_STRIDE_Y=112)),
    "overlap: two parts of its OFM overlap": program(kernel(A, B, OFM_HEIGHT0_M1=3, OFM_BASE2=B + 128)),
    "overlap: it writes region 1 0x0..0x400 over its own IFM": program(kernel(A, A)),
    "overlap: it writes region 1 0x10..0x410 over its own IFM": program(kernel(A, A + 16, ABS)),
    "over its own source": program(dma(A, A + 16, 64, (1, 1))),
    "block dependency: it is 2, and at most 1 is safe: job 0 reads region 1 0x400..0x700": program(
        kernel(A, B), kernel(B, C, BLOCKDEP=2, **TALL)
    ),
    "block dependency: it is 1, and at most 0 is safe: job 0 reads": program(
        kernel(A, B), kernel(A, C, ADD, **feature_map("IFM2", C - 16), IFM2_BROADCAST=3, BLOCKDEP=1)
    ),
    "block dependency: it is 4, and the most is 3": program(kernel(A, B, BLOCKDEP=4)),
    "its buffers overwrite the table": program(
        TABLE, kernel(A, B, ABS, ACTIVATION=16), kernel(A, C, BLOCKDEP=1), npu="u55-32"
    ),
    "missing wait: it reads region 1 0x1800..0x1900 (weights) while the DMA before it may still be writing": program(
        dma(160, BUFFER, 256), kernel(A, B, **BUFFERED)
    ),
    "missing wait: it reads region 1 0x1800..0x1900 (weights)": program(
        dma(160, BUFFER, 256), dma(0, 0x1C00, 16), wait("DMA", 2), kernel(A, B, **BUFFERED), npu="u65-256"
    ),
    "missing wait: it writes region 1 0x0..0x10 (destination) while the conv before it may still be reading": program(
        kernel(A, B), kernel(B, C), dma(0, A, 16)
    ),
    "missing wait: it reads region 1 0x800..0x810 (source)": program(
        kernel(A, B), kernel(B, C), wait("KERNEL", 1), dma(C, BUFFER, 16, (1, 1))
    ),
    "missing wait: it writes SHRAM 0x3800..0x3900": program(kernel(A, B), TABLE, npu="u55-32"),
    "unwritten data: its IFM is region 1 0x10..0x410, but region 1 0x400 was never written": program(kernel(16, C)),
    "unwritten data: its table should be in SHRAM 0x3800..0x3900": program(
        TABLE, kernel(A, B), kernel(B, C, ABS, ACTIVATION=16), npu="u55-32"
    ),
    "unwritten data: the output 'y' is in region 1 0x800..0xc00": program(kernel(A, B), outputs=(tensor("y", C),)),
    "holds the result of another kernel as NHCWB16": program(kernel(A, B, **BRICKS), outputs=(tensor("y", B),)),
    "wrong data: its IFM is NHWC in region 1 0x400..0x800": program(kernel(A, B, **BRICKS), kernel(B, C)),
    "wrong data: its weights should be in region 1 0x0..0x100, but region 1 0x0 holds the tensor 'x'": program(
        kernel(A, B, WEIGHT_REGION=1, WEIGHT_BASE=0)
    ),
    "holds constants from another transfer": program(
        dma(160, BUFFER, 128), dma(512, BUFFER + 128, 128), wait("DMA"), kernel(A, B, **BUFFERED)
    ),
    "two streams of weights, scales or tables partly overlap": program(kernel(A, B, SCALE_BASE=16)),
    "it takes the constants from region 0 0x100..0x500 for a feature map": program(kernel(256, B, IFM_REGION=0)),
    "'x' is needed later from region 1 0x0..0x400": program(kernel(A, A, ABS), kept=(tensor("x", A),)),
    "malformed: OP_CONV at 0x0000: it uses OFM_HEIGHT_M1, which was never set": program([("OP_CONV", 0)]),
    "malformed: OP_POOL at": program(kernel(A, B, ("OP_POOL", 7))),
    "it moves no bytes": program(dma(0, BUFFER, 0)),
    "commands follow it, and never run": program([("OP_STOP", 0)], kernel(A, B)),
    "does not end with OP_STOP": replace(program(), payload=payload(kernel(A, B), end=())),
    "the header promises": replace(program(), payload=payload(kernel(A, B))[:-4]),
    "unknown command 0x0007": replace(program(), payload=payload()[:-4] + b"\7\0\0\0"),
    "not with COP1": replace(program(), payload=b""),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_stream_has_no_finding(name):
    assert findings(SOUND[name]) == []


@pytest.mark.parametrize("text", BROKEN)
def test_a_broken_stream_has_its_finding(text):
    assert text in findings(BROKEN[text])[0]


def test_a_finding_names_both_operations_and_their_layers():
    first, second = SourceOperator(0, "first", frozenset({0})), SourceOperator(1, "second", frozenset({0, 1}))
    made = with_layers(program(kernel(A, B), kernel(B, C, BLOCKDEP=2, **TALL)), first, second)
    (text,) = findings(made)
    assert text.startswith(f"conv at {max(made.layers):#06x} in second: ")
    assert text.endswith(f"The other operation is conv at {min(made.layers):#06x} in first.")


def test_a_layer_reads_only_the_layers_that_feed_it():
    chain = [SourceOperator(number, f"layer {number}", frozenset({number - 1, number})) for number in range(3)]
    assert not findings(with_layers(program(kernel(A, B), kernel(B, C), kernel(C, A)), *chain))
    (text,) = findings(with_layers(program(kernel(A, B), kernel(B, C), kernel(B, A)), *chain))
    assert "region 1 0x400 holds the result of layer 0, which does not feed this layer" in text


def test_an_output_comes_from_its_own_layer():
    made = program(kernel(A, B), outputs=(tensor("y", B, writers=frozenset({1})),))
    assert not findings(with_layers(made, SourceOperator(1, "last")))
    assert "holds the result of first" in findings(with_layers(made, SourceOperator(0, "first")))[0]


def test_a_result_that_nothing_reads():
    assert not findings(with_layers(program(kernel(A, B)), SourceOperator(0, "sliced")))
    assert (
        "lost result" in findings(with_layers(program(kernel(A, B)), SourceOperator(0, "needed", fully_used=True)))[0]
    )


def test_a_tensor_passes_from_one_stream_to_the_next_unless_the_cpu_overwrites_it():
    first = with_layers(program(kernel(A, B)), SourceOperator(0, "first"))
    second = with_layers(program(kernel(B, C)), SourceOperator(2, "third", frozenset({0})))
    assert not findings(first, second)
    assert "never written" in findings(second)[0]
    overwritten = replace(second, from_cpu=(tensor("z", B, layer=SourceOperator(1, "second")),))
    assert "holds the tensor 'z'" in findings(first, overwritten)[0]


def test_a_stream_for_another_npu():
    assert not findings(program(), npu="ethos-u55-128")
    assert "the stream is for ethos-u55-128, not for ethos-u55-256" in findings(program(), npu="ethos-u55-256")[0]
    assert "for U85, not ethos-u55-128" in findings(program(npu="u85-256"), npu="ethos-u55-128")[0]
    assert "different NPUs" in findings(program(), program(npu="u65-256"))[0]


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (program(npu="u85-256"), "Ethos-U85"),
        (replace(program(), payload=b"COP2"), "COP2"),
        (replace(program(), sizes={0: 0, 1: 1 << 32, 2: 0}), "limit of 512 MiB"),
    ],
)
def test_what_cannot_be_judged_is_not_passed(made, reason):
    with pytest.raises(Undecodable, match=reason):
        verify([made])


def test_the_listing():
    lines = verify([SOUND["buffered weights"]])[0].listing().splitlines()
    assert lines[2:5] == [
        "DMA at 0x0020",
        "    region 0 0xa0..0x1a0 to region 1 0x1800..0x1900",
        "DMA wait 0 at 0x0024",
    ]
    assert "    IFM     8x8x16 8-bit NHWC, region 1 0x0..0x400, strides 128, 16, 1" in lines
    assert "    weights region 1 0x1800..0x1900" in lines


def damaged(dice, made):
    if dice.random() < 0.3:
        data = bytearray(made.payload)
        data[dice.randrange(len(data))] = dice.randrange(256)
        return replace(made, payload=bytes(data[: dice.choice([None, dice.randrange(len(data))])]))
    listed = list(commands(unwrap(made.payload)[1]))
    for command in dice.sample(listed, dice.randint(1, 4)):
        value = dice.choice(
            [0, 1, 0xFFFF, dice.getrandbits(dice.randint(1, 48)), command.value ^ 1 << dice.randrange(12)]
        )
        wide = "BASE" in command.name or "_STRIDE_" in command.name
        made = rewritten(made, command._replace(value=value if wide else value & 0xFFFF))
    return made


def fuzz(seed, count):
    dice, outcomes = random.Random(seed), set()
    for _ in range(count):
        try:
            (result,) = verify([damaged(dice, dice.choice(list(SOUND.values())))])
        except Undecodable:
            continue
        assert result.listing()
        outcomes |= {each.rule for each in result.findings} or {"sound"}
    return outcomes


def test_any_damage_gives_a_verdict():
    assert fuzz(0, 1500) >= {"sound", "malformed", "bounds", "overlap", "alignment", "unwritten data"}


def test_a_convolution_starts_at_the_first_element_of_its_input():
    first, strided = SourceOperator(0, "first"), SourceOperator(1, "strided", frozenset({0}), starts_at_origin=True)
    halved = {"KERNEL_STRIDE": 3, "OFM_HEIGHT_M1": 3, "OFM_WIDTH_M1": 3}
    assert not findings(with_layers(program(kernel(A, B), kernel(B, C, **halved)), first, strided))
    (text,) = findings(with_layers(program(kernel(A, B), kernel(B + 16, C, **halved)), first, strided))
    assert "its IFM starts at 0x410, and the result of first at 0x400" in text
