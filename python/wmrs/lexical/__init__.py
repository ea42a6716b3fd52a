"""Marks finished text by its choice of synonyms, and tests a suspect's outputs for that choice."""

from wmrs._results import Baseline
from wmrs.lexical._corpus import MarkedCorpus, mark_corpus
from wmrs.lexical._evidence import Evidence, GroupEvidence, baseline, evidence
from wmrs.lexical._keys import generate_key
from wmrs.lexical._marker import Edit, Marker, mark
from wmrs.lexical._wordnet import wordnet_groups

__all__ = [
    "Baseline",
    "Edit",
    "Evidence",
    "GroupEvidence",
    "MarkedCorpus",
    "Marker",
    "baseline",
    "evidence",
    "generate_key",
    "mark",
    "mark_corpus",
    "wordnet_groups",
]
