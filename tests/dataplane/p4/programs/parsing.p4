// The first byte says what follows. The parser's error is written over the second.
#include <v1model.p4>

error { Unwanted }
header first_h { bit<8> kind; bit<8> outcome; }
header label_h { bit<7> id; bit<1> is_last; }
header short_h { bit<8> tag; }
header long_h { bit<8> tag; bit<16> value; }
header_union option_u { short_h short; long_h long; }
header text_h { bit<8> length; varbit<96> text; bit<8> after; }
struct pair_t { bit<4> high; bit<4> low; }
header nested_h { pair_t pair; bit<3> pad; bit<69> wide; }

struct headers_t {
    first_h first; label_h[3] labels; option_u[2] options; text_h text; text_h other; nested_h nested;
}
struct meta_t { bit<8> turns; }

parser Texts(packet_in p, out text_h text) {
    state start {
        p.extract(text, (bit<32>) p.lookahead<bit<8>>());
        transition accept;
    }
}

parser Parse(packet_in p, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    value_set<bit<8>>(2) chosen;
    Texts() texts;
    state start {
        p.extract(hdr.first);
        transition select(hdr.first.kind, hdr.first.outcome) {
            (1, _): labels;
            (0x20 &&& 0xf0, _): options;
            (3 .. 4, 0): text;
            (5, _): skip;
            (6, _): forever;
            (7, _): nested;
            (0x80 &&& 0x80, _): by_set;
        }
    }
    state labels {
        p.extract(hdr.labels.next);
        transition select(hdr.labels.last.is_last) { 0: labels; 1: accept; }
    }
    state options {
        transition select(p.lookahead<short_h>().tag) { 0: accept; 1: short; default: long; }
    }
    state short { p.extract(hdr.options.next.short); transition options; }
    state long { p.extract(hdr.options.next.long); transition options; }
    state text {
        texts.apply(p, hdr.text);
        transition select(hdr.first.kind) { 4: other; _: accept; }
    }
    state other { texts.apply(p, hdr.other); transition accept; }
    state skip { p.advance(16); verify(p.lookahead<pair_t>().low != 9, error.Unwanted); transition accept; }
    state forever { meta.turns = meta.turns + 1; transition forever; }
    state nested { p.extract(hdr.nested); transition accept; }
    state by_set { transition select(hdr.first.kind) { chosen: accept; } }
}

control None(inout headers_t hdr, inout meta_t meta) { apply {} }

control Change(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 2;
        switch (std.parser_error) {
            error.NoError: { hdr.first.outcome = 0; }
            error.PacketTooShort: { hdr.first.outcome = 1; }
            error.NoMatch: { hdr.first.outcome = 2; }
            error.StackOutOfBounds: { hdr.first.outcome = 3; }
            error.HeaderTooShort: { hdr.first.outcome = 4; }
            error.ParserTimeout: { hdr.first.outcome = 5; }
            error.ParserInvalidArgument: { hdr.first.outcome = 6; }
            default: { hdr.first.outcome = 0xff; }
        }
        if (std.parser_error != error.NoError) {
            return;
        }
        if (hdr.labels[1].isValid()) {
            hdr.labels.pop_front(1);
            hdr.labels[hdr.labels[0].id & 1].id = 0x7f;
        } else if (hdr.labels[0].isValid()) {
            hdr.labels.push_front(1);
            hdr.labels[0] = {id = 5, is_last = 0};
        }
        if (hdr.options[0].short.isValid()) {
            hdr.options[0].long = {9, 0xabcd};
        }
        if (hdr.other.isValid()) {
            hdr.text.after = (bit<8>)(bit<1>)(hdr.text.text == hdr.other.text);
            text_h kept = hdr.text;
            hdr.text = hdr.other;
            hdr.other = kept;
        }
        if (hdr.nested.isValid()) {
            hdr.nested.pair = {hdr.nested.pair.low, hdr.nested.pair.high};
            hdr.nested.wide = hdr.nested.wide + 1;
        }
    }
}

control Leave(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) { apply {} }
control Deparse(packet_out p, in headers_t hdr) { apply { p.emit(hdr); } }
V1Switch(Parse(), None(), Change(), Leave(), None(), Deparse()) main;
