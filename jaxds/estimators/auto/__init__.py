"""The default method: the geometric mean of MultiSPA and the KL fit, always tempered.

`plan` chooses another model where the labels plainly show that the pairs would mislead, `run` fits
it, and `known` corrects it by known answers. `estimators.calibration` has the tempering.
"""
