"""Predicting an NF's throughput on a device, and choosing where its state lives."""
