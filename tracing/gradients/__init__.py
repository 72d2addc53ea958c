"""Reverse-mode differentiation. A gradient is made of ordinary ops, so it can be compiled and differentiated again."""
