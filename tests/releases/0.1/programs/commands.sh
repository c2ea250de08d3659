# The commands' flags, as a script would use them.
set -eu
files=$(dirname "$0")/../files
nat="--set public=203.0.113.1 --set sessions=64"

lateen generate -o a.pcap --packets 100 --flows 10 --zipf 1 --size imix --replies 0.3 --seed 2
lateen replay nat a.pcap -c "$files/settings.yaml" --target python --two-way --workers 1 --seed 3 \
    --trace 1 --dropped dropped.pcapng --report a.html -o out.pcapng --json | grep -q '"packets": 100'
lateen plan limiter --set buckets=4096 --plan "$files/plan.yaml" --flows 500 --json | grep -q '"cores": 46'
lateen deploy nat --name script $nat --target soft --address "$LATEEN_ADDRESS"
lateen inject script a.pcap -o injected.pcap
lateen update script $nat --discard-state
lateen state script sessions --limit 1 --json | grep -q key.src
lateen top --count 1 --interval 0.1 --json | grep -q script
lateen remove script
lateen nids alerts nids
lateen nids lift nids --all
