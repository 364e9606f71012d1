"""The built-in model. Read `train/training.py` first, then `serve/scoring.py`.

`train` and `serve` rank products by what shoppers bought, and `browsing` by what they are viewing.
`evaluate` compares the model with simple baselines. `folder.py` keeps the model's versions on disk.
"""
