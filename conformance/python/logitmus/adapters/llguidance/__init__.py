"""llguidance: its real compiler, matcher, masks for draft chains and NumPy mask kernel.

Tries, automata and the wait for a marker are Lark grammars of token ids. The GBNF converter reads no token
reference, so the adapter puts those into its Lark. llguidance forces text, as it does by default, and the
adapter's tokenizer splits that text longest token first.

Where no token can follow, llguidance reports an error and gives a mask of EOS alone. Under a schema, the
adapter shows that as an empty mask, so that `schema.no-dead-end` is judged.
"""
