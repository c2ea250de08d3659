from dataplane import Record, u32


class Usage(Record):
    left: u32
