"""Reads blocks and unspent outputs from a Bitcoin Core node."""
