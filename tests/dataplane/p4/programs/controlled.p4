// All that a controller can reach. A frame's ethertype chooses what is used.
#include <v1model.p4>

@controller_header("packet_in") header in_h { bit<9> port; bit<7> reason; }
@controller_header("packet_out") header out_h { bit<9> port; bit<7> pad; }
header ethernet_h { bit<48> dst; bit<48> src; bit<16> kind; }
struct headers_t { in_h to_cpu; out_h from_cpu; ethernet_h ethernet; }
struct meta_t { @field_list(0) bit<9> port; bit<2> color; }
struct seen_t { bit<48> address; bit<9> port; }

parser Parse(packet_in p, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    value_set<bit<16>>(2) punted;
    state start { transition select(std.ingress_port) { 510: from_cpu; default: ethernet; } }
    state from_cpu { p.extract(hdr.from_cpu); transition ethernet; }
    state ethernet {
        p.extract(hdr.ethernet);
        transition select(hdr.ethernet.kind) { punted: punt; default: accept; }
    }
    state punt { std.egress_spec = 510; transition accept; }
}

control In(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    direct_counter(CounterType.packets_and_bytes) uses;
    direct_meter<bit<2>>(MeterType.packets) limits;
    counter(4, CounterType.packets) by_port;
    meter(2, MeterType.packets) policers;
    register<bit<48>>(4) sources;
    action_selector(HashAlgorithm.crc16, 16, 16) paths;

    action send(bit<9> port) { std.egress_spec = port; }
    action police(bit<9> port) { limits.read(meta.color); send(port); }
    @id(0x1234) action discard() { mark_to_drop(std); }
    table stations {
        key = { hdr.ethernet.dst: exact; }
        actions = { send; police; @defaultonly discard; }
        default_action = discard;
        counters = uses;
        meters = limits;
        support_timeout = true;
        size = 3;
    }
    table rules {
        key = { hdr.ethernet.src: ternary; std.ingress_port: range; hdr.ethernet.dst: optional; }
        actions = { send; }
        entries = { const priority = 100: (0xff, _, _): send(7); }
    }
    table routes {
        key = { hdr.ethernet.dst: lpm; hdr.ethernet.src: selector; }
        actions = { send; }
        implementation = paths;
    }
    apply {
        meta.port = std.ingress_port;
        by_port.count((bit<32>) std.ingress_port);
        if (hdr.from_cpu.isValid()) {
            send(hdr.from_cpu.port);
            hdr.from_cpu.setInvalid();
            return;
        }
        switch (hdr.ethernet.kind) {
            1: { stations.apply(); }
            2: { rules.apply(); }
            3: { routes.apply(); }
            4: { std.mcast_grp = 1; }
            5: { clone_preserving_field_list(CloneType.I2E, 1, 0); send(2); }
            6: { digest<seen_t>(1, {hdr.ethernet.src, std.ingress_port}); }
            7: {
                bit<48> last;
                sources.read(last, 1);
                sources.write(1, hdr.ethernet.src);
                hdr.ethernet.src = last;
                policers.execute_meter(0, meta.color);
                send(2);
            }
        }
        if (meta.color == V1MODEL_METER_COLOR_RED) {
            discard();
        }
    }
}

control Out(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {
    apply {
        if (std.egress_port == 510) {
            hdr.to_cpu = {meta.port, (bit<7>) std.instance_type};
        }
    }
}

control None(inout headers_t hdr, inout meta_t meta) { apply {} }
control Deparse(packet_out p, in headers_t hdr) { apply { p.emit(hdr); } }
V1Switch(Parse(), None(), In(), Out(), None(), Deparse()) main;
