"""Decode ids one at a time. Half a character is held until it is whole."""

from tokenizers import Tokenizer

from streamers import StreamingDecoder

tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
decoder = StreamingDecoder(tokenizer)
for token_id in tokenizer.encode("A fox: 🦊").ids:
    print(token_id, repr(decoder.add_token(token_id)))
