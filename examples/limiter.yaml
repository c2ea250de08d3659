# lateen replay limiter CAPTURE -c examples/limiter.yaml
per: source
ipv6_prefix: 64
unit: bytes
rate: 1M
burst: 64k
