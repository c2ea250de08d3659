"""A predictor's process. It serves one worker, and ends when that hangs up."""

import mmap
import socket
import sys
import time
from contextlib import suppress

from controlplane.api import control_pb2 as pb
from controlplane.prediction import layout
from controlplane.prediction.forecast import Forecast
from controlplane.prediction.history import library

#: Seconds for which it waits for its worker.
_TIMEOUT = 60


def serve(spec: pb.PredictorSpec, listener: socket.socket, shared: int) -> None:
    memory = mmap.mmap(shared, 0)
    counters, channels = layout.counters_in(memory), list(layout.channels_in(memory, spec))
    budget_for_each_byte = spec.history_bytes / max(sum(c.values.nbytes for c in channels), 1)
    forecasts = [
        Forecast(each, spec.share, spec.staleness, int(budget_for_each_byte * each.values.nbytes))
        for each in channels
    ]
    counters["capacity"] = sum(each.history.capacity for each in forecasts)
    library()
    listener.settimeout(_TIMEOUT)
    with listener:
        worker = listener.accept()[0]
    socket.send_fds(worker, [b"\0"], [shared])
    while number := worker.recv(1):
        forecast = forecasts[number[0]]
        received = int(forecast.channel.wanted.sum())
        forecast.advance()
        counters["rounds"] += 1
        counters["received_rows"] += received
        counters["predicted_rows"] += forecast.history.size - received
        counters["resident"] = sum(len(each.history) for each in forecasts)
        counters["evictions"] = sum(each.manager.counts.evictions for each in forecasts)
        counters["cpu_nanoseconds"] = time.process_time_ns()
        worker.send(number)


if __name__ == "__main__":
    given = pb.PredictorSpec.FromString(bytes.fromhex(sys.argv[1]))
    with suppress(ConnectionError, TimeoutError):
        serve(given, socket.socket(fileno=int(sys.argv[2])), int(sys.argv[3]))
