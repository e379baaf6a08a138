def net(frames):
    """Not what the example's RTL computes."""
    return frames[:, :4]
