"""The organisers' tables for CEC2017 and CEC2022, one npz file per suite. NOTICE gives the credit.

With K the number of composition components (1 for other functions), each defined pair has:

- ``F<f>_D<D>_shift``: float64, (K, D)
- ``F<f>_D<D>_matrix``: float64, (K, D, D)
- ``F<f>_D<D>_shuffle``: int64, (K, D), counted from 1; only where the function holds a hybrid
"""
