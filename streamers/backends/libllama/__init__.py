"""The llama.cpp library itself, which converting, decoding and generating all use."""
