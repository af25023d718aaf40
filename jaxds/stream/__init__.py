"""Fit labels that do not fit in memory, in this process or on a cluster.

    blocks of rows → `scatter` → `partitions` of whole tasks → a method → `labels` → `files`

Every stage is a function of one block or partition, which a `runner` maps over all of them.
Stages hand each other files in one temporary folder, through `spill`.
"""
