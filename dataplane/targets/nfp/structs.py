"""The emulator's memory, for its compiled code. Places in memory are addresses here."""

import ctypes

from dataplane.compiler.footprint import BUCKETS, FRAMES
from dataplane.native.structures import WORD, offsets_of, words

#: Time is counted in ticks, so many to a cycle.
TICKS = 64
#: An event is its time, above its thread's number.
THREAD_BITS = 12
NEVER = (1 << 62) - 1
MOST_ISLANDS = 16
#: A packet that would need more goes to the host.
MOST_OPERATIONS = 2048
LOCKS, RECENT_LINES, WAYS = 1 << 14, 1 << 12, 8
#: Latencies are counted in bins, so many to each doubling.
LATENCY_BINS, BINS_TO_DOUBLE = 512, 8
LOG_SIZE = 1 << 20

# A script's operations. Each follows some ticks of computing, and all but POST end a turn.
POST, READ, FETCH, LOCK, UNLOCK, SEND, HAND_OVER = range(7)
#: An operation's second word has its kind, its store and its line.
STORE_SHIFT, LINE_SHIFT = 4, 20

# What becomes of a packet for the host when the queue is full. SHED refuses new flows earlier.
WAIT, TAIL_DROP, SHED = range(3)


class Step(ctypes.Structure):
    #: A core's time, and the host's.
    _fields_ = words("kind item ticks host_ticks")


class Path(ctypes.Structure):
    """One that the card has code for: its steps' numbers, and the steps that take their places."""

    _fields_ = words("length numbers steps")


class Item(ctypes.Structure):
    """Its stores lie in a row, the cache first."""

    _fields_ = words("card first_store stores stride lines header entries host_stride idle")


class Store(ctypes.Structure):
    _fields_ = (
        *words("memory is_single is_written first_line index_lines"),
        # A table's: a byte for each slot, and the card's count of its uses.
        *words("capacity is_whole held holds uses"),
        # The slots that it lacked, for the residency policy. Python reads the other log.
        *words("log log_length other_log other_length"),
    )


class Server(ctypes.Structure):
    """It serves in order of arrival."""

    _fields_ = words("free_at busy")


class Queue(ctypes.Structure):
    """The times at which the last so many packets left it."""

    _fields_ = words("times depth count")


class Memory(ctypes.Structure):
    _fields_ = (
        *words("is_local is_in_islands latency read atomic quick_read quick_atomic"),
        # For each recent line: its number, when it was served, to which thread, and if it was hot.
        *words("hot_window recent served"),
        *words("sets tags miss_latency transfer accesses misses"),
        ("dram", Server),
        ("engines", Server * MOST_ISLANDS),
    )


class Thread(ctypes.Structure):
    _fields_ = (
        *words("core island place is_issuing next_waiter lock started"),
        # Its packet.
        *words("script host_ticks wire is_newcomer"),
    )


class Lock(ctypes.Structure):
    #: Threads are by their numbers plus one.
    _fields_ = words("is_held first_waiter last_waiter since busy store")


class Island(ctypes.Structure):
    """It has a ring of idle threads, and one of packets that wait, each kept as a thread is."""

    _fields_ = words("idle threads first count waiting room first_waiting waiting_count")


class Counts(ctypes.Structure):
    _fields_ = (
        *words("packets bytes finished on_nic inserts installs finds first_hits"),
        *words("first_finish last_finish latency lost_newcomers lost_others newcomers"),
        ("latencies", WORD * LATENCY_BINS),
    )


class Card(ctypes.Structure):
    _fields_ = (
        *words("steps items stores memories threads locks"),
        # If it is specialised: its paths, and what takes each step's place in all others.
        *words("paths path_count off_path reinstall"),
        # A tree of the earliest events, with a leaf for each thread.
        *words("events leaves island_count next_island now"),
        *words("firmware access post backlog remote nic_buckets is_steered"),
        *words("mac_gap mac_byte mac_overhead pcie_gap pcie_byte pcie_overhead"),
        *words("host_packet host_install host_cores when_full"),
        *words("completed logged random"),
        # For a replay: what to call, and when to pause for the residency policy.
        *words("process arena review_time review_logged most_logged"),
        # The script that is being written: its operations, and the ticks that follow them.
        *words("length pending"),
        ("packet", Thread),
        *((name, Server) for name in ("mac", "pcie", "host")),
        *((name, Queue) for name in ("ingress", "host_queue")),
        ("counts", Counts),
        ("has_code", WORD * len(FRAMES)),
        ("homes", WORD * BUCKETS),
        ("islands", Island * MOST_ISLANDS),
    )


#: A byte's time on a link is in this many parts of a tick.
BYTE_PARTS = 1024

STEP, ITEM, STORE, SERVER, QUEUE, MEMORY, THREAD, LOCKED, ISLAND, COUNTS, CARD = map(
    offsets_of, (Step, Item, Store, Server, Queue, Memory, Thread, Lock, Island, Counts, Card)
)
PATH = offsets_of(Path)
