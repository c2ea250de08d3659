"""Writing an NF's records to a file, to syslog or to an IPFIX collector."""
