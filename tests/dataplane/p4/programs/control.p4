// `step` chooses what is done to the other three bytes.
#include <v1model.p4>
#define TWICE(x) ((x) * 2)

type bit<8> Tenant;
header h_t { bit<8> step; bit<8> a; bit<8> b; bit<8> c; }
header wide_t { bit<128> address; }
struct Pair<T> { T first; T second; }
struct headers_t { h_t h; wide_t wide; }
struct meta_t {}
const Pair<bit<8>> LIMITS = {10, TWICE(10)};

T larger<T>(in T a, in T b) { return a > b ? a : b; }
bit<8> bump(inout bit<8> x) { x = x + 1; return x; }
void swap<T>(inout T a, inout T b) { T kept = a; a = b; b = kept; }
void alias(inout h_t changed, in h_t seen) { changed.a = 1; changed.b = seen.a; }

parser Parse(packet_in p, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    state start { p.extract(hdr.h); transition select(hdr.h.step) { 4: wide; default: accept; } }
    state wide { p.extract(hdr.wide); transition accept; }
}

control Adder_t(inout bit<8> value);
control Adder(inout bit<8> value)(bit<8> amount) {
    action add(bit<8> more) { value = value + amount + more; }
    table extra { key = { value: exact; } actions = { add; } default_action = add(0); }
    apply { extra.apply(); }
}
control Both(inout bit<8> value)(Adder_t first, Adder_t second) {
    apply { first.apply(value); second.apply(value); }
}

control Run(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    Both(Adder(1), Adder(16)) both;
    action set(bit<8> c) { hdr.h.c = c; }
    action into(out bit<8> place, bit<8> value) { place = value; }
    action stop() { hdr.h.c = 0xee; exit; }
    table by_value {
        key = { (Tenant) hdr.h.a: exact @name("tenant"); hdr.wide.isValid(): exact; }
        actions = { set; into(hdr.h.b); stop; }
    }
    table by_prefix {
        key = { hdr.h.a: exact; hdr.h.b: lpm; }
        actions = { set; }
        entries = { (1, 0x10 &&& 0xf0): set(4); (1, _): set(0); const (1, 0x12): set(8); }
    }
    table by_rule {
        key = { hdr.h.a: ternary; hdr.h.b: range; hdr.h.c: optional; }
        actions = { set; }
        const entries = { (0x10 &&& 0xf0, _, 1): set(1); (_, 5 .. 9, _): set(2); (0x11, _, _): set(3); }
        const default_action = set(9);
    }
    table by_address { key = { hdr.wide.address: lpm; } actions = { set; } }
    table by_priority { key = { hdr.h.a: ternary; } actions = { set; } }
    apply {
        std.egress_spec = 2;
        switch (hdr.h.step) {
            1: {
                switch (by_value.apply().action_run) {
                    set:
                    into: { hdr.h.a = 0xaa; }
                    default: { hdr.h.a = 0xdd; }
                }
            }
            2: { if (by_prefix.apply().miss) { hdr.h.c = 0xff; } }
            3: { by_rule.apply(); }
            4: { by_address.apply(); }
            5: { by_priority.apply(); }
            6: { both.apply(hdr.h.a); }
            7: { hdr.h.c = hdr.h.a + bump(hdr.h.a) + larger(hdr.h.a, LIMITS.second); }
            8: { swap(hdr.h.a[3:0], hdr.h.b[7:4]); }
            9: { alias(hdr.h, hdr.h); }
            10: { if (hdr.h.a == 0 || bump(hdr.h.b) == 0) { hdr.h.c = 1; } }
            11: {
                for (bit<8> i = 0; i < hdr.h.a; i += 1) {
                    if (i == 2) { continue; }
                    hdr.h.c += i;
                }
                for (bit<8> i in 1 .. 3) { hdr.h.b = hdr.h.b * i; }
                for (Tenant t in (list<Tenant>) {1, 0}) { hdr.h.a = hdr.h.a << 1 | (bit<8>) t; }
            }
            12: { for (bit<8> i = 0; i != 1; i += 2) { hdr.h.c += 1; } }
            13: { assert(hdr.h.a == 1); }
        }
    }
}

control None(inout headers_t hdr, inout meta_t meta) { apply {} }
control Leave(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) { apply {} }
control Deparse(packet_out p, in headers_t hdr) { apply { p.emit(hdr); } }
V1Switch(Parse(), None(), Run(), Leave(), None(), Deparse()) main;
