"""Reading a checkpoint as data: its files, config, weights and tokenizer, and what it is for."""
