"""Headers, the parser and checksums, written in the language so every target shares them."""
