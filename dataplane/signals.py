"""The signals on which a command should clean up and end."""

import signal

_ENDING = "SIGINT SIGTERM SIGHUP SIGQUIT SIGUSR1 SIGUSR2 SIGALRM SIGXCPU".split()


def ending_signals() -> list[signal.Signals]:
    """Not a hang-up under `nohup`."""
    numbers = [signal.Signals[name] for name in _ENDING]
    return [n for n in numbers if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]
