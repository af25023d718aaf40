"""Fit labels that do not fit in memory, in this process or on a cluster.

    blocks of rows → `scatter` → `partitions` of whole tasks → a method → `labels` → `result`

`flags` and `report` add sums over the partitions to what a sample of the tasks shows.
Every stage is a function of one block or partition, which a `runner` maps over all of them.
Stages hand each other files in one temporary folder, through `spill`.
"""
