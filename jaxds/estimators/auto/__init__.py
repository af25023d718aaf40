"""The default method: MultiSPA and the KL fit, pooled and always tempered.

`plan` chooses another model where the labels plainly show that the pairs would mislead. `run` fits
the models, and `calibration` corrects them by known answers. `model.pooling` has the formula.
"""
