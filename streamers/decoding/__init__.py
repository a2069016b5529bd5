"""Ids to text: a tokenizer's decoder as a state machine whose steps are remembered."""
