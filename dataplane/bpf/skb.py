"""`struct __sk_buff`, a packet as programs at tc and on sockets see it."""

from dataplane.bpf.assembly import Assembly, Helper, Value

LENGTH, MARK, PROTOCOL, VLAN_PRESENT, VLAN_TCI, VLAN_PROTOCOL = 0, 8, 16, 20, 24, 28
INDEX, DATA, DATA_END, GSO_SIZE = 40, 76, 80, 176
#: The mark of a packet that tc has sent in again.
_AGAIN = 0x4C61746E
_INGRESS = 1


def field(asm: Assembly, offset: int) -> Value:
    return asm.load(asm.CONTEXT, offset, 4, shared=True)


def is_arriving_again(asm: Assembly) -> str:
    return asm.test("eq", field(asm, MARK), _AGAIN)


def clear_mark(asm: Assembly) -> None:
    asm.store(0, asm.CONTEXT, MARK, 4)


def finish_by_arriving_again(asm: Assembly) -> None:
    """Packet sockets see a packet before tc does, so this is how tc passes one to them."""
    asm.store(_AGAIN, asm.CONTEXT, MARK, 4)
    asm.finish(asm.helper(Helper.REDIRECT, field(asm, INDEX), _INGRESS))
