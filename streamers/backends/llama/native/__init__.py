"""Gives access to the llama.cpp library, which converting, decoding and generating all use."""
