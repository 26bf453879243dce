"""outlines-core: its real schema converter, index, guide and NumPy mask kernel.

A trie is a regex of its members, over spellings that the adapter makes up. A guide never advances on EOS, so
the adapter accepts EOS where `is_finished()` is true, as vLLM does. It also refuses any token after EOS or
outside the vocabulary.

An `Index` refuses a vocabulary that cannot go on from every state. So the adapter adds a token for each
missing byte, and an EOS if there is none, and cuts them from the masks.
"""
