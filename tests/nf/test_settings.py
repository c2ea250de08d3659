"""The library's settings: as people type them, and as they get them wrong."""

import pytest

from dataplane import LateenError
from dataplane.loading.configured import ConfiguredNf

WEB = {"vip": "203.0.113.80", "port": 80, "protocol": "tcp", "backends": ["10.1.0.1", "10.1.0.2"]}


@pytest.mark.parametrize(
    ("name", "clean", "typed"),
    [
        (
            "lb",
            {"services": [WEB], "mode": "gue", "connections": 10**6, "udp_timeout": 30},
            {
                "Services": {"VIP": " 203.0.113.80", "port": "80", "protocol": "TCP"}
                | {"backends": "10.1.0.1, 10.1.0.2"},
                "mode": "GUE",
                "connections": "1M",
                "udp-timeout": "30s",
            },
        ),
        (
            "natlb",
            {"services": [WEB | {"backends": [{"address": "10.1.0.1", "port": 8080}]}]},
            {"services": [WEB | {"vip": "203.0.113.80/32", "backends": "10.1.0.1:8080"}]},
        ),
        (
            "firewall",
            {"rules": [{"action": "allow", "protocol": [6, 17], "dst_port": ["80", "90-99"]}]},
            {
                "rules": {
                    "action": "Accept",
                    "src": "ANY",
                    "protocol": "tcp,UDP",
                    "dst-port": "80, 90 - 99",
                }
            },
        ),
        ("limiter", {"rate": 1000, "burst": 2048}, {"rate": "1_000", "burst": "2Ki"}),
        ("sketch", {"depth": 3}, {"DEPTH": "3"}),
    ],
)
def test_settings_as_people_type_them(name, clean, typed):
    assert ConfiguredNf(name, typed).settings == ConfiguredNf(name, clean).settings


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lb", {"service": [WEB]}, "no setting `service`. Did you mean `services`?"),
        ("lb", {"services": [WEB | {"backend": []}]}, "Did you mean `backends`?"),
        ("lb", {"services": [WEB | {"backends": []}]}, "203.0.113.80:80 has no backend"),
        ("lb", {"services": [WEB | {"backends": None}]}, "has no backend"),
        ("lb", {"services": []}, "`services`"),
        (
            "lb",
            {"services": [WEB, WEB | {"protocol": 6}]},
            "`services[0]` and `services[1]` overlap",
        ),
        (
            "lb",
            {"services": WEB | {"vip": "203.0.113.800"}},
            "`services[0].vip` cannot be '203.0.113.800'",
        ),
        ("lb", {"services": WEB | {"backends": "10.1.0"}}, "`services[0].backends[0].address`"),
        ("lb", {"services": WEB | {"backends": ["10.1.0.1", "10.1.0.1:80"]}}, "10.1.0.1:80 twice"),
        ("lb", {"services": WEB | {"protocol": "tpc"}}, "Did you mean `tcp`?"),
        ("lb", {"services": WEB | {"protocol": "icmp"}}, "must be tcp, udp or sctp"),
        ("lb", {"services": WEB | {"port": 70000}}, "`services[0].port`"),
        ("lb", {"services": WEB | {"backends": "fd00::1"}}, "unlike fd00::1"),
        ("lb", {"services": WEB | {"vip": "fe80::1%eth0"}}, "zone"),
        ("lb", {"services": WEB, "mode": "ipipp"}, "Did you mean `ipip`?"),
        ("lb", {"services": WEB | {"backends": "10.1.0.1:81"}, "mode": "gue"}, "only `mode: dnat`"),
        ("lb", {"services": WEB, "maglev_size": 1000}, "`maglev_size`"),
        ("natlb", {"services": WEB, "source": "10.1.0.1"}, "that no backend has"),
        ("natlb", {"services": WEB, "source": "fd00::1"}, "no service is IPv6"),
        ("firewall", {"rules": {"action": "alow"}}, "Did you mean `allow`?"),
        ("firewall", {"rules": {"src": "10.0.0.0/8"}}, "`rules[0].action` is missing"),
        ("firewall", {"rules": {"action": "deny", "src": "10.0.0.1/8"}}, "has host bits set"),
        ("firewall", {"rules": {"action": "deny", "src": []}}, "`rules[0].src`"),
        ("firewall", {"rules": {"action": "allow", "src": None}}, "`src` is empty"),
        ("firewall", {"rules": {"action": "deny", "protocol": "icmp", "dst_port": 1}}, "only tcp"),
        (
            "firewall",
            {"rules": {"action": "deny", "src": "::/0", "dst": "10.0.0.1"}},
            "nothing matches",
        ),
        ("limiter", {"per": "sorce"}, "Did you mean `source`?"),
        ("limiter", {"rate": 0}, "`rate`"),
        ("sketch", {"dept": 3}, "Did you mean `depth`?"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(name, settings, message):
    with pytest.raises(LateenError) as refusal:
        ConfiguredNf(name, settings).build()
    assert message in str(refusal.value)
