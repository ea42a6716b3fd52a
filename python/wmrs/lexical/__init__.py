"""Marks finished text by its choice of synonyms, and tests a suspect's outputs for that choice."""

from wmrs._results import Baseline
from wmrs.lexical._evidence import GROUPS_SHOWN, Evidence, GroupEvidence, baseline, evidence
from wmrs.lexical._keys import generate_key
from wmrs.lexical._marker import Edit, Marker, mark
from wmrs.lexical._wordnet import wordnet_groups

__all__ = [
    "GROUPS_SHOWN",
    "Baseline",
    "Edit",
    "Evidence",
    "GroupEvidence",
    "Marker",
    "baseline",
    "evidence",
    "generate_key",
    "mark",
    "wordnet_groups",
]
