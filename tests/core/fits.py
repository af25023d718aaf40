"""A fit that leaves its warnings in the result."""

import warnings

import jaxds


def quiet_fit(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jaxds.JaxdsWarning)
        return jaxds.fit(*arguments, **options)
