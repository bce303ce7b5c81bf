"""Batches from RL on language models: responses, their tokens and groups, and the laws of both.

A *response* is what the model wrote for one *prompt*, with any tool replies. Its *tokens* count
from 0, and those of the prompt back from -1. A token is *attended* unless it is padding, and
*trained* if it is in the loss. The batch's steps are the trained tokens.
"""
