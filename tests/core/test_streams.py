import numpy as np
import pytest

from accelcheck import BadInput
from accelcheck.datatypes import DataType
from accelcheck.ir.frames import Port, random_values
from accelcheck.results.throughput import interval, throughput_check
from accelcheck.streams.graph import Stream
from accelcheck.streams.packing import in_stream_order, in_tensor_order, pack, unpack


@pytest.mark.parametrize("lanes", [1, 3, 22, 700])
@pytest.mark.parametrize("name", ["BIPOLAR", "UINT1", "INT3", "UINT8", "INT33", "INT64", "UINT64"])
def test_beats_hold_element_zero_in_their_low_bits(name, lanes):
    kind = DataType.parse(name)
    stream = Stream(kind, lanes, elements=2 * lanes + 1)
    port = Port("x", (stream.elements,), np.dtype(np.int64 if kind.signed else np.uint64), kind)
    frames = random_values(port, 4, np.random.default_rng(lanes))
    words = pack(frames, stream)
    fields = [int(value > 0) if kind.bipolar else int(value) % 2**kind.bits for value in frames[0, :lanes]]
    assert int.from_bytes(words[0].tobytes(), "little") == sum(x << kind.bits * i for i, x in enumerate(fields))
    assert unpack(words, stream).tolist() == frames.tolist()


def test_channels_last_goes_there_and_back():
    frames, stream = np.arange(48).reshape(2, 2, 3, 4), Stream(DataType.parse("UINT8"), 1, 24, axes=(1, 2, 0))
    sent = in_stream_order(frames, stream)
    assert sent[0, :4].tolist() == [0, 12, 1, 13]
    assert np.array_equal(in_tensor_order(sent, stream, (2, 3, 4)), frames)


@pytest.mark.parametrize(("frames", "expected"), [(1, None), (2, 10), (10, 10)])
def test_latency_is_not_taken_for_the_interval(frames, expected):
    assert interval([100 + 10 * frame for frame in range(frames)]) == expected


@pytest.mark.parametrize(
    ("metrics", "status"),
    [
        ({"measured_cycles_per_frame": 99, "estimated_cycles_per_frame": 90}, "passed"),
        ({"measured_cycles_per_frame": 100, "estimated_cycles_per_frame": 90}, "failed"),
        ({"measured_cycles_per_frame": 100}, "skipped"),
        ({"latency_cycles": 100, "estimated_cycles_per_frame": 90}, "skipped"),
    ],
)
def test_throughput_must_be_above_nine_tenths_of_an_estimate(metrics, status):
    assert throughput_check(metrics, 0.9, "simulated").status == status


def test_a_percentage_is_not_taken_for_a_share():
    with pytest.raises(BadInput, match="share of the estimate"):
        throughput_check({}, 90, "simulated")
