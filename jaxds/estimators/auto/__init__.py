"""The default method: a geometric mean of EM and the paper's two estimators, always tempered.

`plan` weighs them by a test of the model's fit, and chooses another model where the labels show
that confusion matrices would mislead. `run` fits the plan, and `known` corrects it by known
answers. `estimators.calibration` has the tempering.
"""
