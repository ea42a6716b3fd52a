"""Scans corpora: `scan` from files to files, and `Scorer` inside other frameworks."""

from wmrs.scan._merge import merge
from wmrs.scan._reading import read_documents, read_texts, read_texts_or_ids
from wmrs.scan._rewrite import MarkedCorpus, mark_corpus
from wmrs.scan._run import scan
from wmrs.scan._scorer import Scorer
from wmrs.scan._summary import Summary

__all__ = [
    "MarkedCorpus",
    "Scorer",
    "Summary",
    "mark_corpus",
    "merge",
    "read_documents",
    "read_texts",
    "read_texts_or_ids",
    "scan",
]
