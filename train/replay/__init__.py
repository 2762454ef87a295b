"""Replay buffers: storage, samplers and recordings.

A row is one step of one world, and its position is the number of rows that were written before it.

    buffer.py        A run's replay buffer, which joins the rest. Begin here.
    transitions.py   From steps to rows, and from rows to a learner's batches.
    storage.py       Ring buffers of rows: in memory, memory-mapped or on an accelerator.
    finals.py        The observations that follow the steps at which time ran out.
    samplers.py      Which positions a batch holds. A new sampler goes here.
    shards.py        Rows in .npz files.
    dataset.py       A recording's description.
"""
