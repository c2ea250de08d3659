// `step` chooses a packet's way. Egress writes what it knows into the other bytes.
#include <v1model.p4>

header h_t { bit<8> step; bit<8> kind; bit<8> rid; bit<8> kept; bit<8> lost; bit<8> mark; }
header extra_t { bit<8> value; }
struct headers_t { extra_t extra; h_t h; }
struct meta_t { @field_list(1) bit<8> kept; bit<8> lost; }

parser Parse(packet_in p, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    state start { p.extract(hdr.h); transition accept; }
}

control Arrive(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        std.egress_spec = 2;
        hdr.h.mark = hdr.h.mark + 1;
        if (std.instance_type != 0) {
            return;
        }
        meta = {0x11, 0x22};
        switch (hdr.h.step) {
            1: { std.mcast_grp = 7; }
            2: { clone_preserving_field_list(CloneType.I2E, 5, 1); }
            3: { resubmit_preserving_field_list(1); }
            7: { clone(CloneType.I2E, 6); mark_to_drop(std); }
            8: { std.mcast_grp = 8; }
            9: { truncate(3); }
        }
    }
}

control Leave(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        hdr.h = {hdr.h.step, (bit<8>) std.instance_type, (bit<8>) std.egress_rid, meta.kept, meta.lost, hdr.h.mark};
        if (hdr.h.step == 4 && std.instance_type == 0 && hdr.h.mark == 1 || hdr.h.step == 10) {
            recirculate_preserving_field_list(1);
        } else if (hdr.h.step == 5 && hdr.h.mark < 3) {
            clone_preserving_field_list(CloneType.E2E, 5, 1);
            hdr.h.mark = hdr.h.mark + 1;
        }
        if (std.egress_rid == 20) {
            hdr.extra = {0xee};
        } else if (std.egress_rid == 30) {
            mark_to_drop(std);
        }
    }
}

control None(inout headers_t hdr, inout meta_t meta) { apply {} }
control Deparse(packet_out p, in headers_t hdr) { apply { p.emit(hdr); } }
V1Switch(Parse(), None(), Arrive(), Leave(), None(), Deparse()) main;
