"""The built-in model. Read `train/training.py` first, then `serve/scoring.py`.

`train` and `serve` rank by what shoppers bought, and `browsing` by what they are looking at.
`evaluate` compares both with simple methods. `folder.py` keeps the versions on disk.
"""
