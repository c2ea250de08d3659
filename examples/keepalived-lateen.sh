#!/bin/sh
# keepalived.conf runs this in two ways:
#   check NAME METRICS      succeeds while the deployment is running, or is a standby
#   follow NAME PEER FIFO   makes it active or a standby, as keepalived's state changes

lateen=/opt/lateen/bin/lateen

if [ "$1" = check ]; then
    curl -qsf --noproxy '*' -m 2 "http://$3/metrics" |
        grep -qF "lateen_deployment_up{deployment=\"$2\"} 1"
    exit
fi

while read -r kind _ state _; do
    case $kind:$state in
        GROUP:MASTER) "$lateen" promote "$2" ;;
        GROUP:BACKUP | GROUP:FAULT) "$lateen" standby "$2" --of "$3" --force ;;
    esac
done < "$4"
