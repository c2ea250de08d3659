"""Small P4 programs, from the parts that a test is about."""

from tests.support.outside import ROOT

PROGRAMS = ROOT / "tests/dataplane/p4/programs"
_SKELETON = """#include <v1model.p4>
{types}
struct meta_t {{ {meta} }}
struct headers_t {{ {headers} }}
parser P(packet_in p, out headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
{parser}
}}
control Check(inout headers_t hdr, inout meta_t meta) {{ apply {{ {check} }} }}
control Sum(inout headers_t hdr, inout meta_t meta) {{ apply {{ {checksum} }} }}
control In(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
{declared}
apply {{ std.egress_spec = 2;
{ingress}
}} }}
control Out(inout headers_t hdr, inout meta_t meta, inout standard_metadata_t std) {{
apply {{ {egress} }} }}
control D(packet_out p, in headers_t hdr) {{ apply {{ {deparser} }} }}
V1Switch(P(), Check(), In(), Out(), Sum(), D()) main;
"""
_USUAL = dict.fromkeys(("meta", "check", "checksum", "declared", "ingress", "egress"), "") | {
    "types": "header h_t { bit<8> a; bit<8> b; }",
    "headers": "h_t h;",
    "parser": "state start { p.extract(hdr.h); transition accept; }",
    "deparser": "p.emit(hdr);",
}


def write(folder, name="program.p4", **parts):
    (path := folder / name).write_text(_SKELETON.format(**_USUAL | parts))
    return path
