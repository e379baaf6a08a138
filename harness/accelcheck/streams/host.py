"""The host's share of a run on a stream graph: the model's float head before it, and its float tail after."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from accelcheck.golden.evaluation import evaluate
from accelcheck.ir.frames import Frames, Integers, frame_count, leading
from accelcheck.ir.graph import Graph
from accelcheck.streams.graph import StreamGraph
from accelcheck.streams.tensors import Sent, off_links, onto_link, tensor_of


@dataclass(frozen=True)
class Host:
    design: StreamGraph
    """With the length of every frame known."""
    model: Graph | None
    """Without one, frames are the streams' own values."""
    output_shapes: Mapping[str, tuple[int, ...]]
    """Of one frame."""

    def send(self, frames: Frames) -> Sent:
        """The integers that go into the design."""
        links = self.design.inputs
        if self.model is None:
            return {link.name: _codes(frames[link.name], link.stream.dtype.scale) for link in links}
        names = [tensor_of(link) for link in links]
        codes = evaluate(self.model, frames, names, names, fed_codes=())
        return {link.name: onto_link(self.model, link, codes[tensor_of(link)]) for link in links}

    def outputs(self, frames: Frames, received: Sent) -> Frames:
        """In the model's units, for as many of the leading `frames` as came back."""
        count = frame_count(received)
        if self.model is None:
            outputs = {}
            for link in self.design.outputs:
                codes, scale = received[link.name], link.stream.dtype.scale
                values = codes if scale == 1 else codes * scale
                outputs[link.name] = values.reshape(count, *self.output_shapes[link.name])
            return outputs
        observed = off_links(self.model, self.design.outputs, received)
        return evaluate(self.model, {**leading(frames, count), **observed}, self.model.outputs, fed_codes=observed)

    def integers(
        self, sent: Sent, received: Sent, taps: Callable[[NDArray[np.intp]], Sent] | None = None
    ) -> Integers | None:
        """The model's tensors at the design's edges. `taps` gives the inner links' integers for chosen frames."""
        if (model := self.model) is None:
            return None
        fed = off_links(model, self.design.inputs, leading(sent, frame_count(received)))
        observed = off_links(model, self.design.outputs, received)

        def inner(chosen: NDArray[np.intp]) -> Frames:
            tensors = off_links(model, self.design.inner, taps(chosen)) if taps else {}
            return {name: codes for name, codes in tensors.items() if name not in fed and name not in observed}

        return Integers(fed, observed, inner)


def _codes(values: NDArray[np.number], scale: float) -> NDArray[np.number]:
    codes = (values / scale).astype(np.int64) if values.dtype.kind == "f" else values
    return codes.reshape(len(values), -1)
