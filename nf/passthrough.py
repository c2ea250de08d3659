"""The NF that does nothing: the limit that every other one is measured against."""

from lateen import NetworkFunction, Packet, Verdict, forward


class Passthrough(NetworkFunction):
    """Forward every packet unchanged."""

    def process(self, packet: Packet) -> Verdict:
        return forward()
