# A plan by `lateen plan`. Edit it, and evaluate it with --plan.
lateen: 1
device: device.yaml
cores: 46
host_cores: 1
host_share: 0.0
frames: [ipv4, ipv6, other]
placement:
  buckets: {memory: cls, entries: 1170, copies: single}
  '*': {memory: emem}
expected: {nic_share: 1.0, new_entries: 0.0, size: 64.0, first_hits: 1.0}
