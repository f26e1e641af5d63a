"""Sequences of hidden states: their emissions, decoding and likelihood."""
