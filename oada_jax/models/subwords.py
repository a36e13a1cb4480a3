"""A backbone's tokenizer, applied a word at a time so that tokens never straddle two words."""

from functools import lru_cache

from tokenizers import Tokenizer, pre_tokenizers


class Subwords:
    """Takes over `tokenizer`, and changes it to add no space that the text does not have."""

    def __init__(self, tokenizer: Tokenizer, unknown: int) -> None:
        if "Metaspace" in repr(tokenizer.pre_tokenizer):
            tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
        elif "ByteLevel" in repr(tokenizer.pre_tokenizer):
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True
        self.tokenizer = tokenizer
        self.unknown = unknown
        added = tokenizer.get_added_tokens_decoder()
        self._special = {token for token, about in added.items() if about.special}
        self.encode = lru_cache(maxsize=2**16)(self._encode)

    def pieces(self) -> list[str]:
        """The text of each token, with its leading space if it has one."""
        # Decoders drop a space at the very start, so each token is decoded after a letter.
        letter = self.encode("x")[-1]
        pairs = [[letter, token] for token in range(self.tokenizer.get_vocab_size())]
        return [text[1:] for text in self.tokenizer.decode_batch(pairs)]

    def _encode(self, text: str) -> tuple[int, ...]:
        """At least one token, and no control token: a "</s>" in a user's text is only text."""
        text = text.encode(errors="replace").decode()  # The tokenizer rejects lone surrogates.
        tokens = self.tokenizer.encode(text, add_special_tokens=False).ids or [self.unknown]
        return tuple(self.unknown if token in self._special else token for token in tokens)
