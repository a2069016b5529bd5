"""`decode-tokens` and `encode-tokens`, and the readers of ids as people paste them."""
