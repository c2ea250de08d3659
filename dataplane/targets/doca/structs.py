"""The structures of lateen_driver.h and of the model. Pointers are words here."""

import ctypes

from dataplane.native.structures import WORD, words

PORTS, LOG_SIZE = 2, 1 << 20


class Table(ctypes.Structure):
    _fields_ = (
        *words("driver geometry count entries stride sides key_words seen value idle"),
        *words("is_filled is_written capacity is_whole held holds uses"),
        *words("log other_log log_length other_length"),
    )


class Host(ctypes.Structure):
    _fields_ = (
        *words("nf arena journal seed now tables registers process advance find add flows"),
        ("numbers", WORD * PORTS),
        *words("reads_port"),
        ("is_down", WORD * PORTS),
        *words("is_routed"),
        ("macs", WORD * PORTS),
        *words("mtu hop_count hops verdicts"),
        ("traffic", WORD * 4 * PORTS),
        *words("logged"),
    )


class Switch(ctypes.Structure):
    _fields_ = (
        ("names", ctypes.c_char * 16 * PORTS),
        *words("queues is_up refused rules failures restarts"),
        ("problem", ctypes.c_char * 256),
    )


class Controls(ctypes.Structure):
    """The model's faults, and what it has seen."""

    _fields_ = (
        *words("room fail_one_in most_delay reset_after widest_match random objects entries"),
        ("complaint", ctypes.c_char * 256),
        ("interfaces", ctypes.c_char * 16 * (PORTS + 1)),
    )


class Replay(ctypes.Structure):
    _fields_ = words("driver spare review_time review_logged most_logged tidied_at")
