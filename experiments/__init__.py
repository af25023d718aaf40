"""The paper's experiments and our own, on the public interface of jaxds alone.

python -m experiments --help
"""
