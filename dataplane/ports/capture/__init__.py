"""Capture files: pcap and pcapng, streamed in batches."""
